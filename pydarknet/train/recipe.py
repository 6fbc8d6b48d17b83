"""A cfg's training keys: the batch, the optimiser, the learning-rate schedule and the augmentation."""

import math
from dataclasses import dataclass, replace

from pydarknet.darknet.architecture import Architecture
from pydarknet.darknet.options import Options
from pydarknet.diagnostics import Report
from pydarknet.train.loss import NOT_HONOURED

_POLICIES = ("constant", "step", "steps", "exp", "poly", "sigmoid", "sgdr")
_NEUTRAL: dict[str, float | str | None] = {
    **NOT_HONOURED,
    **dict.fromkeys(
        """
        angle blur gaussian_noise mixup cutmix mosaic mosaic_bound contrastive unsupervised attention adversarial_lr
        ema_alpha track weights_reject_freq equidistant_point badlabels_rejection_percentage num_sigmas_reject_badlabels
        dynamic_minibatch min_crop max_crop min_ratio max_ratio random dropblock clip onlyforward dont_update
        burnin_update train_only_bn assisted_excitation sway rotate stretch stretch_sway grad_centr dot smooth
        """.split(),
        0,
    ),
    **dict.fromkeys(("aspect", "resize", "time_steps", "seq_scales"), 1),
}
"""Training keys that we do not act on, with the value at which Darknet does not either."""


@dataclass(frozen=True)
class Schedule:
    rate: float
    steps: int
    burn_in: int
    power: float
    policy: str
    milestones: tuple[int, ...]
    scales: tuple[float, ...]
    gamma: float
    least_rate: float
    cycle: int
    cycle_growth: int

    def at(self, step: int) -> float:
        """The learning rate of a step, counted from 1."""
        if step < self.burn_in:
            return self.rate * (step / self.burn_in) ** self.power
        match self.policy:
            case "steps":
                return self.rate * math.prod(
                    scale for at, scale in zip(self.milestones, self.scales, strict=True) if at <= step
                )
            case "step":
                return self.rate * self.scales[0] ** (step // self.milestones[0])
            case "exp":
                return self.rate * self.gamma**step
            case "poly":
                return self.rate * (1 - step / self.steps) ** self.power
            case "sigmoid":
                return self.rate * (1 - math.tanh(self.gamma * (step - self.milestones[0]) / 2)) / 2
            case "sgdr":
                cycle = self.cycle
                while step > cycle:
                    step, cycle = step - cycle, cycle * self.cycle_growth
                return self.least_rate + (self.rate - self.least_rate) * (1 + math.cos(math.pi * step / cycle)) / 2
        return self.rate

    def lasting(self, steps: int) -> "Schedule":
        """The same shape over another length. A short run keeps a warm-up of a tenth of it, if the cfg had that."""
        factor = steps / self.steps
        return replace(
            self,
            steps=steps,
            burn_in=min(self.burn_in, max(steps // 10, round(self.burn_in * factor))),
            milestones=tuple(max(round(at * factor), 1) for at in self.milestones),
            cycle=max(round(self.cycle * factor), 1),
        )


@dataclass(frozen=True)
class Augmentation:
    flip: bool
    jitter: float
    hue: float
    saturation: float
    exposure: float
    letterbox: bool


@dataclass(frozen=True)
class Recipe:
    batch: int
    subdivisions: int
    schedule: Schedule
    momentum: float
    decay: float
    adam: tuple[float, float, float] | None
    """Its two decay rates and its epsilon; None for SGD."""
    augmentation: Augmentation
    frozen: int
    """Layers before this one do not learn."""
    rate_scales: tuple[float, ...]
    """Each layer's own `learning_rate`."""


def read_recipe(
    architecture: Architecture, report: Report, steps: int | None, batch: int | None, rate: float | None, frozen: int
) -> Recipe:
    """The arguments override the cfg."""
    net = Options(architecture.config.net, report)
    layers = [Options(layer.section, report) for layer in architecture.layers]
    for options in (net, *layers):
        _warn_of_ignored_keys(options)
    last = layers[architecture.outputs[-1].index]
    schedule = _schedule(net, steps, rate)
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
        ),
        frozen=max([frozen, *(index + 1 for index, layer in enumerate(layers) if layer.flag("stopbackward"))]),
        rate_scales=tuple(layer.number("learning_rate", 1) for layer in layers),
    )


def _schedule(net: Options, steps: int | None, rate: float | None) -> Schedule:
    policy, length = net.choice("policy", _POLICIES, "constant"), net.integer("max_batches", steps or 0, least=1)
    if policy == "steps":
        milestones, scales = net.integers("steps"), net.numbers("scales")
        if len(milestones) != len(scales):
            net.refuse(
                "scales", "bad-value", f"there are {len(milestones)} steps but {len(scales)} scales. Give one each."
            )
    else:
        milestones, scales = [net.integer("step", 1, least=1)], [net.number("scale", 1)]
    return Schedule(
        rate=rate or net.number("learning_rate", 0.001),
        steps=length,
        burn_in=net.integer("burn_in", 0, least=0),
        power=abs(net.number("power", 4)),
        policy=policy,
        milestones=tuple(milestones),
        scales=tuple(scales),
        gamma=net.number("gamma", 1),
        least_rate=net.number("learning_rate_min", 1e-5),
        cycle=net.integer("sgdr_cycle", length, least=1),
        cycle_growth=net.integer("sgdr_mult", 2, least=1),
    )


def _warn_of_ignored_keys(options: Options) -> None:
    for key in options.section.options:
        value, neutral = options.text(key), _NEUTRAL.get(key)
        if value and key in _NEUTRAL and (options.number(key, 0) if isinstance(neutral, int) else value) != neutral:
            options.warn(
                key, "not-honoured", f"training here does not honour '{key}'. Remove the line to silence this."
            )
    if options.section.kind == "net" and options.number("label_smooth_eps", 0):
        options.warn("label_smooth_eps", "not-honoured", "training here honours 'label_smooth_eps' only in [yolo].")
