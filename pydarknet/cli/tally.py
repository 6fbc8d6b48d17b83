"""The totals of a run."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydarknet.cli.tables import table
from pydarknet.pipeline.records import Outcome
from pydarknet.support.text import printable


@dataclass
class Tally:
    pictures: Counter[str] = field(default_factory=Counter)
    objects: Counter[str] = field(default_factory=Counter)
    files: Counter[str] = field(default_factory=Counter)
    recalled: int = 0
    last_file: str = ""

    def add(self, outcome: Outcome) -> None:
        if "error" not in outcome.record:
            self.pictures["frame" if "frame" in outcome.record else "image"] += 1
        self.pictures["failure"] += bool(outcome.problem)
        self.recalled += outcome.recalled
        self.objects.update(box["name"] for box in outcome.record.get("detections", ()))
        for kind, path in outcome.saved:
            self.files[kind] += 1
            self.last_file = path

    def boxes(self) -> Iterator[str]:
        if self.pictures.total() > 1 and self.objects:
            rows = [[printable(name), str(number)] for name, number in self.objects.most_common()]
            yield table(("class", ">boxes" if self.pictures["frame"] else ">objects"), rows)
            if self.pictures["frame"]:
                yield "An object has a box in every frame. To count objects, use `pydarknet track`."

    def summary(self, folder: Path | None, counts: Iterable[str]) -> Iterator[str]:
        if self.pictures.total() > 1:
            yield _amounts(self.pictures) + f" ({self.recalled} from the earlier run)" * bool(self.recalled)
        yield from counts
        if self.files.total() == 1:
            yield f"Saved {printable(self.last_file)}"
        elif self.files:
            yield f"Saved {_amounts(self.files)} in {folder}"


def _amounts(counts: Counter[str]) -> str:
    kinds = sorted(+counts, key=lambda kind: kind == "failure")
    return ", ".join(f"{counts[kind]} {kind}{'s' * (counts[kind] != 1)}" for kind in kinds)
