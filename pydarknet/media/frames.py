"""The frames and the errors that videos, cameras and streams have in common."""

from collections.abc import Callable, Generator
from datetime import datetime
from typing import NamedTuple, TypeAlias

from pydarknet.errors import DarknetError
from pydarknet.support.arrays import Image

USUAL_LIVE_RATE = 10.0
"""The frame rate that is assumed for a live source. Its own rate is of little use, because frames are dropped."""

LazyImages: TypeAlias = Generator[Callable[[], Image], None, None]
"""Most frames of a live source are dropped, so each is converted only when its function is called."""


class VideoError(DarknetError):
    """A video, camera or stream cannot be read, or cannot be read to its end."""


class AccessRefused(VideoError):
    """A stream's server does not accept the password."""


class Frame(NamedTuple):
    number: int
    """Counted from 0. Dropped frames leave gaps."""
    seconds: float
    image: Image
    rate: float
    """The approximate number of frames that the reader gets each second."""
    clock: datetime | None = None
    """When a live source delivered the frame."""
