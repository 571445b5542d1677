"""Holds the Estimator, the code that loads it from model files, and the runtimes that run its networks."""
