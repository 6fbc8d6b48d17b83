"""The journal, results.jsonl, from which a later run can resume. docs/detect.md describes the format."""

import json
import logging
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pydarknet.data.sources import Item, common_folder, kind_of, place_elsewhere
from pydarknet.errors import DarknetError, OutputError
from pydarknet.media.addresses import is_stream
from pydarknet.pipeline.checkpoint import FileMark, JournalCheckpoint, checkpoint_path
from pydarknet.pipeline.options import OutputOptions
from pydarknet.pipeline.records import Record, from_record, to_record
from pydarknet.pipeline.result import Result
from pydarknet.pipeline.run_state import RunState
from pydarknet.support.locking import folder_lock
from pydarknet.support.ownership import OutputFile, check_writable
from pydarknet.support.reading import absolute, is_same_file, read_start
from pydarknet.support.text import as_json
from pydarknet.support.writing import PARTIAL_FILES, atomic_write, write_errors

_RECORD_START = b'{"source": '
_AFTER_SOURCE = b', "frame": '
_CLOCK = b', "clock": "'
_SOME_EVENTS = b'"events": [{'
_log = logging.getLogger("pydarknet")


class Journal:
    """The interface of a journal. This class stores nothing, and serves runs that save nothing."""

    checkpoint_state: Record | None = None
    """What an earlier run last gave to `save_checkpoint`, if that is still valid."""

    def has(self, source: str, frame: int | None = None) -> bool:
        """Return whether an earlier run finished this image or frame. A failed one is tried again."""
        return False

    def read(self, item: Item, frame: int | None = None) -> Result:
        raise KeyError(item.source)

    def add(self, result: Result) -> None:
        pass

    def avoid_collision(self, item: Item) -> Item:
        """Give the item another output path if an earlier run used its path for a different source."""
        return item

    def finished_frames(self, source: str, every: int = 1) -> range:
        """Return the frame numbers of a video that an earlier run finished. The range is empty if none did."""
        return range(0)

    def finish_video(self, source: str, frames: int) -> None:
        pass

    def last_live_result(self, item: Item) -> Result | None:
        return None

    def results(self) -> Iterator[Result]:
        """Read all stored results, except the failures of earlier runs."""
        return iter(())

    def results_with_events(self, since_checkpoint: bool = False) -> Iterator[Result]:
        """Read the stored results. Of a live source, read only the last frame and those in which something happened."""
        return iter(())

    def save_checkpoint(self, state: Record) -> None:
        """Store what has been computed from all the results so far. This does nothing unless they are all live."""


@contextmanager
def open_journal(
    options: OutputOptions, settings: Record, root: Path | None = None, is_required: bool = False
) -> Iterator[Journal]:
    """Start a new journal in the output folder, or resume one that was made with the same `settings`.

    `root` is the source folder that the outputs mirror. If another run is using the output folder, this run goes
    without a journal, unless it `is_required`.
    """
    folder = options.folder
    with folder_lock(folder) as is_alone:
        if is_alone:
            with closing(_FileJournal(folder, settings, options.resume, root)) as journal:
                yield journal
        elif options.resume or is_required:
            raise OutputError(f"{folder}: Another run is still writing to this folder. Wait for it, or stop it.")
        else:
            _log.warning("warning: Another run is writing to %s, so this run keeps no results.jsonl.", folder)
            yield Journal()


class _FileJournal(Journal):
    """A record is appended only after its image's files are saved, so every complete line means finished work."""

    def __init__(self, folder: Path, settings: Record, resume: bool, root: Path | None) -> None:
        self._path = folder / "results.jsonl"
        self._file = OutputFile(self._path, looks_ours=self._is_earlier_journal)
        self._state = RunState(folder, settings)
        self._names = tuple(settings.get("names", ()))
        # These hold the offsets of earlier runs' lines only, so the memory of a new run does not grow.
        self._finished: dict[tuple[str, int | None], int] = {}
        self._failed: dict[str, int] = {}
        self._last_live: dict[str, int] = {}
        self._obsolete: set[int] = set()
        self._checkpoint_offset = 0
        self._is_all_live = True
        self._read_lock = threading.Lock()
        # Resuming keeps the user's edits, so an edited journal may be resumed but not replaced.
        check_writable(self._path, self._is_earlier_journal if resume else self._file.is_ours)
        with write_errors(self._path):
            if resume and self._path.exists():
                self._state.load()
                self._index()
                _remove_partial_files(folder)
            else:
                self._path.unlink(missing_ok=True)  # do this first, or a crash could pair old records with new settings
                checkpoint_path(folder).unlink(missing_ok=True)
            self._spellings = {source.casefold(): source for source, _ in self._finished}
            self._owners = self._output_owners(root) if root else {}
            self._is_at_home = is_same_file(self._state.home, os.curdir)
            self._state.save()
            self._file.checksum_file.unlink(missing_ok=True)
            self._writer = self._path.open("ab")
            self._reader = self._path.open("rb")

    def has(self, source: str, frame: int | None = None) -> bool:
        return bool(self._finished) and (self._stored_name(source), frame) in self._finished

    def read(self, item: Item, frame: int | None = None) -> Result:
        offset = self._finished[self._stored_name(item.source), frame]
        return from_record(self._record_at(offset), item, self._names)

    def add(self, result: Result) -> None:
        source = result.item.source
        record = to_record(result)
        if result.failure and result.detections is not None and result.detections.frame is None:
            record["unsaved"] = result.failure.message  # a resumed run will try this image again
        if not self._is_at_home:
            record["source"] = canonical_source(source)
        if self._failed and (earlier := self._failed.pop(canonical_source(source), None)) is not None:
            if self._record_at(earlier) == record:
                return
            self._obsolete.add(earlier)
        if result.is_live:
            self._last_live[source] = self._writer.tell()
        elif not self._is_live_failure(record, source):
            self._is_all_live = False
        with write_errors(self._path):
            self._writer.write(as_json(record).encode() + b"\n")
            self._writer.flush()

    def avoid_collision(self, item: Item) -> Item:
        owner = self._owners.get(_stem(item.relative)) if self._owners else None
        if owner is None or owner == self._stored_name(item.source):
            return item
        return item._replace(relative=place_elsewhere(item.source))

    def finished_frames(self, source: str, every: int = 1) -> range:
        frames = range(0, self._state.videos.get(self._stored_name(source), 0), every)
        return frames if all(self.has(source, frame) for frame in frames) else range(0)

    def finish_video(self, source: str, frames: int) -> None:
        self._state.videos[self._stored_name(source)] = frames
        self._state.save()

    def last_live_result(self, item: Item) -> Result | None:
        offset = self._last_live.get(item.source)
        return None if offset is None else from_record(self._record_at(offset), item, self._names)

    def results(self) -> Iterator[Result]:
        return self._parsed(self._lines())

    def results_with_events(self, since_checkpoint: bool = False) -> Iterator[Result]:
        last = {*self._last_live.values()}
        return self._parsed(
            (offset, line)
            for offset, line in self._lines(self._checkpoint_offset if since_checkpoint else 0)
            if _SOME_EVENTS in line or offset in last or not (self._is_all_live or _CLOCK in line)
        )

    def save_checkpoint(self, state: Record) -> None:
        if self._is_all_live and not (self._failed or self._obsolete):
            JournalCheckpoint(FileMark.at_end(self._path), self._last_live, state).save(self._path.parent)

    def close(self) -> None:
        self._reader.close()
        with suppress(OSError, DarknetError):  # a failed write has been reported, and the next run cleans up
            self._writer.close()
            if self._obsolete:
                self._remove_obsolete_lines()
            self._file.store_checksums(self._path)

    def _parsed(self, lines: Iterable[tuple[int, bytes]]) -> Iterator[Result]:
        skipped = self._obsolete.union(self._failed.values())
        for offset, line in lines:
            if offset not in skipped:
                record = json.loads(line)
                source = record["source"] if self._is_at_home else self._source_of(record)
                yield from_record(record, Item(source, Path(), kind_of(source)), self._names)

    def _is_live_failure(self, record: Record, source: str) -> bool:
        """Such a record is history. Unlike a file's failure, it is not replaced when a later run succeeds."""
        return "error" in record and source in self._last_live

    def _stored_name(self, source: str) -> str:
        """Return the absolute path. On a disk that ignores case, return an earlier run's spelling of it."""
        path = canonical_source(source)
        earlier = self._spellings.get(path.casefold(), path)
        return earlier if earlier != path and is_same_file(earlier, path) else path

    def _output_owners(self, root: Path) -> dict[str, str]:
        """Map each output path to its source, for the earlier runs that mirrored a folder other than `root`."""
        sources = [Path(source) for source in self._spellings.values() if not is_stream(source)]
        roots = self._state.roots
        if not roots:  # release 0.1.0 did not store them
            outside = common_folder(str(source.parent) for source in sources if not source.is_relative_to(root))
            if outside:
                roots.append(str(outside))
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
        start = read_start(path, len(_RECORD_START))  # a killed run may have written only a part of this
        return self._state.path.exists() and start is not None and _RECORD_START.startswith(start)

    def _index(self) -> None:
        if checkpoint := JournalCheckpoint.load(self._path.parent, self._path):
            self._checkpoint_offset = checkpoint.results.size
            self._last_live = checkpoint.last_live
            self.checkpoint_state = checkpoint.state
        end = self._checkpoint_offset
        sources: dict[bytes, str] = {}
        for offset, line in self._lines(end):
            if not line.endswith(b"\n"):
                break
            end = offset + len(line)
            start, _, _ = line.partition(_AFTER_SOURCE)
            if start in sources and line.endswith(b"}\n"):  # a live source has millions of lines, so few are parsed
                self._last_live[sources[start]] = offset
            elif source := self._index_line(offset, line):
                sources[start] = source
        os.truncate(self._path, end)  # a killed run may have left an incomplete last line

    def _index_line(self, offset: int, line: bytes) -> str | None:
        """Return the line's source if it is a live one."""
        try:
            record = json.loads(line)
            source = self._source_of(record)
        except (ValueError, KeyError, TypeError):
            self._obsolete.add(offset)
            return None
        if source in self._failed:
            self._obsolete.add(self._failed.pop(source))
        if "clock" in record:
            self._last_live[source] = offset
            return source
        if "detections" in record and "unsaved" not in record:
            self._finished[source, record.get("frame")] = offset
            self._is_all_live = False
        elif not self._is_live_failure(record, source):
            self._failed[source] = offset
        return None

    def _source_of(self, record: Record) -> str:
        source = record["source"]
        return source if is_stream(source) else absolute(str(self._state.home / source))

    def _record_at(self, offset: int) -> Record:
        with self._read_lock:
            self._reader.seek(offset)
            return json.loads(self._reader.readline())

    def _lines(self, offset: int = 0) -> Iterator[tuple[int, bytes]]:
        """Yield each line with its offset in the file."""
        with self._path.open("rb") as file:
            file.seek(offset)
            for line in file:
                yield offset, line
                offset += len(line)

    def _remove_obsolete_lines(self) -> None:
        with atomic_write(self._path) as file:
            file.writelines(line for offset, line in self._lines() if offset not in self._obsolete)


def canonical_source(source: str) -> str:
    """Return a name for a source that does not depend on how its path was written."""
    return source if is_stream(source) else absolute(source)


def _stem(path: Path) -> str:
    """Ignore the suffix and the case, because x.jpg and X.png may share a label file."""
    return str(path.parent / path.stem).casefold()


def _remove_partial_files(folder: Path) -> None:
    """Remove the files that a killed run was in the middle of writing."""
    for partial in folder.rglob(PARTIAL_FILES):
        partial.unlink(missing_ok=True)
