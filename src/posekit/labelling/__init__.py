"""Pre-labels photos and videos with a model, to make a data set that a person can correct."""
