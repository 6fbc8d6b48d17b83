"""What every video, camera and stream gives."""

from collections.abc import Callable, Generator
from datetime import datetime
from typing import NamedTuple, TypeAlias

from pydarknet.errors import DarknetError
from pydarknet.support.arrays import Image

USUAL_LIVE_RATE = 10.0
"""A live source's own rate says little, since frames are dropped."""

LazyImages: TypeAlias = Generator[Callable[[], Image], None, None]
"""Most frames of a live source are dropped, so each is converted only when it is called for."""


class VideoError(DarknetError):
    """A video, camera or stream cannot be read, or not to its end."""


class AccessRefused(VideoError):
    """A stream's server does not accept the password."""


class Frame(NamedTuple):
    number: int
    """From 0. Frames that were dropped leave gaps."""
    seconds: float
    image: Image
    rate: float
    """About how many frames its reader gets in a second."""
    clock: datetime | None = None
    """When a live source delivered it."""
