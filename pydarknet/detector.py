"""Images in, boxes out."""

import os
import sys
from collections.abc import Generator, Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from pydarknet.detections import Detections
from pydarknet.engine.host import resample_picture
from pydarknet.engine.picture import Picture
from pydarknet.errors import ArgumentError, DarknetError
from pydarknet.media.images import ImageSource, load_image
from pydarknet.models.load import ModelSpec, Names, SizeLike, load_model
from pydarknet.models.zoo import DEFAULT_MODEL
from pydarknet.network import NAN_OUTPUT, Network
from pydarknet.support.arrays import Image
from pydarknet.support.reading import PathLike
from pydarknet.support.text import suggestion
from pydarknet.vision.boxes import Candidates, ScoredBoxes, xywh_to_xyxy
from pydarknet.vision.decoding import decode
from pydarknet.vision.fitting import checked_resize, choose_fit, plan_sampling
from pydarknet.vision.mirror import mirrored
from pydarknet.vision.nms import survivors
from pydarknet.vision.tiling import Tiling

_FARTHEST = 1e12  # pictures away; a model early in training gives boxes whose areas would overflow


class Detector:
    """A detection model with Darknet's own resizing, decoding and NMS around it.

    It may be called from several threads, pickled, and used after a fork.

    >>> found = Detector("codes").detect("docs/sample.jpg")
    >>> sorted({box.name for box in found})
    ['aruco', 'barcode', 'qr_code']
    """

    def __init__(
        self,
        model: PathLike = DEFAULT_MODEL,
        weights: PathLike | None = None,
        names: Names | None = None,
        size: SizeLike | None = None,
        letterbox: bool | None = None,
        backend: str = "cpu",
        threads: int | None = None,
        *,
        data: PathLike | None = None,
        allow_long_weights: bool = False,
        precision: str = "float32",
        resize: str = "darknet",
    ) -> None:
        """`model` is a zoo name, a cfg, a weights file or a folder. What is not given is found beside it or in it."""
        self.resize = checked_resize(resize)
        loaded = load_model(ModelSpec(model, weights, names, size, data, allow_long_weights))
        if not loaded.architecture.heads:
            raise DarknetError(f"{model}: has no detection layer, such as [yolo]. For a classifier, use `classify`.")
        self.network = Network(loaded.architecture, loaded.weights, backend, threads, precision=precision)
        self.names: Sequence[str] = loaded.names
        self.letterbox = choose_fit(loaded.architecture, letterbox) == "letterbox"

    def detect(
        self,
        image: ImageSource,
        conf: float = 0.25,
        nms: float = 0.45,
        clip: bool = True,
        *,
        classes: Iterable[int | str] | None = None,
        agnostic_nms: bool = False,
        flip: bool = False,
        tile: bool | Tiling = False,
        autocontrast: bool = False,
    ) -> Detections:
        """Find objects in a file, a PIL image, a file's bytes, or a grey, BGR or BGRA array as OpenCV gives.

        A box is kept if it scores above `conf`, is one of `classes` (ids or names), and overlaps no better box by more
        than `nms` (0 turns that off). Only boxes of one class are compared, unless `agnostic_nms` is set.
        With `flip`, the network also sees the mirror image, and the two outputs are averaged.
        With `tile`, it also sees overlapping tiles at full resolution. `autocontrast` stretches the image's values.
        """
        for name, value in (("conf", conf), ("nms", nms)):
            if not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise ArgumentError(f"{name} must be a number from 0 to 1; got {value!r}.")
        pixels = load_image(image, self.network.channels, autocontrast=autocontrast)
        class_ids = None if classes is None else self.class_ids(classes)

        def find(view: Image) -> ScoredBoxes:
            return self._find(np.ascontiguousarray(view), conf, nms, clip, class_ids, agnostic_nms, flip)

        tiling = tile if isinstance(tile, Tiling) else Tiling(self.network.size)
        boxes = tiling.detect(find, pixels, nms, agnostic_nms) if tile else find(pixels)
        height, width = pixels.shape[:2]
        source = os.fspath(image) if isinstance(image, str | os.PathLike) else None
        is_for_a_notebook = source is None and "IPython" in sys.modules  # elsewhere, results would only hoard pixels
        return Detections(*boxes, self.names, width, height, source=source, image=pixels if is_for_a_notebook else None)

    def stream(
        self,
        source: PathLike | int | Iterable[ImageSource],
        conf: float = 0.25,
        nms: float = 0.45,
        *,
        every: int = 1,
        reconnect: bool = False,
        keep_images: bool = False,
        skip_errors: bool = False,
        **options: Any,
    ) -> Generator[Detections, None, None]:
        """`detect` on many pictures, in order and on all cores. `options` are its other keywords.

        `source` is whatever `pydarknet detect` takes (a folder, glob, list, video, camera number or URL), several of
        those, or an iterable of images. Each result has its `source`, and in a video its `frame` and `time`; with
        `keep_images`, its `image` too. A bad input raises an error or, with `skip_errors`, gets a warning.

        >>> sum(len(found) > 0 for found in Detector("codes").stream("docs/belt.mp4", every=10))
        5
        """
        from pydarknet.pipeline.streaming import StreamOptions, stream

        if options.get("classes") is not None:
            options["classes"] = self.class_ids(options["classes"])
        self.detect(np.zeros((8, 8, self.network.channels), np.uint8), conf, nms, **options)  # bad options fail here
        return stream(
            self,
            source,
            {"conf": conf, "nms": nms, **options},
            StreamOptions(every, reconnect, keep_images, skip_errors),
        )

    def _find(
        self, image: Image, conf: float, nms: float, clip: bool, class_ids: list[int] | None, agnostic: bool, flip: bool
    ) -> ScoredBoxes:
        height, width = image.shape[:2]
        found = self.candidates(image, conf, flip)
        if class_ids is not None:
            found = found[np.isin(found.class_id, class_ids)]
        class_id = found.class_id
        xyxy = xywh_to_xyxy(found.xywh)
        groups = class_id * (not agnostic)
        kept = survivors(xyxy, found.score, groups, nms, self.network.architecture.nms_exponent)
        xyxy = xyxy[kept].clip(0, 1) if clip else xyxy[kept].clip(-_FARTHEST, _FARTHEST)
        scale = np.array([width, height] * 2, np.float32)
        return ScoredBoxes(xyxy * scale, found.score[kept], class_id[kept])

    def candidates(self, image: Image, conf: float, flip: bool = False) -> Candidates:
        """The boxes before NMS, in Darknet's order, for an image as `load_image` gives it."""
        fit = choose_fit(self.network.architecture, bool(self.letterbox))
        sampling, placement = plan_sampling(image.shape, self.network.size, fit, self.resize)
        found = self._decode(Picture(image, sampling), conf, flip)
        if not np.isfinite(found.rows).all():
            if np.isnan(found.rows).any():
                raise DarknetError(NAN_OUTPUT)
            found = found[np.isfinite(found.rows).all(axis=1)]
        if self.letterbox:
            found.xywh[...] = placement.to_image(found.xywh)
        return found

    def _decode(self, picture: Picture, conf: float, flip: bool) -> Candidates:
        """Relative to the network's input."""
        engine = self.network.engine
        architecture = self.network.architecture
        if flip:
            planes = resample_picture(picture)
            views = zip(architecture.heads, engine.forward(np.stack([planes, planes[..., ::-1]])), strict=True)
            outputs = [(plain + mirrored(head, flipped)) / 2 for head, (plain, flipped) in views]
        elif architecture.codings:
            return Candidates(engine.find_boxes(picture, conf))
        else:
            outputs = [output[0] for output in engine.forward_picture(picture)]
        return decode(architecture.heads, outputs, architecture.size, conf)

    def class_ids(self, classes: Iterable[int | str]) -> list[int]:
        """The ids of classes given by name or by id."""
        ids = []
        for wanted in [classes] if isinstance(classes, str) else classes:
            if wanted in self.names:
                ids += [index for index, name in enumerate(self.names) if name == wanted]
            elif (isinstance(wanted, Integral) or str(wanted).isdecimal()) and 0 <= int(wanted) < len(self.names):
                ids.append(int(wanted))
            else:
                hint = suggestion(str(wanted), self.names) or f" Its ids run from 0 to {len(self.names) - 1}."
                raise ArgumentError(f"the model has no class {wanted!r}.{hint}")
        return ids

    def __repr__(self) -> str:
        return f"<Detector of {len(self.names)} classes on {self.network!r}>"
