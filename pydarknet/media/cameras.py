"""Frames from a camera, through OpenCV."""

from functools import partial

import numpy as np

from pydarknet.media.frames import LazyImages, VideoError
from pydarknet.media.opencv import cv2


def camera_images(number: int, name: str) -> LazyImages:
    """Until the camera gives no more."""
    camera = cv2.VideoCapture(number)
    try:
        if not camera.isOpened():
            advice = "Check that it is connected, allowed, and not in use"
            raise VideoError(f"{name}: no such camera can be opened. {advice}.")
        while (result := camera.read())[0]:
            yield partial(np.asarray, result[1], np.uint8)
    finally:
        camera.release()
