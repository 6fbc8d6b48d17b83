"""results.jsonl, and what lets a later run carry on from it. docs/detect.md describes the format."""

import json
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pydarknet.data.sources import Item, common_folder, place_elsewhere
from pydarknet.errors import DarknetError
from pydarknet.media.addresses import is_stream
from pydarknet.pipeline.records import Record
from pydarknet.pipeline.run_state import RunState
from pydarknet.support.locking import folder_lock
from pydarknet.support.ownership import OwnFile, claim
from pydarknet.support.reading import absolute, is_same_file, read_start
from pydarknet.support.text import as_json
from pydarknet.support.writing import PARTIAL_FILES, atomic_write, write_errors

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

    def placed(self, item: Item) -> Item:
        """`item`, with another place for its outputs if an earlier run's files have its own."""
        return item

    def finished_frames(self, source: str, every: int = 1) -> range:
        """The frames of a video that an earlier run saw to its end, or else none."""
        return range(0)

    def finish_video(self, source: str, frames: int) -> None:
        pass

    def last_live_record(self, source: str) -> Record | None:
        return None

    def records(self) -> Iterator[Record]:
        """All that are there now, less the failures of earlier runs."""
        return iter(())


@contextmanager
def open_journal(
    folder: Path, settings: Record, resume: bool, root: Path | None = None, may_share: bool = True
) -> Iterator[Journal]:
    """Start a folder's results afresh, or `resume` them if they were made with the same `settings`.

    `root` is the folder that this run's outputs mirror.
    """
    with folder_lock(folder) as is_alone:
        if is_alone:
            with closing(_FileJournal(folder, settings, resume, root)) as journal:
                yield journal
        elif resume or not may_share:
            raise DarknetError(f"{folder}: another run is still writing there. Wait for it, or stop it.")
        else:
            _log.warning("warning: another run is writing to %s, so this one keeps no results.jsonl.", folder)
            yield Journal()


class _FileJournal(Journal):
    """A record is appended only after its image's files are in place, so every whole line stands for finished work."""

    def __init__(self, folder: Path, settings: Record, resume: bool, root: Path | None) -> None:
        self._path = folder / "results.jsonl"
        self._file = OwnFile(self._path, looks_ours=self._is_earlier_journal)
        self._state = RunState(folder, settings)
        # These hold where earlier runs' lines start, so a fresh run's memory does not grow.
        self._done: dict[tuple[str, int | None], int] = {}
        self._failed: dict[str, int] = {}
        self._last_live: dict[str, int] = {}
        self._void: set[int] = set()
        self._reading = threading.Lock()
        claim(self._path, self._is_earlier_journal if resume else self._file.is_ours)  # to resume loses no edits
        with write_errors(self._path):
            if resume and self._path.exists():
                self._state.load()
                self._index()
                _sweep(folder)
            else:
                self._path.unlink(missing_ok=True)  # first, or a crash could leave old records under new settings
            self._spellings = {source.casefold(): source for source, _ in self._done}
            self._owners = self._places_taken(root) if root else {}
            self._is_at_home = is_same_file(self._state.home, os.curdir)
            self._state.save()
            self._file.receipt.unlink(missing_ok=True)
            self._writer = self._path.open("ab")
            self._reader = self._path.open("rb")

    def has(self, source: str, frame: int | None = None) -> bool:
        return bool(self._done) and (self._known_as(source), frame) in self._done

    def recall(self, source: str, frame: int | None = None) -> Record:
        return self._record_at(self._done[self._known_as(source), frame]) | {"source": source}

    def add(self, record: Record) -> None:
        source = record["source"]
        if not (self._is_at_home or is_stream(source)):
            record = record | {"source": absolute(source)}
        if self._failed and (earlier := self._failed.pop(identity(source), None)) is not None:
            if self._record_at(earlier) == record:
                return
            self._void.add(earlier)
        with write_errors(self._path):
            self._writer.write(as_json(record).encode() + b"\n")
            self._writer.flush()

    def placed(self, item: Item) -> Item:
        owner = self._owners.get(_stem(item.relative)) if self._owners else None
        if owner is None or owner == self._known_as(item.source):
            return item
        return item._replace(relative=place_elsewhere(item.source))

    def finished_frames(self, source: str, every: int = 1) -> range:
        frames = range(0, self._state.videos.get(self._known_as(source), 0), every)
        return frames if all(self.has(source, frame) for frame in frames) else range(0)

    def finish_video(self, source: str, frames: int) -> None:
        self._state.videos[self._known_as(source)] = frames
        self._state.save()

    def last_live_record(self, source: str) -> Record | None:
        return self._record_at(self._last_live[source]) if source in self._last_live else None

    def records(self) -> Iterator[Record]:
        passed_over = self._void.union(self._failed.values())
        for start, line in self._lines():
            if start not in passed_over:
                record = json.loads(line)
                yield record if self._is_at_home else record | {"source": self._source_of(record)}

    def close(self) -> None:
        self._reader.close()
        with suppress(OSError, DarknetError):  # a failed write has been reported, and the next run tidies up
            self._writer.close()
            if self._void:
                self._drop_void_lines()
            self._file.vouch_for(self._path)

    def _known_as(self, source: str) -> str:
        """Its absolute path or, on a disk that ignores case, an earlier run's spelling of that."""
        path = identity(source)
        earlier = self._spellings.get(path.casefold(), path)
        return earlier if earlier != path and is_same_file(earlier, path) else path

    def _places_taken(self, root: Path) -> dict[str, str]:
        """The source whose outputs are at each place, among runs that mirrored another folder than `root`."""
        sources = [Path(source) for source in self._spellings.values() if not is_stream(source)]
        roots = self._state.roots
        if not roots:  # release 0.1.0 noted none
            outside = common_folder(str(source.parent) for source in sources if not source.is_relative_to(root))
            roots += [str(outside)] if outside else []
        others = [other for other in roots if other != str(root) and not is_same_file(other, root)]
        if len(others) == len(roots):
            roots.append(str(root))
        return {
            _stem(source.relative_to(other)): str(source)
            for other in others
            for source in sources
            if Path(other) in source.parents
        }

    def _is_earlier_journal(self, path: Path) -> bool:
        start = read_start(path, len(_RECORD_START))  # which may have been cut off
        return self._state.path.exists() and start is not None and _RECORD_START.startswith(start)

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
            source = self._source_of(record)
        except (ValueError, KeyError, TypeError):
            self._void.add(start)
            return
        if source in self._failed:
            self._void.add(self._failed.pop(source))
        if "clock" in record:  # weeks of a camera's frames are never asked for one by one
            self._last_live[source] = start
        elif "detections" in record and "unsaved" not in record:
            self._done[source, record.get("frame")] = start
        else:
            self._failed[source] = start

    def _source_of(self, record: Record) -> str:
        source = record["source"]
        return source if is_stream(source) else absolute(str(self._state.home / source))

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


def identity(source: str) -> str:
    """The same however a path is written."""
    return source if is_stream(source) else absolute(source)


def _stem(place: Path) -> str:
    """x.jpg and X.png may share a label file."""
    return str(place.parent / place.stem).casefold()


def _sweep(folder: Path) -> None:
    """Remove the files that a killed run was in the middle of writing."""
    for partial in folder.rglob(PARTIAL_FILES):
        partial.unlink(missing_ok=True)
