"""Builds an architecture and checks the whole network: whether its input size works and it fits in memory."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from pydarknet.darknet.architecture import Architecture
from pydarknet.darknet.cfg import Config
from pydarknet.darknet.lowering import lower
from pydarknet.darknet.options import SectionOptions
from pydarknet.graph.budget import FLOAT_BYTES, least_bytes
from pydarknet.support.arrays import Size, round_up
from pydarknet.support.diagnostics import Report
from pydarknet.support.system import memory_limit

_SEARCH_LAYERS = 40_000  # The search for a valid input size lowers at most this many layers in total.
_SEARCH_REACH = 64  # It tries at most this many pixels in each direction.


def build(config: Config, size: Size | None, report: Report) -> Architecture | None:
    """Return the architecture at `size`. If it has errors, add them to `report` and return None."""
    found = Report()
    architecture = lower(config, size, found)
    if any(error.code == "size-mismatch" for error in found.errors):
        advice = _size_advice(config, architecture.size)
        report.diagnostics += [
            replace(item, message=f"{item.message} {advice}") if item.code == "size-mismatch" else item
            for item in found.diagnostics
        ]
        return None
    if not found.errors:
        _check_memory(architecture, found)
    report.diagnostics += found.diagnostics
    return None if found.errors else architecture


def _size_advice(config: Config, size: Size) -> str:
    """Suggest valid input sizes. They are found by trial, because they depend on every stride and padding."""
    tries = min(_SEARCH_REACH, _SEARCH_LAYERS // (4 * len(config.layers)))
    results: dict[Size, bool] = {}

    def works(candidate: Size) -> bool:
        if candidate not in results:
            report = Report()
            lower(config, candidate, report)
            results[candidate] = not any(error.code == "size-mismatch" for error in report.errors)
        return results[candidate]

    def first(sides: Iterable[int]) -> int | None:
        return next((side for side in islice(sides, tries) if works((side, side))), None)

    width, height = size
    nearest = (
        (first(range(width, 0, -1)), first(range(height, 0, -1))),
        (first(range(width, width + tries)), first(range(height, height + tries))),
    )
    names = [f"{across}x{down}" for across, down in nearest if across and down and works((across, down))]
    if not names:
        return f"No input size near {width}x{height} fixes this, so check the layer numbers and strides."
    subject = "The nearest size that works is" if len(names) == 1 else "The nearest sizes that work are"
    advice = f"The input size is {width}x{height}. {subject} {' and '.join(names)}."
    usual = (round_up(width, 32), round_up(height, 32))
    if "{}x{}".format(*usual) not in names and works(usual):
        advice += " The next multiple of 32, {}x{}, also works.".format(*usual)
    return advice


def _check_memory(architecture: Architecture, report: Report) -> None:
    weight_bytes = FLOAT_BYTES * sum(blob.size for blob in architecture.blobs)
    needed = least_bytes(architecture.graph(), weight_bytes)
    limit = memory_limit()
    if needed > limit:
        message = (
            f"With a {architecture.input} input, the network needs at least {needed / 1e9:.1f} GB of memory, "
            f"but the limit on this machine is {limit / 1e9:.1f} GB. Use a smaller network size."
        )
        place = SectionOptions(architecture.config.net, report).place("width")
        report.error(place, "limit", message)
