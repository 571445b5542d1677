"""From a Dataset to augmented training samples."""
