"""The learning rate schedule."""

import math
from dataclasses import dataclass, replace

from pydarknet.darknet.options import SectionOptions
from pydarknet.support.text import plural

PUBLISHED_STEPS = 100_000
"""A cfg with at least this many steps is assumed to be a published one, not one edited for the user's data."""

_POLICIES = ("constant", "step", "steps", "exp", "poly", "sigmoid", "sgdr")


@dataclass(frozen=True)
class RateSchedule:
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

    def at(self, step: float) -> float:
        """Return the learning rate of a step. Steps are counted from 1."""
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
                    step = step - cycle
                    cycle = cycle * self.cycle_growth
                return self.least_rate + (self.rate - self.least_rate) * (1 + math.cos(math.pi * step / cycle)) / 2
        return self.rate

    def lasting(self, steps: int) -> "RateSchedule":
        """Return this schedule scaled to another number of steps.

        The warm-up never grows. It shrinks with the run, but not below a tenth of the new number of steps.
        """
        factor = steps / self.steps
        return replace(
            self,
            steps=steps,
            burn_in=min(self.burn_in, max(steps // 10, round(self.burn_in * factor))),
            milestones=tuple(max(round(at * factor), 1) for at in self.milestones),
            cycle=max(round(self.cycle * factor), 1),
        )


def read_schedule(net: SectionOptions, steps: int | None, rate: float | None) -> RateSchedule:
    policy = net.choice("policy", _POLICIES, "constant")
    length = net.integer("max_batches", steps or PUBLISHED_STEPS, least=1)
    if policy == "steps":
        milestones = net.integers("steps")
        scales = net.numbers("scales")
        if len(milestones) != len(scales):
            counts = f"{plural(len(milestones), 'step')} but {plural(len(scales), 'scale')}"
            net.refuse("scales", "bad-value", f"The schedule has {counts}. Give one scale for each step.")
    else:
        milestones = [net.integer("step", 1, least=1)]
        scales = [net.number("scale", 1)]
    return RateSchedule(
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
