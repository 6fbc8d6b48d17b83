"""Errors that an old script's `except cv2.error` still catches."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydarknet.errors import DarknetError
from pydarknet.media.opencv import cv2


class DnnError(DarknetError, cv2.error):
    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.msg = self.err = message


@contextmanager
def as_opencv_errors() -> Iterator[None]:
    try:
        yield
    except DarknetError as error:
        raise DnnError(str(error)) from error
