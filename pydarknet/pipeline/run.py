"""A whole run: every item through the job, in order, with each record entered in the journal as it comes."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeAlias

from pydarknet.data.sources import Item
from pydarknet.pipeline.detecting import Result
from pydarknet.pipeline.job import DetectJob
from pydarknet.pipeline.journal import Journal
from pydarknet.pipeline.records import Outcomes
from pydarknet.pipeline.stages import OrderedStep, process

Remote: TypeAlias = Callable[[DetectJob, Sequence[Item]], Outcomes]
"""Runs a job on images somewhere else, and keeps their order."""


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
        for kind, group in groupby(items, lambda item: item.kind):
            if kind == "image":
                yield from process(group, self._detect_image, self.steps, self.job.render, self.workers)
            else:
                yield from self._play(group, kind)

    def _shared_with(self, remote: Remote, items: Sequence[Item]) -> Outcomes:
        """Images go to `remote`. A video is decoded and encoded in sequence, so it stays here."""

        def is_sent(item: Item) -> bool:
            return item.kind == "image" and not item.problem and not self.journal.has(item.source)

        with closing(remote(self.job, [*filter(is_sent, items)])) as returned:
            for kind, group in groupby(items, lambda item: item.kind):
                if kind == "image":
                    for item in group:
                        yield next(returned) if is_sent(item) else self.job.render(self._detect_image(item))
                else:
                    yield from self._play(group, kind)

    def _detect_image(self, item: Item) -> Result:
        number = item.position[0] if item.position else None
        if self.journal.has(item.source, number):
            return self.job.detect.recall(item, self.journal.recall(item.source, number))
        return self.job.detect.image(item)

    def _play(self, items: Iterable[Item], kind: str) -> Outcomes:
        from pydarknet.pipeline.playing import Player  # FFmpeg is slow to load

        return Player(self.job, self.workers, self.journal, self.steps).outcomes(items, kind == "stream")
