"""Runs a job on videos, cameras and streams, and records the annotated frames."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydarknet.data.sources import Item
from pydarknet.media.frames import Frame, VideoError
from pydarknet.media.live import LiveSource, open_source
from pydarknet.media.live_recording import LiveRecording
from pydarknet.media.video import Video
from pydarknet.media.video_writer import Recording
from pydarknet.pipeline.job import DetectJob
from pydarknet.pipeline.journal import Journal
from pydarknet.pipeline.parallel import interleaved, run_stages
from pydarknet.pipeline.result import Failure, OrderedStep, Result, Results

_RESTART_SECONDS = 1
"""A resumed live source starts this long after its last record."""


class VideoRunner:
    def __init__(self, job: DetectJob, workers: int, journal: Journal, steps: Sequence[OrderedStep]) -> None:
        self._job = job
        self._workers = workers
        self._journal = journal
        self._run_stages = partial(run_stages, steps=steps, last=job.output)
        self._cores = threading.Semaphore(workers)
        self._folder = job.output.options.folder

    def results(self, items: Iterable[Item], are_streams: bool) -> Results:
        """Files run one after another. Live sources never end, so they all run at the same time."""
        if are_streams:
            yield from interleaved(self._start_streams(items))
        else:
            for item in items:
                yield from self._run_source(item, threading.Event())

    def _start_streams(self, items: Iterable[Item]) -> Iterator[Results]:
        for item in items:
            next_may_start = threading.Event()
            yield self._run_source(item, next_may_start)
            if item.source.startswith("http"):  # it may turn out to be a file
                next_may_start.wait()

    def _run_source(self, item: Item, next_may_start: threading.Event) -> Results:
        options = self._job.video
        try:
            if frames := self._journal.finished_frames(item.source, options.every):
                yield from self._run_stages(frames, partial(self._journal.read, item), workers=0)
                return
            source = open_source(item.address, item.source, options.reconnect)
            if isinstance(source, LiveSource):
                next_may_start.set()
                yield from self._run_live(item, source)
            else:
                yield from self._run_file(item if item.kind == "video" else _with_date(item), source)
        except Exception as error:
            yield Result(item, failure=Failure.in_source(error, item.source))
        finally:
            next_may_start.set()

    def _run_file(self, item: Item, video: Video) -> Results:
        every = self._job.video.every
        results = self._run_stages(video.frames(every), partial(self._detect_or_resume, item), workers=self._workers)
        if self._job.output.saves_annotated:
            results = _record(results, Recording(self._folder / item.relative, video, every))
        yield from results
        if item.kind == "video":
            self._journal.finish_video(item.source, video.decoded)

    def _run_live(self, item: Item, source: LiveSource) -> Results:
        options = self._job.video
        frames = source.frames(options.every, *self._live_start(item))
        recording = LiveRecording(self._folder / item.relative, options.segment_seconds)
        with closing(frames), closing(recording):
            # With no workers, nothing is read ahead. A queue would only hold stale frames.
            for result in self._run_stages(frames, partial(self._detect_live, _with_date(item)), workers=0):
                if self._job.output.saves_annotated and result.annotated is not None:
                    recording.add(result.annotated, result.seconds)
                yield result

    def _live_start(self, item: Item) -> tuple[int, float]:
        """Return the number and the time of a live source's first frame."""
        last = self._journal.last_live_result(item)
        if last is None:
            return 0, 0
        assert last.found.frame is not None and last.found.time is not None
        return last.found.frame + 1, last.found.time + _RESTART_SECONDS

    def _detect_live(self, item: Item, frame: Frame) -> Result:
        with self._cores:
            return self._job.detect.frame(item, frame)

    def _detect_or_resume(self, item: Item, frame: Frame) -> Result:
        if not self._journal.has(item.source, frame.number):
            return self._job.detect.frame(item, frame)
        stored = self._journal.read(item, frame.number)
        return replace(
            stored, image=frame.pixels.bgr(), seconds=frame.seconds, frame_rate=frame.rate
        )  # it is drawn again


def _with_date(stream: Item) -> Item:
    """A stream's frames cannot be read a second time, so each run saves them under a new name."""
    return stream._replace(relative=Path(f"{stream.relative}-{time.strftime('%Y%m%d-%H%M%S')}.mp4"))


def _record(results: Results, recording: Recording) -> Results:
    """Add each frame to the recording. An interrupted recording is deleted, because it can be made again."""
    with closing(recording), closing(results):
        try:
            for result in results:
                assert result.annotated is not None
                recording.add(result.annotated, result.seconds)
                yield result
        except VideoError:
            recording.finish()  # keep the readable part of a damaged video
            raise
        recording.finish()
