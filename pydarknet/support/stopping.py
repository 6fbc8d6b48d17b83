"""Ctrl-C reaches only the main thread. This module lets long work on other threads stop too."""

import threading
from concurrent.futures import CancelledError

POLL_SECONDS = 0.1
"""How often a waiting thread should call `check_stop`."""

_thread = threading.local()


def stop_on(event: threading.Event) -> None:
    """Make `check_stop` watch `event`, on this thread."""
    _thread.event = event


def check_stop() -> None:
    if hasattr(_thread, "event") and _thread.event.is_set():
        raise CancelledError
