"""Closes silent connections, and limits how many are open.

uvicorn has no timeout for a request's headers. Its `limit_concurrency` refuses new clients, so it would let silent
connections lock everyone out. Here, the connection that has waited longest for its client makes room instead.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 512
BACKLOG = 128
"""This many connections may be accepted at once, before any of them is counted."""
HEADER_SECONDS = 10.0


def allow_enough_files() -> None:
    """macOS lets a process open only 256 files unless it asks for more."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < 2 * MAX_CONNECTIONS:
            resource.setrlimit(resource.RLIMIT_NOFILE, (2 * MAX_CONNECTIONS, hard))


class GuardedProtocol(H11Protocol):
    _timer: asyncio.TimerHandle | None = None
    _last_heard = 0.0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._last_heard = time.monotonic()
        self._restart_timer()
        if len(self.connections) > MAX_CONNECTIONS:
            self._make_room()

    def data_received(self, data: bytes) -> None:
        self._last_heard = time.monotonic()
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._restart_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    @property
    def is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    @property
    def silent_since(self) -> float | None:
        """The time since which the server has waited for the client, or None if the client waits for the server."""
        return None if self.is_answering and not self.cycle.more_body else self._last_heard

    def _restart_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(HEADER_SECONDS, self._on_timeout)

    def _on_timeout(self) -> None:
        if self.is_answering and not self.transport.is_closing():
            self._restart_timer()
        else:
            self.transport.abort()

    def _make_room(self) -> None:
        waiting = [each for each in self.connections if isinstance(each, GuardedProtocol) and each.silent_since]
        oldest = min(waiting, key=lambda each: each.silent_since or 0)
        self.connections.discard(oldest)
        oldest.transport.abort()
