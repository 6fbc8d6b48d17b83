"""The codes that the model learns to find. Each is drawn on a flat card."""

import string
from typing import NamedTuple

import barcode
import cv2
import numpy as np
import segno

from pydarknet.support.arrays import Image
from scripts.scenes.paint import (
    Random,
    characters,
    colour,
    ink_and_paper,
    log_uniform,
    random_int,
    stamp,
    text_rendering,
    two_tone,
    typeface,
)
from scripts.scenes.wear import weathered

NAMES = ("qr_code", "barcode", "aruco")
_SMALLEST = (0.045, 0.15, 0.055)
_DICTIONARIES = [
    getattr(cv2.aruco, f"DICT_{name}")
    for name in "4X4_250 4X4_50 5X5_250 6X6_250 7X7_250 ARUCO_ORIGINAL APRILTAG_36h11".split()
]


class Card(NamedTuple):
    image: Image
    boxes: list[tuple[int, int, int, int]]
    """The left, top, width and height of each code on the card."""
    label: int
    smallest: float
    """The smallest width at which the code is still recognisable, as a fraction of the scene's long side."""


def qr_code(random: Random) -> Card:
    if random.random() < 0.08:
        return _sheet_of_qr_codes(random)
    length = log_uniform(random, 160, 1270) if random.random() < 0.1 else log_uniform(random, 4, 160)
    payload = characters(random, round(length))
    symbol = segno.make_qr(payload, error="LMQH"[random_int(random, 0, 3)], mask=random_int(random, 0, 7))
    modules = np.array(symbol.matrix, np.uint8) * 255
    pitch = random_int(random, 4, 7) if len(modules) < 80 else 3
    mask = modules.repeat(pitch, 0).repeat(pitch, 1)
    if random.random() < 0.15:  # Some decorative QR codes have rounded modules.
        mask = ((cv2.blur(mask, (pitch + 1, pitch + 1)) > 140) * 255).astype(np.uint8)
    card = _on_card(random, mask, 0, margin=pitch * random_int(random, 1, 6), inverted=random.random() < 0.05)
    if random.random() < 0.2:
        left, top, side, _ = card.boxes[0]
        centre = (left + side // 2, top + side // 2)
        radius = round(side * random.uniform(0.08, 0.16))
        cv2.circle(card.image, centre, radius, colour(random, 200), -1)
        cv2.circle(card.image, centre, radius * 3 // 4, colour(random), -1)
    return card._replace(smallest=max(card.smallest, len(modules) / 700))


def _sheet_of_qr_codes(random: Random) -> Card:
    """Draw a grid of QR codes, like a printed sheet of labels."""
    rows = random_int(random, 1, 6)
    columns = random_int(random, 2, 7)
    version = random_int(random, 1, 4)
    side = 3 * (17 + 4 * version)
    down = side + round(log_uniform(random, 8, 70))
    across = side + round(log_uniform(random, 8, 70))
    mask = np.zeros((rows * down + 24, columns * across + 24), np.uint8)
    boxes = [(24 + column * across, 24 + row * down, side, side) for row, column in np.ndindex(rows, columns)]
    for left, top, _, _ in boxes:
        symbol = segno.make_qr(characters(random, 6), version=version, mask=random_int(random, 0, 7))
        stamp(mask, (np.array(symbol.matrix, np.uint8) * 255).repeat(3, 0).repeat(3, 1), left, top)
    return Card(two_tone(mask, *ink_and_paper(random)), boxes, 0, _SMALLEST[0])


def bar_code(random: Random) -> Card:
    kind = ("ean13", "ean13", "upca", "ean8", "code128", "code128", "code39", "itf")[random_int(random, 0, 7)]
    length = {"ean13": 12, "upca": 11, "ean8": 7}.get(kind) or random_int(random, 5, 14)
    alphabet = string.digits + string.ascii_uppercase if kind.startswith("code") else string.digits
    text = characters(random, length, alphabet)
    pattern = barcode.get(kind, text).build()[0]
    module_width = max(round(300 / len(pattern)), 1)
    bars = np.array([0 if module == "0" else 255 for module in pattern], np.uint8).repeat(module_width)
    aspect = random.uniform(0.12, 0.4) if kind.startswith(("code", "itf")) else random.uniform(0.25, 0.8)
    height = round(len(bars) * aspect)
    mask = np.tile(bars, (height, 1))
    size = max(round(len(bars) / random.uniform(9, 14)), 6)
    caption = text_rendering(text, size, typeface(random)) if random.random() < 0.8 else None
    return _on_card(random, mask, 1, margin=random_int(random, 8, 36), caption=caption)


def aruco(random: Random) -> Card:
    dictionary = cv2.aruco.getPredefinedDictionary(_DICTIONARIES[random_int(random, 0, len(_DICTIONARIES) - 1)])
    side = (dictionary.markerSize + 2) * 12

    def marker() -> Image:
        return 255 - cv2.aruco.generateImageMarker(
            dictionary, random_int(random, 0, len(dictionary.bytesList) - 1), side
        )

    if random.random() < 0.85:
        return _on_card(random, marker(), 2, margin=random_int(random, 5, 30))
    # Draw a board of markers. On a ChArUco board, markers alternate with black squares.
    rows = random_int(random, 1, 5)
    columns = random_int(random, 2, 6)
    chequered = random.random() < 0.35
    gap = random_int(random, 10, 36) if chequered else round(log_uniform(random, 4, 24))
    cell = side + 2 * gap
    boxes = []
    mask = np.zeros((rows * cell, columns * cell), np.uint8)
    for row, column in np.ndindex(rows, columns):
        if chequered and (row + column) % 2:
            stamp(mask, np.full((cell, cell), 255, np.uint8), column * cell, row * cell)
        else:
            boxes.append((column * cell + gap, row * cell + gap, side, side))
            stamp(mask, marker(), *boxes[-1][:2])
    boxes = [(left + gap, top + gap, side, side) for left, top, _, _ in boxes]
    return Card(two_tone(np.pad(mask, gap), *ink_and_paper(random)), boxes, 2, 0.05)


def _on_card(
    random: Random, mask: Image, label: int, margin: int, caption: Image | None = None, inverted: bool = False
) -> Card:
    """Put a code on a card with a blank margin. Many cards also have extra paper with text on it."""
    height, width = mask.shape
    roomy = random.random() < 0.45
    extra_paper = [round(width * random.uniform(0, 0.8) ** 2) for _ in range(4)]
    borders = [margin + extra if roomy else margin for extra in extra_paper]
    left, top, right, bottom = borders
    if caption is not None:
        bottom += len(caption)
    sheet = np.zeros((top + height + bottom, left + width + right), np.uint8)
    if roomy:
        size = max(round(width / log_uniform(random, 5, 16)), 6)
        for line in range(0, len(sheet), round(1.4 * size))[:14]:
            if random.random() < 0.6:
                words = characters(random, random_int(random, 4, 22), string.ascii_letters + " " * 8)
                stamp(sheet, text_rendering(words, size, typeface(random)), random_int(random, 0, left), line)
        sheet[top - margin : top + height + margin, left - margin : left + width + margin] = 0
    stamp(sheet, mask, left, top)
    if caption is not None:
        stamp(sheet, caption, left + max(width - caption.shape[1], 0) // 2, top + height)
    ink, paper = ink_and_paper(random)
    if inverted:
        ink, paper = paper, ink
    box = (left, top, width, height)
    image = two_tone(sheet, ink, paper)
    return Card(image if label == 2 else weathered(random, image, box), [box], label, _SMALLEST[label])


CODES = (qr_code, qr_code, bar_code, aruco)
