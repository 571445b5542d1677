"""Tracks people through the frames of a video.

`tracker` runs three steps on each frame:

1. `following` finds the poses, cropping each person where their `search_regions` entry predicts them.
2. `identities` assigns the poses to tracks, by a Kalman filter and by `appearance`.
3. `limb_paths` corrects left-right swaps, by a beam search over the heatmaps' `peaks`.

The keypoints can then be smoothed, by `smoothing` for a file or by `one_euro` for a camera.
"""
