"""Draws trails, lines, zones and running totals on a frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pydarknet.media.drawing import class_colour, paste_text
from pydarknet.media.opencv import cv2
from pydarknet.media.text_rendering import drawable, render
from pydarknet.support.arrays import Image
from pydarknet.track.geometry import Line, Places, Point
from pydarknet.track.totals import CountsByClass, TotalsReport

_LINE_COLOUR = (0, 220, 255)
_ZONE_COLOUR = (255, 220, 90)
_PANEL_COLOUR = (32, 32, 32)
_LEAST_TEXT_HEIGHT = 15
_CLASSES_LISTED = 4


@dataclass(frozen=True)
class Overlay:
    places: Places
    trails: dict[int, list[Point]]
    totals: TotalsReport

    def draw(self, canvas: Image) -> None:
        text_height = max(round((canvas.shape[0] * canvas.shape[1]) ** 0.5 / 32), _LEAST_TEXT_HEIGHT)
        thickness = round(text_height / 10)
        for zone in self.places.zones:
            _draw_path(canvas, [*zone.corners, zone.corners[0]], _ZONE_COLOUR, thickness)
        for line in self.places.lines:
            _draw_line(canvas, line, thickness, arrow=2 * text_height)
        for number, trail in self.trails.items():
            _draw_path(canvas, trail, class_colour(number), thickness)
        for row, (text, colour) in enumerate(self._captions()):
            paste_text(canvas, render(text, text_height), 0, row * text_height, colour)

    def _captions(self) -> Iterator[tuple[str, tuple[int, int, int]]]:
        commonest = sorted(self.totals["tracks"].items(), key=lambda pair: -pair[1])[:_CLASSES_LISTED]
        tracks = ", ".join(f"{drawable(name, 'object')} {count}" for name, count in commonest)
        yield f"tracks: {tracks or 0}", _PANEL_COLOUR
        for name, classes in self.totals["lines"].items():
            yield f"{drawable(name, 'line')}: {_sum(classes, 'in')} in, {_sum(classes, 'out')} out", _LINE_COLOUR
        for name, classes in self.totals["zones"].items():
            counts = f"{_sum(classes, 'inside')} inside, {_sum(classes, 'entered')} entered"
            yield f"{drawable(name, 'zone')}: {counts}", _ZONE_COLOUR


def _sum(classes: CountsByClass, key: str) -> float:
    return sum(counts[key] for counts in classes.values())


def _draw_path(canvas: Image, points: Sequence[Point], colour: tuple[int, int, int], thickness: int) -> None:
    cv2.polylines(canvas, [np.rint(points).astype(np.int32)], False, colour, thickness, cv2.LINE_AA)


def _draw_line(canvas: Image, line: Line, thickness: int, arrow: int) -> None:
    """Draw a line, with an arrow at its middle that shows the "in" direction."""
    _draw_path(canvas, [line.start, line.end], _LINE_COLOUR, thickness)
    middle = np.mean([line.start, line.end], axis=0)
    tail, head = np.rint([middle, middle + np.multiply(line.inward, arrow)]).astype(int).tolist()
    cv2.arrowedLine(canvas, tail, head, _LINE_COLOUR, thickness, cv2.LINE_AA, tipLength=0.35)
