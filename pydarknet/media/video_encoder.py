"""Encodes H.264 video that browsers can play."""

import math
from fractions import Fraction

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter

from pydarknet.media.opencv import cv2
from pydarknet.support.arrays import Image

# The fastest preset, with the cheap tools that save the most bytes. It matches `veryfast` in half the time.
_FILE_OPTIONS = {
    "preset": "ultrafast",
    "crf": "26",
    "x264-params": "cabac=1:deblock=1:8x8dct=1:partitions=i4x4,i8x8:bframes=7:mbtree=1:rc-lookahead=16:"
    "aq-mode=1:aq-strength=0.6",
}
# No frame may wait in the encoder, where a crash would lose it.
_LIVE_OPTIONS = {"preset": "veryfast", "crf": "25", "tune": "zerolatency"}
_LEAST_TICKS = 10_000
_BT_601 = 6  # the colour matrix of our conversion; for large frames, a player would guess another


class Encoder:
    """Writes the video stream of a container. Every frame is scaled to the size of the first."""

    def __init__(
        self, container: OutputContainer, first: av.VideoFrame, rate: float, ticks: int, is_live: bool
    ) -> None:
        self._container = container
        self._ticks = ticks * math.ceil(_LEAST_TICKS / ticks)
        self._usual_duration = max(round(self._ticks / rate), 1)
        self._last_stamp = -1
        self._converter = VideoReformatter()
        options = {**(_LIVE_OPTIONS if is_live else _FILE_OPTIONS)}
        self.stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        self._codec = self.stream.codec_context
        self._codec.width = first.width
        self._codec.height = first.height
        self.stream.time_base = self._codec.time_base = Fraction(1, self._ticks)
        self._codec.colorspace = _BT_601
        self._codec.thread_type = "AUTO"

    def add(self, frame: av.VideoFrame, seconds: float) -> None:
        """Encode a frame from `video_frame`."""
        frame = self._converter.reformat(frame, self._codec.width, self._codec.height)
        frame.pts = self._last_stamp = max(round(seconds * self._ticks), self._last_stamp + 1)
        frame.time_base = Fraction(1, self._ticks)
        self._encode(frame)

    def flush(self) -> None:
        self._encode(None)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(frame):
            packet.duration = self._usual_duration  # without it, the last frame would not be shown
            self._container.mux(packet)


def video_frame(image: Image) -> av.VideoFrame:
    """Convert a BGR image for the encoder. Any thread may do this, and OpenCV is five times as fast as swscale."""
    planes = np.asarray(cv2.cvtColor(_even_sized(image), cv2.COLOR_BGR2YUV_I420), np.uint8)
    if len(planes) % 6:  # without a copy, PyAV 17 would round the height down to a multiple of 4
        return av.VideoFrame.from_ndarray(planes, "yuv420p")
    return av.VideoFrame.from_numpy_buffer(planes, "yuv420p")


def _even_sized(image: Image) -> Image:
    """Pad the frame to an even size, because YUV 4:2:0 stores one colour for each 2x2 block."""
    height, width = image.shape[:2]
    return np.pad(image, ((0, height % 2), (0, width % 2), (0, 0)), "edge") if height % 2 or width % 2 else image
