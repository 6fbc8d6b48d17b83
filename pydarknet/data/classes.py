"""Which of a model's classes each of a data set's is."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from pydarknet.support.diagnostics import Place, Report, refusal
from pydarknet.support.text import printable

_DARKNETS_WORDS = {"motorcycle": "motorbike", "airplane": "aeroplane", "couch": "sofa", "tv": "tvmonitor"}
"""Where its names for COCO's classes differ from COCO's own."""
_NAMES_SHOWN = 12


def find_name(name: str, names: Sequence[str]) -> int:
    """The index of the same name, whatever its case and spacing; or -1."""
    if name in names:
        return names.index(name)
    return next((index for index, other in enumerate(names) if _plain(other) == _plain(name)), -1)


def are_placeholders(names: Sequence[str]) -> bool:
    return all(re.fullmatch(rf"(class[ _]?)?{index}", name) for index, name in enumerate(names))


def match_classes(
    own: Sequence[str], used: Collection[int], names: Sequence[str], is_partial: bool, place: Place, report: Report
) -> list[int]:
    """For each of `own`, its index in `names`, or -1. Only the `used` ones need one, and if `is_partial` not all."""
    by_name = [find_name(name, names) for name in own]
    unknown = [own[index] for index in sorted(used) if by_name[index] < 0]
    if not unknown or (is_partial and max(by_name) >= 0):
        return by_name
    lists = f"Its classes: {_listed(own)}. The model's: {_listed(names)}."
    ranked = range(len(own)) if len(own) == len(names) else sorted(used)
    in_order = [ranked.index(index) if index in ranked else -1 for index in range(len(own))]
    if len(ranked) == len(names) and all(named in (-1, rank) for named, rank in zip(by_name, in_order, strict=True)):
        if not (are_placeholders(own) or are_placeholders(names)):
            report.warn(place, "class-order", f"names do not match, so classes are taken in order. {lists}")
        return in_order
    if (are_placeholders(own) or are_placeholders(names)) and max(used) < len(names):
        return [index if index < len(names) else -1 for index in range(len(own))]
    advice = "Pass the right --names, or choose the classes to score with --classes"
    raise refusal(place, "label-class", f"the model has no class named {_listed(unknown)}. {lists} {advice}.")


def _plain(name: str) -> str:
    word = re.sub(r"[\s_/-]", "", unicodedata.normalize("NFKC", name).casefold())
    return _DARKNETS_WORDS.get(word, word)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
    return printable(", ".join(names[:_NAMES_SHOWN])) + more
