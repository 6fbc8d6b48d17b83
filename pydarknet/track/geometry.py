"""Lines and zones, in pixels of the frame."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from pydarknet.media.opencv import cv2

Point: TypeAlias = tuple[float, float]


@dataclass(frozen=True)
class Line:
    name: str
    start: Point
    end: Point

    @property
    def inward(self) -> Point:
        """The unit vector for "in": to the right for a line drawn downwards, and up for one drawn to the right."""
        length = math.dist(self.start, self.end)
        return (self.end[1] - self.start[1]) / length, (self.start[0] - self.end[0]) / length

    def offset(self, point: Point) -> float:
        """Return a point's distance from the line, which is negative on the "out" side."""
        x, y = self.inward
        return (point[0] - self.start[0]) * x + (point[1] - self.start[1]) * y

    def is_met_by(self, before: Point, after: Point) -> bool:
        """Return whether a move from one side to the other passes between the line's ends."""
        step = Line("", before, after)
        return step.offset(self.start) * step.offset(self.end) <= 0


@dataclass(frozen=True)
class Zone:
    name: str
    corners: tuple[Point, ...]

    def depth(self, point: Point) -> float:
        """Return a point's distance from the zone's edge, which is negative outside the zone."""
        return cv2.pointPolygonTest(np.array(self.corners, np.float32), point, measureDist=True)


@dataclass(frozen=True)
class Places:
    lines: tuple[Line, ...] = ()
    zones: tuple[Zone, ...] = ()

    def outside(self, width: int, height: int) -> list[str]:
        """Return the names of the lines and zones that lie completely outside a frame of this size."""
        outlines: list[tuple[str, tuple[Point, ...]]] = [(line.name, (line.start, line.end)) for line in self.lines]
        outlines += [(zone.name, zone.corners) for zone in self.zones]
        return [
            name
            for name, points in outlines
            if (np.min(points, axis=0) >= (width, height)).any() or (np.max(points, axis=0) < 0).any()
        ]
