"""Writing a video."""

import zlib
from pathlib import Path

from pydarknet.errors import DarknetError
from pydarknet.media.opencv import cv2
from pydarknet.media.saving import free_place
from pydarknet.media.signature import MP4_SIGNATURE
from pydarknet.media.video import opencv_path
from pydarknet.support.arrays import Image
from pydarknet.support.writing import StorageError, write_errors

_CODEC = "mp4v"  # the one MP4 encoder that every build of opencv-python has


class Recording:
    """An MP4 file that appears only once it is finished, and never in place of `source` or a user's file."""

    def __init__(self, path: Path, rate: float, source: Path | None = None) -> None:
        with write_errors(path):
            self._path = free_place(path if path.suffix.lower() == ".mp4" else Path(f"{path}.mp4"), source)
            self._path.parent.mkdir(parents=True, exist_ok=True)
        # Always the same name, so that a rerun replaces what a killed run left.
        self._partial = self._path.with_name(f".{zlib.crc32(bytes(self._path)):08x}.part.mp4")
        self._rate = rate
        self._frames = 0
        self._size = (0, 0)
        self._writer: cv2.VideoWriter | None = None

    def add(self, picture: Image, number: int) -> None:
        """Show `picture` up to and including frame `number`, so that dropped frames do not speed the video up."""
        height, width = picture.shape[:2]
        if self._writer is None:
            self._size = width + width % 2, height + height % 2  # the codec needs even sides
            self._writer = self._open()
        if (width, height) != self._size:
            picture = cv2.resize(picture, self._size, interpolation=cv2.INTER_NEAREST)
        while self._frames <= number:
            self._writer.write(picture)
            self._frames += 1

    def finish(self) -> Path | None:
        """Returns where the video went, if it has any frames."""
        if self._writer is None:
            return None
        self._writer.release()
        # OpenCV does not report a failed write, so read the count back.
        if cv2.VideoCapture(opencv_path(self._partial)).get(cv2.CAP_PROP_FRAME_COUNT) < self._frames:
            raise StorageError(f"{self._path}: could not be written in full. Make room, and run it again.")
        with write_errors(self._path):
            with self._partial.open("ab") as file:
                file.write(MP4_SIGNATURE)
            return self._partial.replace(self._path)

    def close(self) -> None:
        """Throw away whatever has not been finished."""
        if self._writer is not None:
            self._writer.release()
        self._partial.unlink(missing_ok=True)

    def _open(self) -> cv2.VideoWriter:
        with write_errors(self._path):
            self._partial.write_bytes(b"")  # unlike OpenCV, this says why it fails
        writer = cv2.VideoWriter(opencv_path(self._partial), cv2.VideoWriter.fourcc(*_CODEC), self._rate, self._size)
        if not writer.isOpened():
            what = f"{self._size[0]}x{self._size[1]} at {self._rate:g} frames a second"
            raise DarknetError(f"{self._path}: OpenCV cannot encode {what}. Leave images out of --save.")
        return writer
