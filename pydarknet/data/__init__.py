"""Where pictures come from: the sources of a run, and labelled data sets."""
