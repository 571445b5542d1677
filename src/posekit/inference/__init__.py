"""From pixels to poses: model files, runtimes, tracking and result files."""
