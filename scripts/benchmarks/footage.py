"""Makes the large inputs that the benchmarks of whole commands need, from a small video and a small data set."""

import shutil
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import av
import numpy as np

from pydarknet.media.opencv import cv2
from pydarknet.media.video import Video
from pydarknet.media.video_encoder import video_frame
from pydarknet.support.arrays import Image, Size

_RATE = 25
_SENSOR_NOISE = 4  # grey levels


def scaled_frames(video: Path, size: Size, count: int) -> Iterator[Image]:
    for frame in islice(Video(str(video)).frames(), count):
        yield np.asarray(cv2.resize(frame.pixels.bgr(), size, interpolation=cv2.INTER_CUBIC), np.uint8)


def still_frames(scene: Image, count: int) -> Iterator[Image]:
    """Yield a scene in which only the sensor's noise changes."""
    random = np.random.default_rng(0)
    noisy = [(scene + random.normal(0, _SENSOR_NOISE, scene.shape)).clip(0, 255).astype(np.uint8) for _ in range(37)]
    return (noisy[index] for index in random.integers(len(noisy), size=count))


def write_h264(path: Path, images: Iterable[Image], quality: int = 20) -> Path:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", _RATE, {"crf": str(quality), "preset": "veryfast"})
        stream.codec_context.thread_type = "AUTO"
        for number, image in enumerate(images):
            if not number:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            container.mux(stream.encode(video_frame(image)))
        container.mux(stream.encode(None))
    return path


def scaled_dataset(source: Path, target: Path, size: Size) -> Path:
    """Copy a YOLO data set that has the folders images/ and labels/, with every image stretched to `size`."""
    shutil.copytree(source / "labels", target / "labels")
    (target / "images").mkdir()
    for path in (source / "images").iterdir():
        image = cv2.imread(str(path))
        assert image is not None
        cv2.imwrite(str(target / "images" / path.name), cv2.resize(image, size, interpolation=cv2.INTER_CUBIC))
    return target
