"""Videos, cameras and streams through a job, with the recordings of them."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from pydarknet.data.sources import Item
from pydarknet.errors import DarknetError
from pydarknet.media.frames import Frame, VideoError
from pydarknet.media.live import LiveSource, open_source
from pydarknet.media.recording import Recording
from pydarknet.media.segments import LiveRecording
from pydarknet.media.video import Video
from pydarknet.pipeline.detecting import Result
from pydarknet.pipeline.job import DetectJob
from pydarknet.pipeline.journal import Journal
from pydarknet.pipeline.parallel import interleaved
from pydarknet.pipeline.records import Outcomes, failure
from pydarknet.pipeline.stages import OrderedStep, process
from pydarknet.support.writing import StorageError

_RESTART_SECONDS = 1


class Player:
    def __init__(self, job: DetectJob, workers: int, journal: Journal, steps: Sequence[OrderedStep]) -> None:
        self._job = job
        self._workers = workers
        self._journal = journal
        self._process = partial(process, steps=steps, render=job.render)
        self._cores = threading.Semaphore(workers)
        self._records = "images" in job.render.outputs.kinds

    def outcomes(self, items: Iterable[Item], are_streams: bool) -> Outcomes:
        """Files go one after another. Live sources never end, so they all run at once."""
        if are_streams:
            yield from interleaved(self._started_in_turn(items))
        else:
            for item in items:
                yield from self._play(item, threading.Event())

    def _started_in_turn(self, items: Iterable[Item]) -> Iterator[Outcomes]:
        for item in items:
            next_may_start = threading.Event()
            yield self._play(item, next_may_start)
            if item.source.startswith("http"):  # it may turn out to be a file
                next_may_start.wait()

    def _play(self, item: Item, next_may_start: threading.Event) -> Outcomes:
        options = self._job.video
        try:
            if frames := self._journal.finished_frames(item.source, options.every):
                yield from self._process(frames, partial(self._recall, item), workers=0)
                return
            source = open_source(item.address, item.source, options.reconnect)
            if isinstance(source, LiveSource):
                next_may_start.set()
                yield from self._live(item, source)
            else:
                yield from self._file(item if item.kind == "video" else _dated(item), source)
        except StorageError:
            raise
        except DarknetError as error:
            yield failure(item.source, str(error))
        finally:
            next_may_start.set()

    def _file(self, item: Item, video: Video) -> Outcomes:
        every = self._job.video.every
        outcomes = self._process(video.frames(every), partial(self._detect_or_recall, item), workers=self._workers)
        if self._records:
            outcomes = _recorded(outcomes, Recording(self._job.render.outputs.folder / item.relative, video, every))
        yield from outcomes
        if item.kind == "video":
            self._journal.finish_video(item.source, video.decoded)

    def _live(self, item: Item, source: LiveSource) -> Outcomes:
        options = self._job.video
        last = self._journal.last_live_record(item.source)
        start = (last["frame"] + 1, last["time"] + _RESTART_SECONDS) if last else (0, 0)
        recording = LiveRecording(self._job.render.outputs.folder / item.relative, options.segment_seconds)
        with closing(source.frames(options.every, *start)) as frames, closing(recording):
            # With no workers, nothing is read ahead: a queue would only hold stale frames.
            for outcome in self._process(frames, partial(self._detect_live, _dated(item)), workers=0):
                if self._records and outcome.picture is not None:
                    recording.add(outcome.picture, outcome.seconds)
                yield outcome

    def _detect_live(self, item: Item, frame: Frame) -> Result:
        with self._cores:
            return self._job.detect.frame(item, frame)

    def _detect_or_recall(self, item: Item, frame: Frame) -> Result:
        if self._journal.has(item.source, frame.number):
            return self._job.detect.recall(item, self._journal.recall(item.source, frame.number), frame)
        return self._job.detect.frame(item, frame)

    def _recall(self, item: Item, frame: int) -> Result:
        return self._job.detect.recall(item, self._journal.recall(item.source, frame))


def _dated(stream: Item) -> Item:
    """What a stream gave cannot be had again, so each run's files get a name of their own."""
    return stream._replace(relative=Path(f"{stream.relative}-{time.strftime('%Y%m%d-%H%M%S')}.mp4"))


def _recorded(outcomes: Outcomes, recording: Recording) -> Outcomes:
    """Pass frames on, adding each to the recording. If interrupted it is thrown away, for it can be made again."""
    with closing(recording), closing(outcomes):
        try:
            for outcome in outcomes:
                assert outcome.picture is not None
                recording.add(outcome.picture, outcome.seconds)
                yield outcome
        except VideoError:
            recording.finish()  # what there is of a damaged video
            raise
        recording.finish()
