"""Runs an Estimator over a Dataset under a named protocol, and scores files of predictions."""
