"""Lighting and camera effects that make a generated scene look like a photograph."""

import cv2
import numpy as np

from pydarknet.support.arrays import FloatArray, Image
from scripts.scenes.paint import Random, clouds, colour, log_uniform, random_int


def photograph(random: Random, canvas: Image) -> Image:
    """Apply random effects: a screen pattern, uneven light, glare, blur, exposure, highlights and sensor noise."""
    size = canvas.shape[1::-1]

    def field(levels: FloatArray) -> Image:
        return cv2.cvtColor(cv2.resize(levels.clip(0, 255).astype(np.uint8), size), cv2.COLOR_GRAY2BGR)

    if random.random() < 0.12:
        canvas = _on_a_screen(random, canvas)
    if random.random() < 0.7:
        light = clouds(random, 64, 1, 8).astype(np.float32) - 128
        if random.random() < 0.3:
            light = np.tanh(light / 6) * 40  # This gives the shadows sharp edges.
        canvas = cv2.multiply(canvas, field(128 + light * random.uniform(0.2, 0.9)), scale=1 / 135)
    if random.random() < 0.2:
        canvas = cv2.add(canvas, field((clouds(random, 64, 1, 8) - 150.0) * random.uniform(0.4, 1.5)))
    blur = random.random()
    if blur < 0.35:
        canvas = cv2.GaussianBlur(canvas, (0, 0), log_uniform(random, 0.4, 1.9))
    elif blur < 0.42:
        streak = cv2.line(
            np.zeros((5, 5), np.float32), (0, random_int(random, 0, 4)), (4, random_int(random, 0, 4)), (1,)
        )
        canvas = cv2.filter2D(canvas, -1, np.rot90(streak, random_int(random, 0, 1)) / streak.sum())
    white = log_uniform(random, 35, 200) if random.random() < 0.22 else 255
    canvas = _exposed(random, canvas, white)
    if random.random() < (0.5 if white < 255 else 0.05):
        canvas = cv2.add(canvas, _highlights(random, canvas.shape))
    grain = random.integers(0, 256, canvas.shape, np.uint8)
    strength = log_uniform(random, 0.005, 0.1) * (white / 255) ** 0.5
    return cv2.addWeighted(canvas, 1, grain, strength, -128 * strength)


def _exposed(random: Random, canvas: Image, white: float) -> Image:
    """Apply a random tone curve and colour cast. `white` is the brightest value in the result."""
    cast = np.exp(random.normal(0, log_uniform(random, 0.02, 0.3)) * np.array([-1, 0, 1]))
    curve = np.linspace(0, 1, 256) ** log_uniform(random, 0.65, 1.5)
    return cv2.LUT(canvas, (white * np.outer(curve, cast / cast.max())).astype(np.uint8)[None])


def _highlights(random: Random, shape: tuple[int, ...]) -> Image:
    """Draw very bright lamps and reflections on black, with a haze around them."""
    lights = np.zeros(shape, np.uint8)
    size = shape[1::-1]
    for _ in range(random_int(random, 1, 12)):
        start = random.uniform(0, size)
        end = start + random.normal(0, log_uniform(random, 1, 120), 2)
        is_lamp = random.random() < 0.12
        path = np.array([start, start if is_lamp else end], np.int32)
        thickness = round(log_uniform(random, 8, 70) if is_lamp else log_uniform(random, 1, 5))
        cv2.polylines(lights, [path], False, colour(random, 220, 320), thickness, cv2.LINE_AA)
    haze = cv2.GaussianBlur(
        cv2.resize(lights, (80, 80), interpolation=cv2.INTER_AREA), (0, 0), log_uniform(random, 0.7, 5)
    )
    return cv2.addWeighted(lights, 1, cv2.resize(haze, size), random.uniform(0, 1.5), 0)


def _on_a_screen(random: Random, canvas: Image) -> Image:
    """Imitate a photograph of a screen, by adding its pixel grid and coloured moire bands."""
    y, x = np.indices(canvas.shape[:2], np.float32)
    turn = random.normal(0, 0.15)
    bow = random.normal(0, 4e-4)
    along = x * np.cos(turn) + y * np.sin(turn) + bow * y * y
    down = y * np.cos(turn) - x * np.sin(turn) + bow * x * x
    gain = np.ones(canvas.shape, np.float32)
    for place, period, most in ((along, (2, 9), 0.35), (down, (2, 9), 0.25), (along + down * turn, (8, 60), 0.2)):
        phases = np.arange(3, dtype=np.float32) * random.choice((0, 0.6, 2.1))
        wave = np.sin(
            (place * (2 * np.pi / log_uniform(random, *period))).astype(np.float32)[..., None]
            + phases.astype(np.float32)
        )
        gain *= 1 + random.uniform(0, most) * wave
    return cv2.convertScaleAbs(canvas * gain * random.uniform(0.65, 1), beta=random.uniform(0, 45))
