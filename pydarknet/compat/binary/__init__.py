"""The commands of the darknet binary. Users' scripts parse their output, so it must match Darknet's exactly."""
