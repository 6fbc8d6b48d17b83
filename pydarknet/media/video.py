"""Frames from a video file, a camera or a stream."""

import math
import os
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pydarknet.errors import DarknetError
from pydarknet.media.addresses import camera_number, is_url, without_password
from pydarknet.media.opencv import cv2
from pydarknet.support.arrays import Image
from pydarknet.support.filetypes import mistaken_type
from pydarknet.support.reading import open_regular

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # we say what is wrong with a video ourselves

_USUAL_RATE = 25.0
_TIMEOUTS = (cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 15_000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, 15_000)
_SECONDS_TO_STOP = 2


class VideoError(DarknetError):
    """A video, camera or stream cannot be read, or not to its end."""


class Frame(NamedTuple):
    number: int
    """From 0. Frames that were dropped leave gaps."""
    seconds: float
    image: Image


def opencv_path(path: Path) -> str:
    """Absolute, so that FFmpeg cannot take the start of a name for a protocol."""
    text = str(path.absolute())
    try:
        text.encode()
    except UnicodeEncodeError:
        raise VideoError(f"{path}: OpenCV cannot open a video whose path is not valid Unicode. Rename it.") from None
    return text


class Video:
    """An open source, whose frames can be read once."""

    def __init__(self, source: str) -> None:
        self._name = without_password(source)
        self._capture = _open(source)
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        length = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.rate = rate if 0 < rate <= 1000 else _USUAL_RATE
        self.length = int(length) if 0 < length < math.inf else 0
        """The number of frames that it declares; 0 if it does not say."""
        self.is_live = camera_number(source) is not None or (is_url(source) and not self.length)

    def frames(self) -> Generator[Frame, None, None]:
        """Every frame of a file. Of a live source, whichever is newest each time one is asked for."""
        return _Newest(self._read()).frames() if self.is_live else self._read()

    def _read(self) -> Generator[Frame, None, None]:
        start = time.monotonic()
        seconds = 0.0
        try:
            for number in count():
                found, image = self._capture.read()
                if not found:
                    break
                if not number:
                    start = time.monotonic()
                elif self.is_live:
                    seconds = time.monotonic() - start
                else:
                    stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                    seconds = stamp if stamp > seconds else seconds + 1 / self.rate
                yield Frame(number, seconds, np.asarray(image, np.uint8))
        finally:
            self._capture.release()
        self._check_end(number, seconds)

    def _check_end(self, frames: int, seconds: float) -> None:
        if not frames:
            raise VideoError(f"{self._name}: holds no frames that OpenCV can decode.")
        # Some containers only estimate their length, from the duration and a rate that may vary.
        reached = max(frames, seconds * self.rate + 1)
        if not self.is_live and reached + 2 < 0.95 * self.length:
            raise VideoError(f"{self._name}: is cut short or damaged: it ends after {frames} of {self.length} frames.")


def _open(source: str) -> cv2.VideoCapture:
    if (camera := camera_number(source)) is not None:
        capture = cv2.VideoCapture(camera)
        problem = "no such camera can be opened. Check that it is connected, allowed, and not in use"
    elif is_url(source):
        capture = cv2.VideoCapture(source, cv2.CAP_FFMPEG, _TIMEOUTS)
        problem = "the stream cannot be opened. Check the address, the password and the network"
    else:
        try:
            with open_regular(source) as file:
                problem = mistaken_type(file.read(256)) or "is damaged, or not a video in a format that OpenCV reads"
        except OSError as error:
            raise VideoError(f"{source}: cannot be read: {error.strerror}.") from error
        capture = cv2.VideoCapture(opencv_path(Path(source)))
    if not capture.isOpened():
        raise VideoError(f"{without_password(source)}: {problem}.")
    return capture


class _Newest:
    """Reads a source as fast as it delivers, and keeps only the latest frame, so that delay never builds up."""

    def __init__(self, source: Generator[Frame, None, None]) -> None:
        self._source = source
        self._changed = threading.Condition()
        self._frame: Frame | None = None
        self._failure: Exception | None = None
        self._ended = False

    def frames(self) -> Generator[Frame, None, None]:
        reader = threading.Thread(target=self._keep_reading, name="pydarknet-stream", daemon=True)
        reader.start()
        try:
            yield from self._take()
        finally:
            self._ended = True
            reader.join(_SECONDS_TO_STOP)
        if self._failure:
            raise self._failure

    def _take(self) -> Iterator[Frame]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._frame or self._ended)
                frame = self._frame
                self._frame = None
            if frame is None:
                return
            yield frame

    def _keep_reading(self) -> None:
        try:
            with closing(self._source):
                for frame in self._source:
                    with self._changed:
                        self._frame = frame
                        self._changed.notify()
                    if self._ended:
                        break
        except Exception as error:
            self._failure = error
        with self._changed:
            self._ended = True
            self._changed.notify()
