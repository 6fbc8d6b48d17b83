"""Shows images in a window."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress

from pydarknet.media.opencv import cv2
from pydarknet.support.arrays import Image

_TITLE = "pydarknet"
_QUIT_KEYS = (ord("q"), 27)
_POLL_SECONDS = 0.1
_LARGEST_WIDTH = 1280
_LARGEST_HEIGHT = 720


def why_no_window() -> str | None:
    """Return the reason why no window can be opened, or None if one can."""
    if re.search(r"GUI:\s+NONE", cv2.getBuildInformation()):
        return "this build of OpenCV has no windows. Install opencv-python in place of opencv-python-headless"
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return "there is no display ($DISPLAY is not set). Over SSH, connect with -X"
    # Qt aborts the process if it cannot reach the display, so let another process find out.
    with suppress(OSError, subprocess.SubprocessError):
        probe = [sys.executable, "-c", f"import cv2; cv2.namedWindow({_TITLE!r})"]
        subprocess.run(probe, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=30)
        return None
    return "OpenCV cannot reach the display. Check $DISPLAY"


class ImageWindow:
    def __init__(self, title: str | None = None) -> None:
        self._title = title or _TITLE
        cv2.namedWindow(self._title, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
        self._last_shown = (0.0, 0.0)
        self._shape = (0, 0)

    def show(self, image: Image, seconds: float | None) -> bool:
        """Show a frame at its time, or a still image until a key is pressed. Return False if the user quits."""
        if seconds is not None:
            clock, previous = self._last_shown
            time.sleep(max(clock + seconds - previous - time.monotonic(), 0))
            self._last_shown = time.monotonic(), seconds
        cv2.imshow(self._title, image)
        self._fit(*image.shape[:2])
        while True:  # a wait with no timeout would outlive the window, and ignore Ctrl-C
            key = cv2.waitKey(round(1000 * _POLL_SECONDS) if seconds is None else 1)
            if key in _QUIT_KEYS or self._was_closed():
                return False
            if key >= 0 or seconds is not None:
                return True

    def close(self) -> None:
        cv2.destroyAllWindows()

    def _fit(self, height: int, width: int) -> None:
        """Resize the window only when the image's size changes, so that the user can resize a video's window."""
        if (height, width) != self._shape:
            self._shape = (height, width)
            scale = min(_LARGEST_WIDTH / width, _LARGEST_HEIGHT / height, 1)
            cv2.resizeWindow(self._title, max(round(scale * width), 1), max(round(scale * height), 1))

    def _was_closed(self) -> bool:
        try:
            return cv2.getWindowProperty(self._title, cv2.WND_PROP_VISIBLE) == 0  # -1 where the toolkit cannot tell
        except cv2.error:
            return True
