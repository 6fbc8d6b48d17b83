"""Pictures and video: reading, drawing and saving."""
