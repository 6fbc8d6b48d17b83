"""Builds a scene by pasting cards and clutter onto a background, in perspective."""

import cv2
import numpy as np

from pydarknet.support.arrays import FloatArray, Image
from scripts.scenes.clutter import LOOK_ALIKES, add_thicket, background, fine_texture, look_alike, speckled_patches
from scripts.scenes.codes import CODES, Card
from scripts.scenes.paint import Random, log_uniform, random_int, sometimes
from scripts.scenes.photography import photograph

_SIZES = ((640, 480), (640, 480), (480, 640), (560, 560), (640, 360), (360, 640), (480, 360), (480, 480))
_MIN_CODE_SHARE = 0.025
_UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)


def scene(seed: int, index: int, has_codes: bool = True, smallest: float = 1) -> tuple[Image, list[list[float]]]:
    """Return an image and its YOLO label rows. `smallest` multiplies the minimum size of a code."""
    random = np.random.default_rng([seed, 0, index])
    while True:  # Try again if a code is too small, which happens at the far end of a tilted sheet.
        image, labels = _compose(random, seed, has_codes, smallest)
        size = np.array(image.shape[1::-1])
        if all(max(size * row[3:]) >= _MIN_CODE_SHARE * size.max() for row in labels):
            return image, labels


def _compose(random: Random, seed: int, has_codes: bool, smallest: float) -> tuple[Image, list[list[float]]]:
    width, height = _SIZES[random_int(random, 0, len(_SIZES) - 1)]
    canvas = background(random, seed, width, height)
    taken = np.zeros((height, width), bool)
    labels = []
    # Real photographs are full of things that are not codes, so most scenes get many. Large ones are pasted first.
    is_crowded = random.random() < 0.7
    count = random_int(random, 0, 26 if is_crowded else 4)
    shares = [log_uniform(random, 0.06, 0.3 if index > 2 else 0.8) for index in range(count)]
    for share in sorted(shares, reverse=True):
        image = look_alike(seed, random_int(random, 0, LOOK_ALIKES - 1))
        _paste(random, canvas, image, _pose(random, canvas, (0, 0, *image.shape[1::-1]), share))
    for _ in range(sometimes(random, random_int(random, 1, 3), 0.2)):
        image = speckled_patches(random)
        share = min(image.shape[1] / width * log_uniform(random, 0.4, 1.6), 1)
        _paste(random, canvas, image, _pose(random, canvas, (0, 0, *image.shape[1::-1]), share))
    if not has_codes:
        for _ in range(random_int(random, 0, 4)):
            image = fine_texture(random, seed)
            share = log_uniform(random, 0.05, 1)
            _paste(random, canvas, image, _pose(random, canvas, (0, 0, *image.shape[1::-1]), share))
        for _ in range(random_int(random, 0, 4)):
            add_thicket(random, canvas)
        return photograph(random, canvas), []
    if random.random() < 0.2:
        return _close_up(random, canvas, CODES[random_int(random, 0, len(CODES) - 1)](random))
    for _ in range(sometimes(random, random_int(random, 1, 5), 0.8)):
        card = CODES[random_int(random, 0, len(CODES) - 1)](random)
        card = card._replace(smallest=smallest * card.smallest)
        labels += [[card.label, *box] for box in place(random, canvas, card, taken)]
    return photograph(random, canvas), labels


def _close_up(random: Random, canvas: Image, card: Card) -> tuple[Image, list[list[float]]]:
    """Fill the image with one card's codes, either as in a photograph or flat and clean as in a screenshot."""
    is_flat = random.random() < 0.3
    pose = np.eye(3) if is_flat else _pose(random, canvas, card.boxes[0], 0.3)
    extents = np.array([_extent(pose, box) for box in card.boxes])
    low = extents[:, :2].min(axis=0)
    span = extents[:, 2:].max(axis=0) - extents[:, :2].min(axis=0)
    if is_flat:
        width, height = np.maximum(480 * span / span.max(), 160 if random.random() < 0.7 else 360).astype(int)
        canvas = np.full((height, width, 3), card.image[0, 0], np.uint8)
    size = np.array(canvas.shape[1::-1])
    zoom = (size / span).min() * (1 - 0.5 * random.random() ** 1.3)
    shift = (size - zoom * span) * (0.5 if is_flat else random.random(2)) - zoom * low
    pose = np.array([[zoom, 0, shift[0]], [0, zoom, shift[1]], [0, 0, 1]]) @ pose
    _paste(random, canvas, card.image, pose, worn=not is_flat)
    labels = [[card.label, *_relative(_extent(pose, box), size)] for box in card.boxes]
    if not is_flat and random.random() < 0.4:  # The camera is too close to focus.
        code_width = zoom * span.max() / len(card.boxes) ** 0.5
        canvas = cv2.GaussianBlur(canvas, (0, 0), code_width * log_uniform(random, 0.003, 0.018))
    return canvas if is_flat else photograph(random, canvas), labels


def _relative(extent: FloatArray, size: FloatArray) -> list[float]:
    return [*(extent[:2] + extent[2:]) / 2 / size, *(extent[2:] - extent[:2]) / size]


def place(random: Random, canvas: Image, card: Card, taken: Image) -> list[list[float]]:
    """Paste a card so that its codes are fully visible and it covers no other code.

    Return the boxes of its codes, or an empty list if a few attempts find no such place.
    """
    size = np.array(canvas.shape[1::-1])
    for attempt in range(6):
        smallest = card.smallest
        largest = 0.85 / (1 + attempt) ** 0.7 / len(card.boxes) ** 0.6
        share = log_uniform(random, smallest, max(smallest, largest))
        pose = _pose(random, canvas, card.boxes[0], share)
        extents = [_extent(pose, box) for box in card.boxes]
        left, top, right, bottom = _extent(pose, (0, 0, *card.image.shape[1::-1])).clip(0).astype(int)
        if (
            all((box[:2] >= 0).all() and (box[2:] <= size).all() for box in extents)
            and not taken[top:bottom, left:right].any()
        ):
            _paste(random, canvas, card.image, pose)
            for left, top, right, bottom in np.array(extents, int):
                taken[top:bottom, left:right] = True
            return [_relative(box, size) for box in extents]
    return []


def _pose(random: Random, canvas: Image, box: tuple[int, ...], share: float) -> FloatArray:
    """Return a random homography that rotates and tilts `box`, and scales it to about `share` of the scene's size."""
    size = np.array(canvas.shape[1::-1])
    if random.random() < 0.35:
        turn = random.uniform(0, 360)
    else:
        turn = random.choice((0, 0, 0, 90, 180, 270)) + random.normal(0, log_uniform(random, 1, 10))
    tilt = random.uniform(0, 1) ** 2 * 1.05
    axis = random.uniform(0, 2 * np.pi)
    spin = cv2.Rodrigues(np.array([0, 0, np.radians(turn)]))[0]
    lean = cv2.Rodrigues(np.array([tilt * np.cos(axis), tilt * np.sin(axis), 0]))[0]
    rotation = lean @ spin
    distance = random.uniform(2.5, 7)
    centred = np.array([[1, 0, -box[0] - box[2] / 2], [0, 1, -box[1] - box[3] / 2], [0, 0, box[2]]]) / box[2]
    focal = share * size.max() * distance
    margin = np.minimum(share * size.max() / 2, size / 2)
    x, y = random.uniform(margin, size - margin)
    return (
        np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]])
        @ np.column_stack([rotation[:, :2], [0, 0, distance]])
        @ centred
    )


def _extent(pose: FloatArray, box: tuple[int, ...]) -> FloatArray:
    corners = cv2.perspectiveTransform((_UNIT_SQUARE * box[2:] + box[:2])[None], pose)[0]
    return np.concatenate([corners.min(axis=0), corners.max(axis=0)])


def _paste(random: Random, canvas: Image, image: Image, pose: FloatArray, worn: bool = True) -> None:
    extent = _extent(pose, (0, 0, *image.shape[1::-1]))
    shrink = max(image.shape) / max(extent[2:] - extent[:2])
    # Some images skip the blur on purpose, because Darknet's resize also causes aliasing in large photographs.
    if shrink > 1.3 and random.random() < 0.7:
        if shrink > 2.2:
            window = round(shrink / 2) * 2 + 1
            image = cv2.blur(image, (window, window))
        else:
            image = cv2.GaussianBlur(image, (3, 3), 0.35 * shrink)
    if worn:
        image = cv2.convertScaleAbs(image, alpha=random.uniform(0.7, 1.05), beta=random.uniform(0, 5.5) ** 2)
    left, top, right, bottom = np.ceil(extent).clip(0).astype(int)
    area = canvas[top:bottom, left:right]
    moved = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ pose
    if area.size:
        area[...] = cv2.warpPerspective(image, moved, area.shape[1::-1], area.copy(), borderMode=cv2.BORDER_TRANSPARENT)
