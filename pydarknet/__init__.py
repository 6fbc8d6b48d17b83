"""Run any Darknet .cfg + .weights model with Darknet's own answers."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydarknet.classifier import Classifier, Prediction
    from pydarknet.detections import Detection, Detections
    from pydarknet.detector import Detector
    from pydarknet.diagnose.validation import validate
    from pydarknet.errors import DarknetError, DarknetWarning, DownloadError, ImageError
    from pydarknet.network import Network
    from pydarknet.support.diagnostics import Diagnostic, ModelError
    from pydarknet.track.tracker import Tracker

__version__ = "0.3.0"
__all__ = [
    "Classifier",
    "DarknetError",
    "DarknetWarning",
    "Detection",
    "Detections",
    "Detector",
    "Diagnostic",
    "DownloadError",
    "ImageError",
    "ModelError",
    "Network",
    "Prediction",
    "Tracker",
    "validate",
]

# Names are imported on first use, so that `--help` and `validate` do not pay for OpenCV and LLVM.
_HOMES = {
    "Classifier": "classifier",
    "DarknetError": "errors",
    "DarknetWarning": "errors",
    "Detection": "detections",
    "Detections": "detections",
    "Detector": "detector",
    "Diagnostic": "support.diagnostics",
    "DownloadError": "errors",
    "ImageError": "errors",
    "ModelError": "support.diagnostics",
    "Network": "network",
    "Prediction": "classifier",
    "Tracker": "track.tracker",
    "validate": "diagnose.validation",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
