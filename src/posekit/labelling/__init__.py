"""Pre-labelling: from photos and videos to a data set that a person can correct."""
