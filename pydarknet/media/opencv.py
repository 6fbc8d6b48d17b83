"""The only module that imports OpenCV, so that a broken installation gets a helpful message."""

import sys

from pydarknet.errors import DarknetError


class OpenCVError(DarknetError, ImportError):
    """OpenCV is missing or cannot load."""


try:
    import cv2
except ImportError as error:
    # The system's loader gives its reason only as text.
    if "failed to map segment" in str(error):
        raise MemoryError from error
    _pip = f"{sys.executable} -m pip"
    _needs_desktop = any(library in str(error) for library in ("libGL", "libglib", "libgthread", "libxcb", "libX"))
    raise OpenCVError(
        f"OpenCV cannot load: {error}.\n"
        + ("opencv-python needs libGL and other desktop libraries. " if _needs_desktop else "")
        + "Switch to the headless build, which needs no desktop libraries:\n"
        f"  {_pip} uninstall -y opencv-python && {_pip} install --force-reinstall --no-deps opencv-python-headless"
        + (
            "\nOr install the libraries (on Debian or Ubuntu):\n  apt-get install libgl1 libglib2.0-0"
            if _needs_desktop
            else ""
        )
    ) from error

__all__ = ["cv2"]
