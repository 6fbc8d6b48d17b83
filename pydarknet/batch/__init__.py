"""Running a model over many images: finding them, processing them and reporting the results."""
