"""Line charts. Importing this loads matplotlib, which is slow."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from pydarknet.media.image_writer import save_image
from pydarknet.media.opencv import cv2
from pydarknet.media.text_rendering import font_for
from pydarknet.support.arrays import FloatArray, Image

_INCHES = (9, 5.4)
_DOTS_PER_INCH = 100


class Series(NamedTuple):
    label: str
    """It must have been passed through `drawable`."""
    x: FloatArray
    y: FloatArray
    opacity: float = 1


def line_chart(
    series: Sequence[Series], x_title: str, y_title: str, limits: tuple[float, float], score: Series | None = None
) -> Figure:
    """Both axes run from 0 to their limit. A `score` gets an axis of its own, from 0 to 1."""
    figure = Figure(_INCHES, _DOTS_PER_INCH, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_title, ylabel=y_title, xlim=(0, limits[0]), ylim=(0, limits[1]))
    axes.grid(alpha=0.3)
    lines = [axes.plot(line.x, line.y, alpha=line.opacity)[0] for line in series]
    if score:
        right = axes.twinx()
        right.set(ylabel=score.label, ylim=(0, 1))
        lines += right.plot(score.x, score.y, "C2.-")
        series = [*series, score]
    # The labels are set afterwards, because matplotlib would drop one that starts with "_", and read "$" as maths.
    legend = figure.legend(lines, ["?"] * len(lines), loc="outside right upper", frameon=False)
    for text, line in zip(legend.get_texts(), series, strict=True):
        text.set(text=line.label, parse_math=False)
        if font := font_for(line.label):
            text.set_fontproperties(Path(font))
    return figure


def chart_image(figure: Figure) -> Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return cv2.cvtColor(np.asarray(canvas.buffer_rgba()), cv2.COLOR_RGBA2BGR)


def save_chart(figure: Figure, path: Path) -> Path:
    return save_image(chart_image(figure), path)
