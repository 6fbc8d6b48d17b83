"""Damage to a printed code: bending, scribbles, glare and fading."""

import cv2
import numpy as np

from pydarknet.support.arrays import Image
from scripts.scenes.paint import Random, colour, log_uniform, random_int

Box = tuple[int, int, int, int]


def weathered(random: Random, image: Image, box: Box) -> Image:
    """Apply random damage. The code stays inside its box, so its label remains correct."""
    for effect, chance in ((_bent, 0.18), (_scribbled, 0.12), (_glaring, 0.14), (_faded, 0.2)):
        if random.random() < chance:
            image = effect(random, image, box)
    return image


def _bent(random: Random, image: Image, box: Box) -> Image:
    """Warp the code, as if it were printed on a bottle or a creased bag."""
    left, top, width, height = box
    y, x = np.indices(image.shape[:2], np.float32)
    across = (x - left) / width
    down = (y - top) / height
    x += width * random.uniform(-0.05, 0.05) * np.sin(2 * np.pi * across.clip(0, 1))
    crease_depth = width * random.uniform(-0.03, 0.03)
    x += crease_depth * np.sin(random.uniform(2, 8) * down * height / width + random.uniform(0, 6))
    y += height * random.uniform(-0.06, 0.06) * np.cos(2 * np.pi * across.clip(-0.1, 1.1))
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _scribbled(random: Random, image: Image, box: Box) -> Image:
    left, top, width, height = box
    for _ in range(random_int(random, 1, 3)):
        points = random.uniform(0, 1, 2) + np.cumsum(random.normal(0, 0.15, (random_int(random, 2, 4), 2)), axis=0)
        path = (points * (width, height) + (left, top)).astype(np.int32)
        thickness = max(round(min(width, height) * log_uniform(random, 0.01, 0.22)), 1)
        cv2.polylines(image, [path], False, colour(random, -60, 340), thickness, cv2.LINE_AA)
    return image


def _glaring(random: Random, image: Image, box: Box) -> Image:
    left, top, width, height = box
    x, y = random.uniform(0, 1, 2) * (width, height) + (left, top)
    across = np.exp(-(((np.arange(image.shape[1]) - x) / (width * log_uniform(random, 0.08, 0.7))) ** 2))
    down = np.exp(-(((np.arange(image.shape[0]) - y) / (height * log_uniform(random, 0.08, 0.7))) ** 2))
    shine = (np.outer(down, across) * random.uniform(0.5, 1.2)).clip(0, 1)[..., None].astype(np.float32)
    return (image + shine * (255 - image)).astype(np.uint8)


def _faded(random: Random, image: Image, _: Box) -> Image:
    share = random.uniform(0.25, 0.7)
    return cv2.addWeighted(image, 1 - share, np.full_like(image, colour(random, 20, 270)), share, 0)
