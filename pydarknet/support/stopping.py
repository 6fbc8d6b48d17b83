"""Ctrl-C reaches only the main thread. This lets long work on another one notice."""

import threading
from concurrent.futures import CancelledError

POLL_SECONDS = 0.1
"""How often a thread that waits should look."""

_thread = threading.local()


def stop_on(event: threading.Event) -> None:
    """Make `check_stop` watch `event`, on this thread."""
    _thread.event = event


def check_stop() -> None:
    if hasattr(_thread, "event") and _thread.event.is_set():
        raise CancelledError
