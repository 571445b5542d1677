"""Reads every label format into a Dataset, checks it, and sets photos aside for validation."""
