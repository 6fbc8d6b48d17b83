"""The values of `track --format`."""

from pydarknet.detections import Detection
from pydarknet.errors import DarknetError
from pydarknet.pipeline.formats import FORMATS, CsvFormat, Format
from pydarknet.pipeline.records import rounded_boxes
from pydarknet.pipeline.result import Result


class _TrackCsvFormat(CsvFormat):
    columns = (*CsvFormat.columns, "track_id")


class _MotFormat(Format):
    """The text format of the MOTChallenge benchmark."""

    _sequence: str | None = None

    def text(self, result: Result) -> str:
        found = result.detections
        if found is None:
            return ""
        sequence = result.item.sequence
        self._sequence = self._sequence or sequence
        if sequence != self._sequence:
            advice = "Track each video in a separate command, or use --format csv."
            raise DarknetError(f"{sequence}: The MOT format holds only one video. {advice}")
        assert found.frame is not None and found.track_id is not None
        boxes = zip(found.track_id.tolist(), rounded_boxes(found), strict=True)
        return "".join(_mot_line(found.frame + 1, track_id, box) for track_id, box in boxes)


def _mot_line(frame: int, track_id: int, box: Detection) -> str:
    bbox = f"{box.x1:.2f},{box.y1:.2f},{box.x2 - box.x1:.2f},{box.y2 - box.y1:.2f}"
    return f"{frame},{track_id},{bbox},{box.confidence:.4f},-1,-1,-1\n"


TRACK_FORMATS: dict[str, type[Format]] = FORMATS | {"csv": _TrackCsvFormat, "mot": _MotFormat}
