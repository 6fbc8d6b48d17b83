"""Checked, atomic downloads."""

import hashlib
import threading
import urllib.request
from concurrent.futures import Future
from concurrent.futures import TimeoutError as FutureTimeout
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError

from pydarknet import __version__
from pydarknet.errors import DownloadError
from pydarknet.files import atomic_write, impostor
from pydarknet.progress import progress_bar

_ANSWER_SECONDS = 8
_STALL_SECONDS = 30
_CHUNK_BYTES = 1 << 16


def download(url: str, path: Path, size: int, sha256: str) -> None:
    """Fetch a file whose size and hash are known. Nothing appears at `path` unless both match."""
    try:
        with _open(url) as response, atomic_write(path) as file:
            digest, received = hashlib.sha256(), 0
            with progress_bar(size, "B", desc=path.name, unit_scale=True) as bar:
                while received <= size and (chunk := response.read(_CHUNK_BYTES)):
                    if received == 0 and (problem := impostor(chunk)):
                        raise DownloadError(f"what the server sent {problem.split('.')[0]}")
                    digest.update(chunk)
                    received += file.write(chunk)
                    bar.update(len(chunk))
            if received < size:
                raise DownloadError(f"the transfer was cut after {received:,} of {size:,} bytes")
            if digest.hexdigest() != sha256:
                raise DownloadError("the server sent a different file: its sha256 hash is wrong")
    except (OSError, HTTPException) as error:
        if isinstance(error, HTTPError):  # which holds the connection
            error.close()
        raise DownloadError(str(error)) from error


def _open(url: str) -> HTTPResponse:
    """Connect in a thread of its own: with no network, a name look-up can outlast any socket timeout."""
    request = urllib.request.Request(url, headers={"User-Agent": f"pydarknet/{__version__}"})
    answer: Future[HTTPResponse] = Future()

    def connect() -> None:
        try:
            answer.set_result(urllib.request.urlopen(request, timeout=_STALL_SECONDS))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    try:
        return answer.result(_ANSWER_SECONDS)
    except FutureTimeout:
        raise DownloadError(f"no answer within {_ANSWER_SECONDS} seconds") from None
