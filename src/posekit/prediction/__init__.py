"""From photos, videos and cameras to tracked poses and result files."""
