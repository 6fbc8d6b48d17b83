"""Line charts. Importing this loads matplotlib, which takes a while."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from pydarknet.media.lettering import font_for
from pydarknet.media.opencv import cv2
from pydarknet.media.saving import save_image
from pydarknet.support.arrays import FloatArray

_INCHES = (9, 5.4)
_DOTS_PER_INCH = 100


class Series(NamedTuple):
    label: str
    """Text that is `drawable`."""
    x: FloatArray
    y: FloatArray
    opacity: float = 1


def line_chart(series: Sequence[Series], x_title: str, y_title: str, limits: tuple[float, float]) -> Figure:
    """Both axes run from 0 to their limit."""
    figure = Figure(_INCHES, _DOTS_PER_INCH, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_title, ylabel=y_title, xlim=(0, limits[0]), ylim=(0, limits[1]))
    axes.grid(alpha=0.3)
    lines = [axes.plot(line.x, line.y, alpha=line.opacity)[0] for line in series]
    # Labels go in afterwards: matplotlib would drop one that starts with "_", and read "$" as mathematics.
    legend = figure.legend(lines, ["?"] * len(lines), loc="outside right upper", frameon=False)
    for text, line in zip(legend.get_texts(), series, strict=True):
        text.set(text=line.label, parse_math=False)
        if font := font_for(line.label):
            text.set_fontproperties(Path(font))
    return figure


def save_chart(figure: Figure, path: Path) -> Path:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return save_image(cv2.cvtColor(np.asarray(canvas.buffer_rgba()), cv2.COLOR_RGBA2BGR), path)
