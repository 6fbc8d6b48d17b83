"""Reading, drawing and saving images and video."""
