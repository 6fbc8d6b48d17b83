"""results.jsonl, and what lets a later run carry on from it. docs/detect.md describes both formats."""

import json
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pydarknet.errors import DarknetError
from pydarknet.pipeline.outputs import BOOKKEEPING
from pydarknet.pipeline.records import Record
from pydarknet.support.ownership import claim
from pydarknet.support.reading import absolute, read_start
from pydarknet.support.text import as_json
from pydarknet.support.writing import PARTIAL_FILES, atomic_write, write_errors, write_file

VERSION = 1
_IMPLIED_SETTINGS: Record = {"precision": "float32"}
"""Of a run begun before they existed. Any other that it lacks reads as None."""
_RECORD_START = b'{"source": '
_log = logging.getLogger("pydarknet")


class Journal:
    """Remembers nothing. This is all that a run needs if it saves nothing."""

    def has(self, source: str, frame: int | None = None) -> bool:
        """Whether an earlier run has the result. One that failed is worth another try, so it does not count."""
        return False

    def recall(self, source: str, frame: int | None = None) -> Record:
        raise KeyError(source)

    def add(self, record: Record) -> None:
        pass

    def finished_frames(self, source: str) -> int:
        """The length of a video that an earlier run saw to its end, or else 0."""
        return 0

    def finish_video(self, source: str, frames: int) -> None:
        pass


@contextmanager
def open_journal(folder: Path, settings: Record, resume: bool) -> Iterator[Journal]:
    """Start a folder's results afresh, or `resume` them if they were made with the same `settings`."""
    with ExitStack() as stack:
        with write_errors(folder):
            (folder / BOOKKEEPING).mkdir(parents=True, exist_ok=True)
            is_alone = _lock(folder / BOOKKEEPING / "lock", stack)
        if is_alone:
            yield stack.enter_context(closing(_FileJournal(folder, settings, resume)))
        elif resume:
            raise DarknetError(f"{folder}: another run is still writing there. Wait for it, or stop it.")
        else:
            _log.warning("warning: another run is writing to %s, so this one keeps no results.jsonl.", folder)
            yield Journal()


def _lock(path: Path, stack: ExitStack) -> bool:
    try:
        stack.enter_context(FileLock(path, timeout=0))
    except Timeout:
        return False
    except NotImplementedError:  # the file system has no locks
        pass
    return True


class _FileJournal(Journal):
    """A record is appended only after its image's files are in place, so every whole line stands for finished work."""

    def __init__(self, folder: Path, settings: Record, resume: bool) -> None:
        self._path = folder / "results.jsonl"
        self._state_path = folder / BOOKKEEPING / "run.json"
        self._state: Record = {"version": VERSION, "settings": settings, "videos": {}}
        # These hold where earlier runs' lines start, so a fresh run's memory does not grow.
        self._done: dict[tuple[str, int | None], int] = {}
        self._failed: dict[str, int] = {}
        self._void: set[int] = set()
        self._reading = threading.Lock()
        claim(self._path, self._is_earlier_journal)
        with write_errors(self._path):
            if resume and self._path.exists():
                self._state = self._read_state(settings)
                self._index()
                _sweep(folder)
            else:
                self._path.unlink(missing_ok=True)  # first, or a crash could leave old records under new settings
                self._write_state()
            self._writer = self._path.open("ab")
            self._reader = self._path.open("rb")

    def has(self, source: str, frame: int | None = None) -> bool:
        return bool(self._done) and (absolute(source), frame) in self._done

    def recall(self, source: str, frame: int | None = None) -> Record:
        return self._record_at(self._done[absolute(source), frame]) | {"source": source}

    def add(self, record: Record) -> None:
        if self._failed and (earlier := self._failed.pop(absolute(record["source"]), None)) is not None:
            if self._record_at(earlier) == record:
                return
            self._void.add(earlier)
        with write_errors(self._path):
            self._writer.write(as_json(record).encode() + b"\n")
            self._writer.flush()

    def finished_frames(self, source: str) -> int:
        frames = self._state["videos"].get(absolute(source), 0)
        return frames if all(self.has(source, frame) for frame in range(frames)) else 0

    def finish_video(self, source: str, frames: int) -> None:
        self._state["videos"][absolute(source)] = frames
        self._write_state()

    def close(self) -> None:
        self._reader.close()
        with suppress(OSError):  # a failed write has been reported, and the next run tidies up
            self._writer.close()
            if self._void:
                self._drop_void_lines()

    def _is_earlier_journal(self, path: Path) -> bool:
        start = read_start(path, len(_RECORD_START))  # which may have been cut off
        return self._state_path.exists() and start is not None and _RECORD_START.startswith(start)

    def _read_state(self, settings: Record) -> Record:
        advice = "Leave out --resume to start again, or choose another folder with -o."
        try:
            state = json.loads(self._state_path.read_bytes())
            if state["version"] > VERSION:
                raise DarknetError(f"{self._path}: was begun by a newer pydarknet. Upgrade to resume it.")
            earlier = _IMPLIED_SETTINGS | dict(state["settings"])
            videos = dict(state["videos"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DarknetError(f"{self._state_path}: is damaged, so the run cannot be resumed. {advice}") from error
        changes = [_change(key, earlier.get(key), now) for key, now in settings.items() if earlier.get(key) != now]
        if changes:
            raise DarknetError(f"{self._path}: cannot be resumed, because {'; '.join(changes)}. {advice}")
        return {"version": VERSION, "settings": settings, "videos": videos}

    def _write_state(self) -> None:
        write_file(self._state_path, json.dumps(self._state, indent=1).encode() + b"\n")

    def _index(self) -> None:
        end = 0
        for start, line in self._lines():
            if line.endswith(b"\n"):
                end = start + len(line)
                self._index_line(start, line)
        os.truncate(self._path, end)  # the last line may have been cut off as it was written

    def _index_line(self, start: int, line: bytes) -> None:
        try:
            record = json.loads(line)
            source = absolute(record["source"])
        except (ValueError, KeyError, TypeError):
            self._void.add(start)
            return
        if source in self._failed:
            self._void.add(self._failed.pop(source))
        if "detections" in record:
            self._done[source, record.get("frame")] = start
        else:
            self._failed[source] = start

    def _record_at(self, start: int) -> Record:
        with self._reading:
            self._reader.seek(start)
            return json.loads(self._reader.readline())

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        with self._path.open("rb") as file:
            start = 0
            for line in file:
                yield start, line
                start += len(line)

    def _drop_void_lines(self) -> None:
        with atomic_write(self._path) as file:
            file.writelines(line for start, line in self._lines() if start not in self._void)


def _change(setting: str, earlier: object, now: object) -> str:
    if setting in ("cfg", "weights", "names"):
        return f"the model's {setting} changed"
    return f"--{setting} changed from {as_json(earlier)} to {as_json(now)}"


def _sweep(folder: Path) -> None:
    """Remove the files that a killed run was in the middle of writing."""
    for partial in folder.rglob(PARTIAL_FILES):
        partial.unlink(missing_ok=True)
