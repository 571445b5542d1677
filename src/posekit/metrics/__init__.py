"""Scores, as plain functions of truth and predictions."""
