"""Drop-in replacements: `dnn` for OpenCV 4's Darknet reader, `darknet` for darknet.py, and `binary` for `./darknet`."""
