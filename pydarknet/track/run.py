"""A whole `track` run: a detection run with the tracking step, and the files of counts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pydarknet.data.sources import Item, Sources
from pydarknet.pipeline.inference import DetectorLike
from pydarknet.pipeline.options import RunOptions
from pydarknet.pipeline.records import Record
from pydarknet.pipeline.result import Results
from pydarknet.pipeline.run import open_run
from pydarknet.track.count_files import CountLog
from pydarknet.track.step import TrackingStep, TrackOptions
from pydarknet.track.tracker import Tracker


@contextmanager
def open_tracking(
    detector: DetectorLike, sources: Sources, options: RunOptions, tracking: TrackOptions
) -> Iterator[tuple[Results, CountLog]]:
    """Give the tracked results, and the counts, which grow as the results are read."""
    Tracker()  # if its library is missing, fail before any file is replaced
    every = options.video.every
    counts = CountLog(tracking.places, options.output.folder if options.output.save else None)
    step = TrackingStep(tracking, every, counts.totals_of)
    with open_run(detector, sources, options, _settings(tracking)) as run, counts.opened(run.journal.results()):
        results = run.results(_number_images(sources, tracking.frame_rate, every), [step])
        yield counts.add_each(results), counts


def _settings(options: TrackOptions) -> Record:
    return {
        "command": "track",
        "line": {line.name: [[*line.start], [*line.end]] for line in options.places.lines},
        "zone": {zone.name: [[*corner] for corner in zone.corners] for zone in options.places.zones},
        "start-conf": options.start_conf,
        "lost-seconds": options.lost_seconds,
        "frame-rate": options.frame_rate,
    }


def _number_images(items: Iterable[Item], rate: float, every: int) -> Iterator[Item]:
    """Treat the images of each folder as frames: give each a number and a time, and keep one in `every`."""
    seen: Counter[str] = Counter()
    for item in items:
        if item.kind != "image" or item.problem:
            yield item
            continue
        number = seen[item.sequence]
        seen[item.sequence] += 1
        if number % every == 0:
            yield item._replace(position=(number, number / rate))
