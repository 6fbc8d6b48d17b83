"""Encodes H.264 video that browsers can play."""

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
_BT_601 = 6  # the colour matrix of our conversion; for large frames, a player would guess another


class Encoder:
    """Writes the video stream of a container. Every frame is scaled to the size of the first."""

    def __init__(self, container: OutputContainer, first: Image, rate: float, ticks: int, is_live: bool) -> None:
        self._container = container
        self._ticks = ticks * math.ceil(_LEAST_TICKS / ticks)
        self._usual_duration = max(round(self._ticks / rate), 1)
        self._last_stamp = -1
        self._converter = VideoReformatter()
        options = _OPTIONS | _LIVE_OPTIONS if is_live else _OPTIONS
        self.stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        self.stream.height, self.stream.width = _even_sized(first).shape[:2]
        self.stream.time_base = self.stream.codec_context.time_base = Fraction(1, self._ticks)
        self.stream.codec_context.colorspace = _BT_601
        self.stream.codec_context.thread_type = "AUTO"

    def add(self, image: Image, seconds: float) -> None:
        frame = av.VideoFrame.from_ndarray(_even_sized(image), format="bgr24")
        frame = self._converter.reformat(frame, self.stream.width, self.stream.height, "yuv420p")
        frame.pts = self._last_stamp = max(round(seconds * self._ticks), self._last_stamp + 1)
        frame.time_base = Fraction(1, self._ticks)
        self._encode(frame)

    def flush(self) -> None:
        self._encode(None)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(frame):
            packet.duration = self._usual_duration  # without it, the last frame would not be shown
            self._container.mux(packet)


def _even_sized(image: Image) -> Image:
    """Pad the frame to an even size, because YUV 4:2:0 stores one colour for each 2x2 block."""
    height, width = image.shape[:2]
    return np.pad(image, ((0, height % 2), (0, width % 2), (0, 0)), "edge") if height % 2 or width % 2 else image
