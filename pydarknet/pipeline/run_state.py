""".pydarknet/run.json: what a run's records mean, and so whether another run may add to them."""

import json
import os
from contextlib import suppress
from pathlib import Path

from pydarknet.errors import DarknetError
from pydarknet.pipeline.records import Record
from pydarknet.support.ownership import BOOKKEEPING
from pydarknet.support.reading import absolute, is_same_file
from pydarknet.support.text import as_json
from pydarknet.support.writing import write_file

VERSION = 1
_IMPLIED_SETTINGS: Record = {"precision": "float32", "autocontrast": False, "every": 1, "resize": "darknet"}
"""Of a run begun before they existed. Any other that it lacks reads as None."""
_ADVICE = "Leave out --resume to start again, or choose another folder with -o."


class RunState:
    def __init__(self, folder: Path, settings: Record) -> None:
        self.path = folder / BOOKKEEPING / "run.json"
        self._folder = folder
        self._settings = settings
        self.videos: dict[str, int] = {}
        """The length of each video that was finished."""
        self.home = Path.cwd()
        """The first run's working folder, from which the records' relative paths start."""
        self.roots: list[str] = []
        """The folders that the outputs mirror: one for each run that had another."""

    def load(self) -> None:
        try:
            state = json.loads(self.path.read_bytes())
            if state["version"] > VERSION:
                raise DarknetError(f"{self._folder}: was begun by a newer pydarknet. Upgrade to resume it.")
            earlier = _IMPLIED_SETTINGS | dict(state["settings"])
            self.videos = dict(state["videos"])
            # A project that was moved whole has another path, but the same way from its output.
            if "home" in state and not is_same_file(self._folder / state["home_from_output"], self.home):
                self.home = Path(state["home"])
            self.roots = [absolute(str(self.home / root)) for root in state.get("roots", ())]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DarknetError(f"{self.path}: is damaged, so the run cannot be resumed. {_ADVICE}") from error
        if earlier.get("command") != self._settings.get("command"):
            command = earlier.get("command", "detect")
            raise DarknetError(f"{self._folder}: was begun by `{command}`, so only that can resume it. {_ADVICE}")
        differing = (key for key, now in self._settings.items() if earlier.get(key) != now)
        if changes := [_change(key, earlier.get(key), self._settings[key]) for key in differing]:
            results = self._folder / "results.jsonl"
            raise DarknetError(f"{results}: cannot be resumed, because {'; '.join(changes)}. {_ADVICE}")

    def save(self) -> None:
        state = {
            "version": VERSION,
            "settings": self._settings,
            "videos": self.videos,
            "home": str(self.home),
            "home_from_output": _way(self._folder.resolve(), self.home),
            "roots": [_way(self.home, Path(root)) for root in self.roots],
        }
        write_file(self.path, json.dumps(state, indent=1).encode() + b"\n")


def _way(start: Path, end: Path) -> str:
    with suppress(ValueError):  # they are on different drives
        return os.path.relpath(end, start)
    return str(end)


def _change(setting: str, earlier: object, now: object) -> str:
    if setting in ("cfg", "weights", "names"):
        return f"the model's {setting} changed"
    return f"--{setting} changed from {as_json(earlier)} to {as_json(now)}"


def stored_setting(folder: Path, name: str) -> object:
    """Of the run in a folder, if there is one."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return json.loads((folder / BOOKKEEPING / "run.json").read_bytes())["settings"][name]
    return None
