"""A whole run: every item through the job, in order, with each record entered in the journal as it comes."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TypeAlias, TypeVar

from pydarknet.data.sources import Item
from pydarknet.errors import DarknetError
from pydarknet.media.addresses import without_password
from pydarknet.media.recording import Recording
from pydarknet.media.video import Frame, Video
from pydarknet.pipeline.detecting import Result
from pydarknet.pipeline.job import DetectJob
from pydarknet.pipeline.journal import Journal
from pydarknet.pipeline.records import Outcome, Outcomes, failure
from pydarknet.pipeline.stages import OrderedStep, process
from pydarknet.support.writing import StorageError

Remote: TypeAlias = Callable[[DetectJob, Sequence[Item]], Outcomes]
"""Runs a job on images somewhere else, and keeps their order."""

_Input = TypeVar("_Input")
_log = logging.getLogger("pydarknet")


@dataclass(frozen=True)
class Run:
    job: DetectJob
    workers: int
    journal: Journal = field(default_factory=Journal)
    steps: Sequence[OrderedStep] = ()
    remote: Remote | None = None
    """Where images go, unless there are `steps`, which must see every result here."""

    def outcomes(self, items: Iterable[Item]) -> Outcomes:
        """One for each image, frame and failure, including those that an earlier run finished."""
        self.job.render.outputs.save_names(self.job.detect.detector.names)
        items = map(self.journal.placed, items)
        source = self._shared_with(self.remote, [*items]) if self.remote and not self.steps else self._local(items)
        with closing(source):
            for outcome in source:
                if not outcome.recalled:
                    self.journal.add(outcome.entry)
                yield outcome

    def _local(self, items: Iterable[Item]) -> Outcomes:
        self.job.detect.prepare()
        for are_images, group in groupby(items, lambda item: item.kind == "image"):
            if are_images:
                yield from self._process(group, self._detect_image, self.workers)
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
                    yield next(returned) if is_sent(item) else self.job.render(self._detect_image(item))
                else:
                    yield from self._video(item)

    def _process(self, inputs: Iterable[_Input], detect: Callable[[_Input], Result], workers: int) -> Outcomes:
        return process(inputs, detect, self.steps, self.job.render, workers)

    def _detect_image(self, item: Item) -> Result:
        return self._recall(item) if self.journal.has(item.source) else self.job.detect.image(item)

    def _detect_frame(self, item: Item, frame: Frame) -> Result:
        source = without_password(item.source)
        if self.journal.has(source, frame.number):
            return self.job.detect.recall(item, self.journal.recall(source, frame.number), frame)
        return self.job.detect.frame(item, frame)

    def _recall(self, item: Item, frame: int | None = None) -> Result:
        return self.job.detect.recall(item, self.journal.recall(item.source, frame))

    def _video(self, item: Item) -> Iterator[Outcome]:
        if frames := self.journal.finished_frames(item.source):
            yield from self._process(frames, partial(self._recall, item), workers=0)
            return
        try:
            yield from self._play(item, Video(item.source))
        except StorageError:
            raise
        except DarknetError as error:
            yield failure(without_password(item.source), str(error))

    def _play(self, item: Item, video: Video) -> Iterator[Outcome]:
        outputs = self.job.render.outputs
        detect = partial(self._detect_frame, item)
        with ExitStack() as stack:
            if video.is_live:  # a queue would only hold stale frames
                outcomes = self._process(stack.enter_context(closing(video.frames())), detect, workers=0)
            else:
                outcomes = self._process(video.frames(), detect, self.workers)
            stack.callback(outcomes.close)
            if "images" in outputs.kinds:
                source = Path(item.source) if item.kind == "video" else None
                recording = Recording(outputs.folder / item.relative, video.rate, source)
                outcomes = stack.enter_context(closing(_recorded(outcomes, recording, video.is_live)))
            frames = 0
            for outcome in outcomes:
                frames += 1
                yield outcome
        if item.kind == "video":
            self.journal.finish_video(item.source, frames)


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
