"""Runs a model on photos, videos and cameras, tracks the poses, and writes them to result files."""
