"""Images in, boxes out."""

from collections.abc import Iterable
from numbers import Integral, Real

import numpy as np

from pydarknet.arrays import FloatArray, Image
from pydarknet.backends import Search
from pydarknet.backends.picture import Picture
from pydarknet.darknet.architecture import YoloHead
from pydarknet.detections import Detections
from pydarknet.diagnostics import suggestion
from pydarknet.errors import ArgumentError, DarknetError
from pydarknet.files import PathLike
from pydarknet.heads.decode import decode
from pydarknet.heads.mirror import mirrored
from pydarknet.heads.nms import corners, survivors
from pydarknet.loading import Names, SizeLike, load_model
from pydarknet.media.read import Source, load_image
from pydarknet.media.resize import Fit, plan_sampling
from pydarknet.network import Network
from pydarknet.zoo import DEFAULT_MODEL


class Detector:
    """A detection model with Darknet's own resizing, decoding and NMS around it.

    It may be called from several threads, pickled, and used after a fork.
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
    ) -> None:
        """`model` is a zoo name, a cfg, a weights file or a folder. What is not given is found beside it or in it."""
        loaded = load_model(
            model, weights, size, named=True, names=names, data=data, allow_long_weights=allow_long_weights
        )
        self._heads = loaded.architecture.heads
        if not self._heads:
            raise DarknetError(f"{model}: has no detection layer, such as [yolo]. For a classifier, use `classify`.")
        self.network = Network(loaded.architecture, loaded.weights, backend, threads)
        self._yolo_heads = tuple(head for head in self._heads if isinstance(head, YoloHead))
        self.names = loaded.names
        self.letterbox = loaded.architecture.letterbox if letterbox is None else letterbox

    def detect(
        self,
        image: Source,
        conf: float = 0.25,
        nms: float = 0.45,
        clip: bool = True,
        *,
        classes: Iterable[int | str] | None = None,
        agnostic_nms: bool = False,
        flip: bool = False,
    ) -> Detections:
        """Find objects in a file, or in a grey, BGR or BGRA array as OpenCV gives.

        A box is kept if it scores above `conf`, is one of `classes` (ids or names), and overlaps no better box by more
        than `nms` (0 turns that off). Only boxes of one class are compared, unless `agnostic_nms` is set.
        With `flip`, the network also sees the mirror image, and the two outputs are averaged.
        """
        for name, value in (("conf", conf), ("nms", nms)):
            if not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise ArgumentError(f"{name} must be a number from 0 to 1; got {value!r}.")
        pixels = load_image(image, self.network.channels)
        height, width = pixels.shape[:2]
        rows = self._candidates(pixels, conf, flip)
        if classes is not None:
            rows = rows[np.isin(rows[:, 0], self._class_ids(classes))]
        class_id, xyxy = rows[:, 0].astype(np.int64), corners(rows[:, 2:])
        kept = survivors(xyxy, rows[:, 1], class_id * (not agnostic_nms), nms, self._heads[-1].nms_exponent)
        xyxy = (xyxy[kept].clip(0, 1) if clip else xyxy[kept]) * np.array([width, height] * 2, np.float32)
        return Detections(xyxy, rows[kept, 1], class_id[kept], self.names, width, height)

    def _candidates(self, image: Image, conf: float, flip: bool = False) -> FloatArray:
        """Rows of class, score and a centre-form box relative to the image, before NMS."""
        fit: Fit = "letterbox" if self.letterbox else "stretch"
        sampling, placement = plan_sampling(image.shape, self.network.size, fit)
        rows = self._decode(Picture(image, sampling), conf, flip)
        if not np.isfinite(rows).all():
            if np.isnan(rows).any():
                raise DarknetError(
                    "the network's output is NaN. `pydarknet inspect --image` shows the layer where it starts."
                )
            rows = rows[np.isfinite(rows).all(axis=1)]
        if self.letterbox:
            rows[:, 2:] = placement.to_image(rows[:, 2:])
        return rows

    def _decode(self, picture: Picture, conf: float, flip: bool) -> FloatArray:
        """Rows relative to the network's input."""
        if flip:
            planes = picture.planes()
            pairs = zip(self._heads, self.network.forward(np.stack([planes, planes[..., ::-1]])), strict=True)
            outputs = [(plain + mirrored(head, other)) / 2 for head, (plain, other) in pairs]
        elif self.network._backend.finds and len(self._yolo_heads) == len(self._heads):
            return self.network._find(picture, Search(self._yolo_heads, self.network.size, conf))
        else:
            outputs = [output[0] for output in self.network._see(picture)]
        return decode(self._heads, outputs, self.network.size, conf)

    def _class_ids(self, classes: Iterable[int | str]) -> list[int]:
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
