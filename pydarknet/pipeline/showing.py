"""A run's pictures in a window."""

from collections.abc import Iterable
from contextlib import ExitStack, closing

from pydarknet.media.window import Viewer
from pydarknet.pipeline.records import Outcome, Outcomes


def shown(outcomes: Iterable[Outcome]) -> Outcomes:
    """Pass outcomes on, showing their pictures, until the user closes a window. Each live source has its own."""
    windows: dict[str | None, Viewer] = {}
    with ExitStack() as stack:
        for outcome in outcomes:
            yield outcome
            if outcome.picture is None:
                continue
            live_source = outcome.record["source"] if "clock" in outcome.record else None
            if live_source not in windows:
                windows[live_source] = stack.enter_context(closing(Viewer(live_source)))
            if not windows[live_source].show(outcome.picture, 0 if live_source else outcome.record.get("time")):
                return
