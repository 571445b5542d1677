"""Pose Proposal Networks (Sekii, ECCV 2018)."""
