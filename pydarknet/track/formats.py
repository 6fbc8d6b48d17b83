"""Tracked records as text."""

from pydarknet.errors import DarknetError
from pydarknet.pipeline.formats import FORMATS, Csv, Format
from pydarknet.pipeline.records import Record
from pydarknet.track.sequences import sequence_of


class _TrackCsv(Csv):
    columns = (*Csv.columns, "track_id")


class _Mot(Format):
    """The MOTChallenge's lines."""

    _sequence = None

    def text(self, record: Record) -> str:
        if "error" in record:
            return ""
        sequence = sequence_of(record["source"])
        self._sequence = self._sequence or sequence
        if sequence != self._sequence:
            raise DarknetError(f"{sequence}: MOT lines hold one video only. Run each by itself, or use --format csv.")
        return "".join(_mot_line(record["frame"] + 1, box) for box in record["detections"])


def _mot_line(frame: int, box: Record) -> str:
    place = f"{box['x1']:.2f},{box['y1']:.2f},{box['x2'] - box['x1']:.2f},{box['y2'] - box['y1']:.2f}"
    return f"{frame},{box['track_id']},{place},{box['confidence']:.4f},-1,-1,-1\n"


TRACK_FORMATS: dict[str, type[Format]] = FORMATS | {"csv": _TrackCsv, "mot": _Mot}
