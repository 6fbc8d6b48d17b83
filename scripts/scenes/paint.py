"""Small random things to paint with."""

import string
from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image as Canvas
from PIL import ImageDraw, ImageFont

from pydarknet.support.arrays import Image

Random = np.random.Generator
Colour = tuple[int, ...]

_FACES = "DejaVuSans DejaVuSans-Bold DejaVuSansMono-Bold DejaVuSerif-Bold STIXGeneral STIXGeneralBol cmss10".split()


def whole(random: Random, low: float, high: float) -> int:
    """From low to high, inclusive."""
    return int(random.integers(int(low), int(high) + 1))


def spread(random: Random, low: float, high: float) -> float:
    """As likely in each octave."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def colour(random: Random, low: float = 0, high: float = 255) -> Colour:
    """Mostly muted, as the world is."""
    return tuple(
        np.clip(random.uniform(low, high) + random.normal(0, spread(random, 3, 60), 3), 0, 255).astype(int).tolist()
    )


def ink_and_paper(random: Random) -> tuple[Colour, Colour]:
    if random.random() < 0.7:
        return (whole(random, 0, 50),) * 3, (whole(random, 200, 255),) * 3
    return colour(random, 0, 55), colour(random, 195, 255)


def two_tone(mask: Image, ink: Colour, paper: Colour) -> Image:
    """`mask` is 255 for ink and 0 for paper."""
    return cv2.applyColorMap(mask, np.linspace(paper, ink, 256).astype(np.uint8)[:, None])


def characters(random: Random, count: int, alphabet: str = string.ascii_letters + string.digits) -> str:
    return "".join(alphabet[index] for index in random.integers(0, len(alphabet), count))


@cache
def _font(face: str, height: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{face}.ttf"), height)


def typeface(random: Random) -> str:
    return _FACES[whole(random, 0, len(_FACES) - 1)]


def lettering(text: str, height: int, face: str = _FACES[0]) -> Image:
    """A mask of one line of text."""
    font = _font(face, height)
    strip = Canvas.new("L", (round(font.getlength(text)) + 2, round(1.25 * height)))
    ImageDraw.Draw(strip).text((1, 0), text, fill=255, font=font)
    return np.asarray(strip)


def stamp(mask: Image, strip: Image, left: int, top: int) -> None:
    """Add the part of `strip` that fits."""
    area = mask[top : top + len(strip), left : left + strip.shape[1]]
    np.maximum(area, strip[: len(area), : area.shape[1]], out=area)


def clouds(random: Random, side: int, channels: int = 3, finest: int = 64) -> Image:
    """Noise with detail at every scale."""
    total = random.normal(size=(2, 2, channels)).astype(np.float32)
    cells = 2
    roughness = random.uniform(0.45, 0.9)
    while cells < finest:
        cells *= 2
        detail = random.normal(size=(cells, cells, 1)).astype(np.float32) * roughness ** np.log2(cells / 2)
        total = cv2.resize(total, (cells, cells), interpolation=cv2.INTER_CUBIC).reshape(cells, cells, -1) + detail
    return cv2.resize(np.clip(128 + 50 * total, 0, 255).astype(np.uint8), (side, side), interpolation=cv2.INTER_CUBIC)
