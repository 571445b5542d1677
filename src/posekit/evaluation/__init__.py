"""Running an Estimator over a Dataset under a named protocol."""
