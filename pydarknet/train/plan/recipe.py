"""Reads the training keys of a cfg: the batch, the optimiser, the learning rate and the augmentation."""

from dataclasses import dataclass

from pydarknet.darknet.architecture import Architecture
from pydarknet.darknet.options import SectionOptions
from pydarknet.support.diagnostics import Report
from pydarknet.train.data.augmentation import Augmentation
from pydarknet.train.losses.yolo import NOT_HONOURED
from pydarknet.train.plan.schedule import RateSchedule, read_schedule

_NEUTRAL: dict[str, float | str | None] = {
    **dict.fromkeys(
        """
        angle blur gaussian_noise mixup cutmix mosaic_bound contrastive unsupervised attention adversarial_lr
        ema_alpha track weights_reject_freq equidistant_point badlabels_rejection_percentage num_sigmas_reject_badlabels
        dynamic_minibatch min_crop max_crop min_ratio max_ratio dropblock clip onlyforward dont_update
        burnin_update train_only_bn assisted_excitation sway rotate stretch stretch_sway grad_centr dot smooth
        """.split(),
        0,
    ),
    **dict.fromkeys(("aspect", "time_steps", "seq_scales"), 1),
}
"""The training keys that pydarknet ignores. Each maps to the value that has no effect in Darknet either."""
_USUAL_SCALE = 1.4


@dataclass(frozen=True)
class Recipe:
    """The hyperparameters of a training run."""

    batch: int
    subdivisions: int
    schedule: RateSchedule
    momentum: float
    decay: float
    adam: tuple[float, float, float] | None
    """Adam's two decay rates and its epsilon, or None for SGD."""
    augmentation: Augmentation
    frozen: int
    """Layers before this one do not learn."""
    rate_scales: tuple[float, ...]
    """Each layer's own `learning_rate`."""
    loss: str = "current"


def read_recipe(
    architecture: Architecture,
    report: Report,
    steps: int | None,
    batch: int | None,
    rate: float | None,
    frozen: int,
    loss: str = "current",
) -> Recipe:
    """Read the recipe from the cfg. The arguments override the cfg's values."""
    net = SectionOptions(architecture.config.net, report)
    layers = [SectionOptions(layer.section, report) for layer in architecture.layers]
    for options in (net, *layers):
        _warn_of_ignored_keys(options, _NEUTRAL | NOT_HONOURED[loss])
    last = layers[architecture.outputs[-1].index]
    scale = abs(last.number("random", 0)) if architecture.heads else 0
    schedule = read_schedule(net, steps, rate)
    return Recipe(
        batch=batch or net.integer("batch", 1, least=1),
        subdivisions=1 if batch else net.integer("subdivisions", 1, least=1),
        schedule=schedule.lasting(steps) if steps else schedule,
        momentum=net.number("momentum", 0.9),
        decay=net.number("decay", 0.0001),
        adam=(net.number("B1", 0.9), net.number("B2", 0.999), net.number("eps", 1e-6)) if net.flag("adam") else None,
        augmentation=Augmentation(
            flip=net.integer("flip", 1) != 0,
            jitter=min(abs(last.number("jitter", 0.2 if architecture.heads else 0.1)), 0.45),
            hue=abs(net.number("hue", 0)),
            saturation=max(net.number("saturation", 1), 1e-3),
            exposure=max(net.number("exposure", 1), 1e-3),
            letterbox=architecture.letterbox,
            resize=_as_factor(last.number("resize", 1)),
            mosaic=net.flag("mosaic") and bool(architecture.heads),
            scale=_USUAL_SCALE if scale == 1 else min(_as_factor(scale), 3),
        ),
        frozen=max([frozen, *(index + 1 for index, layer in enumerate(layers) if layer.flag("stopbackward"))]),
        rate_scales=tuple(layer.number("learning_rate", 1) for layer in layers),
        loss=loss,
    )


def _as_factor(value: float) -> float:
    return max(value, 1 / value) if value > 0 else 1


def _warn_of_ignored_keys(options: SectionOptions, ignored: dict[str, float | str | None]) -> None:
    for key in options.section.options:
        value = options.text(key)
        neutral = ignored.get(key)
        if value and key in ignored and (options.number(key, 0) if isinstance(neutral, int) else value) != neutral:
            message = f"Training in pydarknet ignores '{key}'. Remove the line to silence this warning."
            options.warn(key, "not-honoured", message)
    if options.section.kind == "net" and options.number("label_smooth_eps", 0):
        options.warn(
            "label_smooth_eps", "not-honoured", "Training in pydarknet uses 'label_smooth_eps' only in [yolo]."
        )
