"""A whole run: every item through the job, in order, with each record entered in the journal as it comes."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeAlias

from pydarknet.batch.job import DetectJob
from pydarknet.batch.journal import Journal
from pydarknet.batch.pipeline import ordered_map
from pydarknet.batch.records import Outcome, failure
from pydarknet.batch.sources import Item, Sources
from pydarknet.errors import DarknetError
from pydarknet.media.recording import Recording
from pydarknet.media.video import Frame, Video, without_password
from pydarknet.media.write import StorageError
from pydarknet.system import usable_cores

Outcomes: TypeAlias = Generator[Outcome, None, None]
Remote: TypeAlias = Callable[[DetectJob, Sequence[Item]], Outcomes]
"""Runs a job on images somewhere else, and keeps their order."""

_log = logging.getLogger("pydarknet")


class Cores(NamedTuple):
    workers: int
    threads: int
    """For each worker's network."""


def share_cores(sources: Sources, threads: int | None) -> Cores:
    """An image for each core does the most work, as no core waits for another. A lone picture gets them all."""
    cores = min(threads or usable_cores(), usable_cores())
    return Cores(1, cores) if sources.come_singly else Cores(cores, 1)


def count_pictures(sources: Sources) -> int | None:
    """How many images and frames are to come, if that can be known."""
    if sources.are_endless:
        return None
    return sum(_declared_frames(item) if item.kind == "video" else 1 for item in sources)


def _declared_frames(item: Item) -> int:
    with suppress(DarknetError):
        return Video(item.source).length
    return 1


@dataclass(frozen=True)
class Run:
    job: DetectJob
    workers: int
    journal: Journal = field(default_factory=Journal)
    remote: Remote | None = None

    def outcomes(self, items: Iterable[Item]) -> Outcomes:
        """One for each image, frame and failure, including those that an earlier run finished."""
        self.job.outputs.save_names(self.job.detector.names)
        source = self._shared_with(self.remote, [*items]) if self.remote else self._local(items)
        with closing(source):
            for outcome in source:
                if not outcome.recalled:
                    self.journal.add(outcome.record)
                yield outcome

    def _local(self, items: Iterable[Item]) -> Outcomes:
        self.job.prepare()
        for are_images, group in groupby(items, lambda item: item.kind == "image"):
            if are_images:
                yield from ordered_map(self._image, group, self.workers)
            else:
                for item in group:
                    yield from self._video(item)

    def _shared_with(self, remote: Remote, items: Sequence[Item]) -> Outcomes:
        """Images go to `remote`. A video is decoded and encoded in sequence, so it stays here."""

        def is_sent(item: Item) -> bool:
            return item.kind == "image" and not item.problem and not self.journal.has(item.source)

        with closing(remote(self.job, [*filter(is_sent, items)])) as returned:
            for item in items:
                if item.kind == "image":
                    yield next(returned) if is_sent(item) else self._image(item)
                else:
                    yield from self._video(item)

    def _image(self, item: Item) -> Outcome:
        return self._recall(item) if self.journal.has(item.source) else self.job(item)

    def _recall(self, item: Item, frame: int | None = None) -> Outcome:
        return Outcome(self.journal.recall(item.source, frame), recalled=True)

    def _video(self, item: Item) -> Iterator[Outcome]:
        if frames := self.journal.finished_frames(item.source):
            yield from map(partial(self._recall, item), range(frames))
            return
        try:
            yield from self._play(item, Video(item.source))
        except StorageError:
            raise
        except DarknetError as error:
            yield failure(without_password(item.source), str(error))

    def _play(self, item: Item, video: Video) -> Iterator[Outcome]:
        with ExitStack() as stack:
            if video.is_live:  # a queue would only hold stale frames
                outcomes = (self.job.frame(item, frame) for frame in stack.enter_context(closing(video.frames())))
            else:
                outcomes = ordered_map(partial(self._frame, item), video.frames(), self.workers)
            stack.callback(outcomes.close)
            if "images" in self.job.outputs.kinds:
                source = Path(item.source) if item.kind == "video" else None
                recording = Recording(self.job.outputs.folder / item.relative, video.rate, source)
                outcomes = stack.enter_context(closing(_recorded(outcomes, recording, video.is_live)))
            frames = 0
            for outcome in outcomes:
                frames += 1
                yield outcome
        if item.kind == "video":
            self.journal.finish_video(item.source, frames)

    def _frame(self, item: Item, frame: Frame) -> Outcome:
        place = without_password(item.source), frame.number
        return self.job.frame(item, frame, self.journal.recall(*place) if self.journal.has(*place) else None)


def _recorded(outcomes: Outcomes, recording: Recording, is_live: bool) -> Outcomes:
    """Pass frames on, adding each to the recording. An interrupted file can be done again; a live source cannot."""
    keep = is_live
    with closing(recording):
        try:
            for outcome in outcomes:
                assert outcome.picture is not None
                recording.add(outcome.picture, outcome.record["frame"])
                yield outcome
            keep = True
        except DarknetError as error:
            keep |= not isinstance(error, StorageError)  # what there is of a damaged video
            raise
        finally:
            if keep and (path := recording.finish()):
                _log.info("Saved %s", path)
