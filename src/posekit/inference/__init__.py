"""The Estimator, and the model files that it is loaded from."""
