"""From the frames of a video to poses that belong together over time."""
