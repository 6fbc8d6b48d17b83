"""Stand-ins for what people ran Darknet models with: `dnn` for OpenCV 4's reader, and `darknet` for darknet.py."""
