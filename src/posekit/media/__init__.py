"""Reading photos, reading and writing video, and drawing."""
