"""Skeletons, poses, geometry and errors, on NumPy alone."""
