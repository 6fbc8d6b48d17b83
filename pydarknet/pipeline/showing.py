"""A run's pictures in a window."""

from collections.abc import Iterable
from contextlib import closing

from pydarknet.media.window import Viewer
from pydarknet.pipeline.records import Outcome, Outcomes


def shown(outcomes: Iterable[Outcome]) -> Outcomes:
    """Pass outcomes on, showing their pictures, until the user closes the window."""
    with closing(Viewer()) as window:
        for outcome in outcomes:
            yield outcome
            if outcome.picture is not None and not window.show(outcome.picture, outcome.record.get("time")):
                return
