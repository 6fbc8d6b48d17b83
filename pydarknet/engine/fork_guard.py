"""Refuses to use a GPU in a forked process, which cannot share the driver's state with its parent."""

import os

from pydarknet.errors import DarknetError


class ForkGuard:
    def __init__(self, library: str) -> None:
        self._library = library
        self._process = os.getpid()

    def check(self) -> None:
        if os.getpid() != self._process:
            advice = "Start processes with multiprocessing's 'spawn'."
            raise DarknetError(f"{self._library} cannot be used after a fork. {advice}")
