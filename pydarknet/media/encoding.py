"""H.264 as browsers play it."""

import math
from fractions import Fraction

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter

from pydarknet.support.arrays import Image

_OPTIONS = {"preset": "veryfast", "crf": "25"}
_LIVE_OPTIONS = {"tune": "zerolatency"}  # no frame waits in the encoder, where a crash would lose it
_LEAST_TICKS = 10_000
_BT_601 = 6  # what the conversion uses; a player would guess otherwise for large pictures


class Encoder:
    """A video stream of a container. Every picture is scaled to the first one's size."""

    def __init__(self, container: OutputContainer, first: Image, rate: float, ticks: int, is_live: bool) -> None:
        self._container = container
        self._ticks = ticks * math.ceil(_LEAST_TICKS / ticks)
        self._usual_duration = max(round(self._ticks / rate), 1)
        self._last_stamp = -1
        self._converter = VideoReformatter()
        options = _OPTIONS | _LIVE_OPTIONS if is_live else _OPTIONS
        self.stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        self.stream.height, self.stream.width = _evened(first).shape[:2]
        self.stream.time_base = self.stream.codec_context.time_base = Fraction(1, self._ticks)
        self.stream.codec_context.colorspace = _BT_601
        self.stream.codec_context.thread_type = "AUTO"

    def add(self, picture: Image, seconds: float) -> None:
        frame = av.VideoFrame.from_ndarray(_evened(picture), format="bgr24")
        frame = self._converter.reformat(frame, self.stream.width, self.stream.height, "yuv420p")
        frame.pts = self._last_stamp = max(round(seconds * self._ticks), self._last_stamp + 1)
        frame.time_base = Fraction(1, self._ticks)
        self._encode(frame)

    def flush(self) -> None:
        self._encode(None)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(frame):
            packet.duration = self._usual_duration  # it counts only for the last, which would else not be shown
            self._container.mux(packet)


def _evened(picture: Image) -> Image:
    """Colour is stored for each 2x2 block."""
    height, width = picture.shape[:2]
    return np.pad(picture, ((0, height % 2), (0, width % 2), (0, 0)), "edge") if height % 2 or width % 2 else picture
