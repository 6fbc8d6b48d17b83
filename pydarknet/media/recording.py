"""The annotated copy of a video."""

import logging
import math
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import av

from pydarknet.errors import DarknetError
from pydarknet.media.addresses import is_url
from pydarknet.media.encoding import Encoder
from pydarknet.media.saving import free_place
from pydarknet.media.signature import MP4_SIGNATURE
from pydarknet.media.sound import Soundtrack
from pydarknet.media.video import Video, open_container
from pydarknet.support.arrays import Image
from pydarknet.support.writing import write_errors

_log = logging.getLogger("pydarknet")


@contextmanager
def encoding_errors(path: Path) -> Iterator[None]:
    try:
        with write_errors(path):
            yield
    except av.FFmpegError as error:
        raise DarknetError(f"{path}: cannot be encoded: {error.strerror}. Leave images out of --save.") from error


class Recording:
    """An MP4 file with the source's timestamps and sound. It appears when finished, and replaces no user's file."""

    def __init__(self, path: Path, source: Video, every: int = 1) -> None:
        with write_errors(path):
            path = path if path.suffix.lower() == ".mp4" else Path(f"{path}.mp4")
            self._path = free_place(path, None if is_url(source.address) else Path(source.address))
            self._path.parent.mkdir(parents=True, exist_ok=True)
        # Always the same name, so that a rerun replaces what a killed run left.
        self._partial = self._path.with_name(f".{zlib.crc32(bytes(self._path)):08x}.part.mp4")
        self._source = source
        self._rate = source.rate / every
        self._open_files = ExitStack()
        self._encoder: Encoder | None = None

    def add(self, picture: Image, seconds: float) -> None:
        with encoding_errors(self._path):
            encoder = self._encoder or self._begin(picture)
            encoder.add(picture, self._lead + seconds)
            self._sound.write_until(self._lead + seconds)

    def finish(self) -> None:
        if self._encoder is None:
            return
        with encoding_errors(self._path):
            self._encoder.flush()
            self._sound.write_until(math.inf)
            self._open_files.close()
            with self._partial.open("ab") as file:
                file.write(MP4_SIGNATURE)
            self._partial.replace(self._path)
        _log.info("Saved %s", self._path)

    def close(self) -> None:
        """Throw away whatever has not been finished."""
        with suppress(av.FFmpegError):
            self._open_files.close()
        self._partial.unlink(missing_ok=True)

    def _begin(self, picture: Image) -> Encoder:
        source = self._source
        original = self._open_files.enter_context(open_container(source.address, source.name))
        index_first = {"movflags": "faststart"}  # so that a browser can play it before all of it has come
        target = av.open(f"file:{self._partial.absolute()}", "w", "mp4", options=index_first)
        self._open_files.enter_context(target)
        origin = min((original.start_time or 0) / av.time_base, source.start)
        self._lead = source.start - origin
        """For how long the sound plays before the first picture."""
        self._encoder = Encoder(target, picture, self._rate, source.ticks, is_live=False)
        if source.pixel_shape:
            self._encoder.stream.codec_context.sample_aspect_ratio = source.pixel_shape
        self._sound = Soundtrack(original, target, origin)
        return self._encoder
