"""`detector demo`: a video's boxes as Darknet prints them."""

import logging
from contextlib import closing
from pathlib import Path

from pydarknet.compat.binary.outputs import POSITION
from pydarknet.data.sources import Sources
from pydarknet.detector import Detector
from pydarknet.media.window import why_no_window
from pydarknet.pipeline.cores import spread_out
from pydarknet.pipeline.detecting import DetectOptions, DetectStage
from pydarknet.pipeline.job import DetectJob
from pydarknet.pipeline.outputs import Outputs
from pydarknet.pipeline.records import Outcomes, Record
from pydarknet.pipeline.rendering import RenderStage
from pydarknet.pipeline.run import Run
from pydarknet.pipeline.showing import shown

_log = logging.getLogger("pydarknet")


def demo_outcomes(detector: Detector, source: str, threshold: float, show: bool, recording: Path | None) -> Outcomes:
    if show and (reason := why_no_window()):
        _log.warning("warning: no window can be opened: %s.", reason)
        show = False
    sources = Sources([source])
    finder, workers = (detector, 1) if sources.most_at_once else spread_out(detector)
    outputs = Outputs(recording.parent, frozenset({"images"})) if recording else Outputs(Path(), frozenset())
    job = DetectJob(DetectStage(finder, DetectOptions(conf=threshold)), RenderStage(outputs, show=show))
    items = (item._replace(relative=Path(recording.name)) if recording else item for item in sources)
    with closing(Run(job, workers).outcomes(items)) as outcomes:
        yield from shown(outcomes) if show else outcomes


def frame_text(record: Record, with_positions: bool) -> str:
    lines = ["", "Objects:", ""]
    for box in record["detections"]:
        place = (box["x1"], box["y1"], box["x2"] - box["x1"], box["y2"] - box["y1"])
        where = POSITION.format(*place)
        lines.append(f"{box['name']}: {100 * box['confidence']:.0f}% {where * with_positions}")
    return "\n".join(lines) + "\n"
