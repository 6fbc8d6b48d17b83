"""Input data: the image and video sources of a run, and labelled data sets."""
