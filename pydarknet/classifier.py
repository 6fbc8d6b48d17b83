"""Image classification."""

from numbers import Integral

import numpy as np

from pydarknet.detections import Prediction
from pydarknet.errors import ArgumentError, DarknetError, NanOutputError
from pydarknet.media.images import ImageSource, load_image
from pydarknet.models.load import ModelSpec, Names, SizeLike, load_model
from pydarknet.network import Network
from pydarknet.support.reading import PathLike
from pydarknet.vision.resizing import checked_resize, choose_fit, prepare

__all__ = ["Classifier", "Prediction"]


class Classifier:
    """A classification model with Darknet's preprocessing: scale the short side to fit, and crop the centre.

    >>> best, *_ = Classifier("darknet19.cfg", names="imagenet.names").classify("dog.jpg")  # doctest: +SKIP
    """

    def __init__(
        self,
        model: PathLike,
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
        device: str | None = None,
        resize: str = "darknet",
    ) -> None:
        """The arguments are those of `Detector`, except that `letterbox=None` crops and `False` stretches."""
        self._resize = checked_resize(resize)
        loaded = load_model(ModelSpec(model, weights, names, size, data, allow_long_weights))
        if loaded.architecture.heads:
            raise DarknetError(f"{model}: This model is a detector, not a classifier. Use `detect`, or another model.")
        self.network = Network(
            loaded.architecture, loaded.weights, backend, threads, precision=precision, device=device
        )
        self.names = loaded.names
        self._fit = choose_fit(loaded.architecture, letterbox)
        self._tree = loaded.architecture.outputs[0].tree

    def classify(self, image: ImageSource, top: int = 5) -> list[Prediction]:
        """Return the `top` classes, with the most likely one first."""
        if not (isinstance(top, Integral) and top > 0):
            raise ArgumentError(f"top must be a whole number above 0, but it is {top!r}.")
        planes, _ = prepare(load_image(image, self.network.channels), self.network.size, self._fit, self._resize)
        scores = self.network.forward(planes[None])[0].ravel()
        if not np.isfinite(scores).all():
            raise NanOutputError.with_advice()
        if self._tree:
            scores = self._tree.absolute(scores)
        best = np.argsort(-scores, kind="stable")[:top].tolist()
        return [Prediction(index, self.names[index], float(scores[index])) for index in best]
