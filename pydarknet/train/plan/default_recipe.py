"""A recipe for a small data set, in place of a published cfg's, which is for weeks on COCO."""

from dataclasses import replace

from pydarknet.darknet.architecture import Architecture, YoloHead
from pydarknet.support.arrays import ceil_div
from pydarknet.train.plan.recipe import Recipe
from pydarknet.train.settings import Settings

_BATCH = 16
_EPOCHS = 100
_MIN_STEPS = 500
_MAX_STEPS = 10_000
_RATE = 3e-3
_FINE_TUNING_RATE = 1e-4
_ADAM = (0.9, 0.99, 1e-8)
_WARM_UP = 0.05
_MAX_BOX_WEIGHT = 0.02
_MIN_ANCHOR_FIT = 0.6
_ZOOM = 1.3


def small_data_recipe(recipe: Recipe, images: int, settings: Settings, knows_every_class: bool) -> Recipe:
    """Adam, a short warm-up, and a rate that falls to nothing. A model with little to learn is moved gently."""
    batch = settings.batch or _BATCH
    steps = settings.steps or min(max(ceil_div(_EPOCHS * images, batch), _MIN_STEPS), _MAX_STEPS)
    rate = settings.learning_rate or (_FINE_TUNING_RATE if knows_every_class else _RATE)
    schedule = replace(recipe.schedule, rate=rate, steps=steps, burn_in=round(_WARM_UP * steps), policy="poly", power=1)
    return replace(recipe, batch=batch, subdivisions=1, schedule=schedule, adam=_ADAM)


def with_mosaic_and_zoom(recipe: Recipe, architecture: Architecture) -> Recipe:
    """Mosaics and zooms, unless the cfg has its own say. They make a few hundred images go further."""
    augmentation = recipe.augmentation
    if "mosaic" not in architecture.config.net.options:
        augmentation = replace(augmentation, mosaic=True)
    if "resize" not in architecture.outputs[-1].section.options:
        augmentation = replace(augmentation, resize=_ZOOM)
    return replace(recipe, augmentation=augmentation)


def short_run_keys(architecture: Architecture) -> dict[int, dict[str, float]]:
    """By head. An IoU's deltas never shrink, so in a short run they would drown out what an object looks like."""
    return {
        layer.index: {
            "iou_normalizer": min(float(head.loss.get("iou_normalizer", 1)), _MAX_BOX_WEIGHT),
            "iou_thresh": max(float(head.loss.get("iou_thresh", 1)), _MIN_ANCHOR_FIT),
        }
        for layer in architecture.layers
        if isinstance(head := layer.head, YoloHead) and head.loss.get("iou_loss", "mse") != "mse"
    }
