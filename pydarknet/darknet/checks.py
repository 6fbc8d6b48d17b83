"""Lowering, plus the checks that look at the whole network: which sizes work, and whether it fits in memory."""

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

_SEARCH_LAYERS = 40_000  # how many layers the search for a working size may lower, in all
_SEARCH_REACH = 64


def build(config: Config, size: Size | None, report: Report) -> Architecture | None:
    """The architecture at `size`, or None if `report` now says why there is none."""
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
    """Find sizes that work by trying them: which do depends on every stride and padding in the network."""
    tries = min(_SEARCH_REACH, _SEARCH_LAYERS // (4 * len(config.layers)))
    verdicts: dict[Size, bool] = {}

    def works(candidate: Size) -> bool:
        if candidate not in verdicts:
            report = Report()
            lower(config, candidate, report)
            verdicts[candidate] = not any(error.code == "size-mismatch" for error in report.errors)
        return verdicts[candidate]

    def first(sides: Iterable[int]) -> int | None:
        return next((side for side in islice(sides, tries) if works((side, side))), None)

    width, height = size
    nearest = (
        (first(range(width, 0, -1)), first(range(height, 0, -1))),
        (first(range(width, width + tries)), first(range(height, height + tries))),
    )
    names = [f"{across}x{down}" for across, down in nearest if across and down and works((across, down))]
    if not names:
        return f"No input size near {width}x{height} mends this, so check the layer numbers and strides."
    advice = f"The input is {width}x{height}; the nearest that work: {' and '.join(names)}."
    usual = (round_up(width, 32), round_up(height, 32))
    if "{}x{}".format(*usual) not in names and works(usual):
        advice += " So does {}x{}, the next multiple of 32.".format(*usual)
    return advice


def _check_memory(architecture: Architecture, report: Report) -> None:
    weight_bytes = FLOAT_BYTES * sum(blob.size for blob in architecture.blobs)
    needed = least_bytes(architecture.graph(), weight_bytes)
    limit = memory_limit()
    if needed > limit:
        message = f"at {architecture.input} the network needs at least {needed / 1e9:.1f} GB of memory"
        place = SectionOptions(architecture.config.net, report).place("width")
        report.error(place, "limit", f"{message}, past the limit of {limit / 1e9:.1f} GB here. Use a smaller size.")
