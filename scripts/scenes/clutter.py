"""Backgrounds, and look-alikes: patterns that resemble codes but are not codes."""

import string
from functools import cache, lru_cache

import cv2
import numpy as np
import skimage.data

from pydarknet.support.arrays import Image
from scripts.scenes.paint import (
    Random,
    characters,
    clouds,
    colour,
    ink_and_paper,
    log_uniform,
    random_int,
    sometimes,
    stamp,
    text_rendering,
    two_tone,
    typeface,
)

# scikit-image ships these, and documents each as public domain, CC0 or free of known copyright restrictions.
_PHOTOGRAPHS = "astronaut astronaut brick camera camera chelsea coffee coffee coins grass gravel rocket text".split()
LOOK_ALIKES = 6000
_TEXTURES = 120
_SIDE = 512
_ALPHABETS = (string.ascii_lowercase + " " * 6, *[string.ascii_uppercase + "  ,"] * 2, string.digits, "Il1HM#=+")


@cache
def _photograph(name: str) -> Image:
    image = getattr(skimage.data, name)()
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if image.ndim == 2 else cv2.COLOR_RGB2BGR)


@lru_cache(maxsize=_TEXTURES)
def _dead_leaves(seed: int, index: int) -> Image:
    """Draw overlapping shapes of all sizes. This "dead leaves" model has statistics similar to those of photographs."""
    random = np.random.default_rng([seed, 1, index])
    canvas = clouds(random, _SIDE)
    palette = [colour(random) for _ in range(random_int(random, 3, 30))]
    smallest = log_uniform(random, 1.5, 14)
    angle = random.uniform(-12, 12)
    radii = np.minimum(smallest / random.random(round(log_uniform(random, 60, 1500))) ** 0.7, 220)
    for radius in sorted(radii.tolist(), reverse=True):
        x = random_int(random, 0, _SIDE)
        y = random_int(random, 0, _SIDE)
        paint = palette[random_int(random, 0, len(palette) - 1)]
        size = (2 * radius * log_uniform(random, 0.1, 2), 2 * radius * log_uniform(random, 0.3, 2))
        if index % 3 == 0:
            cv2.ellipse(canvas, ((x, y), size, random.uniform(0, 180)), paint, -1, cv2.LINE_AA)
        else:  # In man-made scenes, most objects have the same orientation.
            corners = cv2.boxPoints(((x, y), size, angle if index % 3 == 1 else random.uniform(0, 180)))
            cv2.fillConvexPoly(canvas, corners.astype(np.int32), paint, cv2.LINE_AA)
    share = random.uniform(0, 0.35)
    return cv2.addWeighted(canvas, 1 - share, clouds(random, _SIDE, finest=256), share, 0)


def background(random: Random, seed: int, width: int, height: int) -> Image:
    kind = random.random()
    if kind < 0.06:
        return np.full((height, width, 3), colour(random, 60, 300), np.uint8)
    if kind < 0.1:
        source = clouds(random, 128)
    elif kind < 0.62:
        source = _photograph(_PHOTOGRAPHS[random_int(random, 0, len(_PHOTOGRAPHS) - 1)])
    else:
        source = _dead_leaves(seed, random_int(random, 0, _TEXTURES - 1))
    turn = random.uniform(0, 360) if random.random() < 0.4 else 90 * random_int(random, 0, 3) + random.normal(0, 4)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), turn, log_uniform(random, 0.3, 1.6))
    matrix[:, 2] = matrix[:, 2] + random.uniform(-150, 150, 2)
    view = cv2.warpAffine(source, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)
    tint = np.eye(3)[random.permutation(3) if random.random() < 0.4 else [0, 1, 2]] * random.uniform(0.7, 1.3, 3)
    return cv2.transform(view, tint * random.uniform(0.6, 1.4))


@lru_cache(maxsize=LOOK_ALIKES)
def look_alike(seed: int, index: int) -> Image:
    random = np.random.default_rng([seed, 2, index])
    height, width = random_int(random, 70, 150), random_int(random, 70, 150)
    painters = (
        _words,
        _words,
        _words,
        _stripes,
        _stripes,
        _waves,
        _grain,
        _grain,
        _chequers,
        _windows,
        _windows,
        _bricks,
        _dots,
        _blotches,
        _sign,
        _digits,
        _digits,
        _doodle,
    )
    kind = random_int(random, 0, len(painters) + 7)
    if kind >= len(painters):  # Use a piece of a background, often with high contrast.
        zoom = log_uniform(random, 0.8, 3.5)
        image = cv2.resize(background(random, seed, round(width * zoom), round(height * zoom)), (width, height))
        if random.random() < 0.5:
            image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        gain = log_uniform(random, 1, 5)
        image = cv2.addWeighted(image, gain, image, 0, 128 - gain * float(image.mean()))
    else:
        ink, paper = ink_and_paper(random) if random.random() < 0.55 else (colour(random), colour(random))
        mask = painters[kind](random, height, width)
        if random.choice((False, True)):
            ink, paper = paper, ink
        image = two_tone(mask, ink, paper)
        if random.random() < 0.5:  # Blend in a background, so that the pattern looks worn or transparent.
            share = random.uniform(0.1, 0.4)
            image = cv2.addWeighted(image, 1 - share, background(random, seed, width, height), share, 0)
    # Add up to three borders, from the inside out: a dark one, a pale one and another dark one.
    for low, high, chance in ((0, 40, 0.3), (190, 255, 0.45), (0, 60, 0.1)):
        margin = sometimes(random, random_int(random, 3, 22), chance)
        image = cv2.copyMakeBorder(
            image, margin, margin, margin, margin, cv2.BORDER_CONSTANT, value=colour(random, low, high)
        )
    return image


def fine_texture(random: Random, seed: int) -> Image:
    """Draw a texture like patterned cloth, a crowd or rocks in snow.

    From a distance, these resemble a small QR code without its corner patterns.
    """
    side = random_int(random, 200, 400)
    if random.random() < 0.5:
        size = random_int(random, 6, 40), random_int(random, 6, 40)
        motif = cv2.resize(look_alike(seed, random_int(random, 0, LOOK_ALIKES - 1)), size, interpolation=cv2.INTER_AREA)
        border = cv2.BORDER_WRAP if random.random() < 0.5 else cv2.BORDER_REFLECT
        image = cv2.copyMakeBorder(motif, 0, side, 0, side, border)
    else:
        image = cv2.resize(background(random, seed, 3 * side, 3 * side), (side, side))
    grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    gain = log_uniform(random, 1, 4)
    colourful = random.uniform(0, 1)
    return cv2.addWeighted(image, gain * colourful, grey, gain * (1 - colourful), 140 - gain * float(grey.mean()))


def add_thicket(random: Random, canvas: Image) -> None:
    """Add an irregular patch of high-contrast grain, like leaves, small flowers or rocks in snow."""
    side = round(min(canvas.shape[:2]) * log_uniform(random, 0.1, 1))
    cells = max(round(side / log_uniform(random, 1.5, 6)), 2)
    grain = cv2.resize(
        random.normal(0, log_uniform(random, 30, 140), (cells, cells)), (side, side), interpolation=cv2.INTER_CUBIC
    )
    shade = grain + (clouds(random, side, 1, 32) - 128.0) * random.uniform(0.2, 1.5) + random.uniform(70, 170)
    clump = two_tone(shade.clip(0, 255).astype(np.uint8), colour(random, 0, 50), colour(random, 130, 280))
    from_centre = np.hypot(*np.indices((side, side)) / side - 0.5)
    inside = from_centre + (clouds(random, side, 1, 16) - 128.0) / 700 < 0.42
    top = random_int(random, 0, canvas.shape[0] - side)
    left = random_int(random, 0, canvas.shape[1] - side)
    canvas[top : top + side, left : left + side][inside] = clump[inside]


def speckled_patches(random: Random) -> Image:
    """Draw grainy blocks on a pale background, like stones, tiles, thumbnails or paragraphs.

    They resemble a sheet of QR codes, but have no finder patterns.
    """
    rows = random_int(random, 1, 7)
    height = random_int(random, 24, 60)
    gap = random_int(random, 4, 22)
    mask = np.zeros((rows * (height + gap) + gap, random_int(random, 1, 7) * (height + gap) + gap), np.uint8)
    grain = log_uniform(random, 1, 3.5)
    for top in range(gap, len(mask) - height, height + gap):
        left = gap
        while left + height <= mask.shape[1] - gap:
            size = round(height * random.uniform(0.7, 1.8)), round(height * random.uniform(0.7, 1))
            noise = random.normal(
                random.uniform(70, 190), log_uniform(random, 20, 120), np.ceil(np.divide(size, grain)).astype(int)[::-1]
            )
            blotches = cv2.resize(
                random.normal(0, log_uniform(random, 5, 45), (4, 4)), size, interpolation=cv2.INTER_CUBIC
            )
            stamp(mask[:, :-gap], (cv2.resize(noise, size) + blotches).clip(0, 255).astype(np.uint8), left, top)
            left += size[0] + gap
    return two_tone(mask, colour(random, 0, 110), colour(random, 160, 255))


def _words(random: Random, height: int, width: int) -> Image:
    """Draw lines of text, often narrow and closely spaced as on packaging."""
    natural_width = round(width * log_uniform(random, 1, 2.2))
    mask = np.zeros((height, natural_width), np.uint8)
    size = round(log_uniform(random, 8, 55))
    face = typeface(random)
    alphabet = _ALPHABETS[random_int(random, 0, len(_ALPHABETS) - 1)]
    for top in range(0, height, round(size * log_uniform(random, 0.85, 1.6))):
        stamp(mask, text_rendering(characters(random, 2 * natural_width // size, alphabet), size, face), 3, top)
    return cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA)


def _digits(random: Random, height: int, width: int) -> Image:
    """Draw a close-up of digits, like those under a barcode. A blocky 0 or 8 resembles an ArUco marker."""
    mask = np.zeros((height, width), np.uint8)
    text = characters(random, random_int(random, 1, 5), string.digits + "0088BD#")
    size = round(min(height / 1.3, 1.6 * width / len(text)))
    if random.random() < 0.5:
        stamp(mask, text_rendering(text, size, typeface(random)), 2, 0)
        return mask
    coarse = (text_rendering(text, random_int(random, 8, 12), typeface(random)) > 110) * np.uint8(255)
    scale = 1.25 * size / len(coarse)
    stamp(mask, cv2.resize(coarse, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST), 2, 0)
    return mask


def _stripes(random: Random, height: int, width: int) -> Image:
    """Draw regular stripes like a fence, or stripes of varying width and shade like books on a shelf."""
    if random.random() < 0.7:
        return np.tile(
            (np.arange(width) / log_uniform(random, 3, 30) % 1 < random.uniform(0.15, 0.85)) * np.uint8(255),
            (height, 1),
        )
    mask = np.zeros((height, width), np.uint8)
    left = 0
    while left < width:
        spine = random_int(random, 5, 22)
        mask[random_int(random, 0, height // 3) :, left : left + spine] = random_int(random, 0, 255)
        left += spine + random_int(random, 0, 2)
    return mask


def _waves(random: Random, height: int, width: int) -> Image:
    """Draw wavy stripes, like those of a zebra or of folded cloth."""
    straight = np.arange(width) / log_uniform(random, 6, 28)
    distortion = clouds(random, 220, 1, 8)[:height, :width] / log_uniform(random, 18, 60)
    phase = straight + distortion
    return (phase % 1 < random.uniform(0.35, 0.65)) * np.uint8(255)


def _chequers(random: Random, height: int, width: int) -> Image:
    cell = random_int(random, 6, 45)
    rows = np.arange(height)[:, None] // cell % 2
    columns = np.arange(width) // cell % 2
    return ((rows ^ columns) * 255 if random.random() < 0.6 else (rows + columns) * 127).astype(np.uint8)


def _windows(random: Random, height: int, width: int) -> Image:
    """Draw a grid of rectangles, like windows, keys or tiles."""
    mask = np.zeros((height, width), np.uint8)
    down, across = random.integers(9, 60, 2).tolist()
    filled = random.uniform(0.45, 0.9)
    darkest = random_int(random, 60, 255)
    for top in range(4, height, down):
        for left in range(4, width, across):
            mask[top : top + round(filled * down), left : left + round(filled * across)] = random_int(
                random, darkest, 255
            )
    return mask


def _blotches(random: Random, height: int, width: int) -> Image:
    """Draw irregular spots, like leaves against the sky or an animal's coat."""
    cells = random_int(random, 5, 50)
    noise = cv2.resize(random.random((cells, cells), np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    return (noise > random.uniform(0.35, 0.75)) * np.uint8(255)


def _sign(random: Random, height: int, width: int) -> Image:
    """Draw a dark sign that shows one or two characters, a ring, or nothing."""
    mask = np.zeros((height, width), np.uint8)
    if random.random() < 0.6:
        stamp(
            mask,
            text_rendering(characters(random, random_int(random, 1, 2)), min(height, width) * 2 // 3, typeface(random)),
            width // 5,
            height // 10,
        )
    elif random.random() < 0.7:
        cv2.circle(
            mask,
            (width // 2, height // 2),
            min(height, width) // random_int(random, 3, 6),
            (255,),
            random_int(random, 4, 30),
        )
    return 255 - mask


def _grain(random: Random, height: int, width: int) -> Image:
    """Draw short streaks, like wood, fur, ripples or ribbed cloth."""
    noise = random.normal(
        128, log_uniform(random, 40, 200), (random_int(random, 3, 20), random_int(random, 14, 70))
    ).astype(np.float32)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC).clip(0, 255).astype(np.uint8)


def _bricks(random: Random, height: int, width: int) -> Image:
    mask = np.zeros((height, width), np.uint8)
    course = random_int(random, 4, 18)
    darkest = random_int(random, 60, 240)
    length = round(course * log_uniform(random, 1, 8))
    for top in range(0, height, course):
        for left in range(-random_int(random, 0, length), width, length):
            mask[top + 1 + course // 8 : top + course, max(left + 1, 0) : max(left + length, 0)] = random_int(
                random, darkest, 255
            )
    return mask


def _dots(random: Random, height: int, width: int) -> Image:
    """Draw rows of dots, like holes or buttons."""
    mask = np.zeros((height, width), np.uint8)
    step = random_int(random, 7, 36)
    radius = max(round(step * random.uniform(0.15, 0.45)), 1)
    stagger = random_int(random, 0, 1) * step // 2
    for row, y in enumerate(range(step // 2, height, step)):
        for x in range(step // 2 + row % 2 * stagger, width, step):
            cv2.circle(mask, (x, y), radius, (255,), -1, cv2.LINE_AA)
    return mask


def _doodle(random: Random, height: int, width: int) -> Image:
    """Draw random arcs and filled shapes, like a sketch, a logo or a face."""
    mask = np.zeros((height, width), np.uint8)
    for _ in range(random_int(random, 2, 12)):
        centre = (random_int(random, 0, width), random_int(random, 0, height))
        radii = (random_int(random, 3, 50), random_int(random, 3, 50))
        thickness = -1 if random.random() < 0.4 else random_int(random, 1, 8)
        rotation = random_int(random, 0, 180)
        end_angle = random_int(random, 120, 500)
        shade = 255 if random.random() < 0.75 else 0
        cv2.ellipse(mask, centre, radii, rotation, 0, end_angle, (shade,), thickness)
    return mask
