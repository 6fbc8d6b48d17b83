"""A training run's folder: the model in Darknet's own files, and the state to resume from."""

import json
import zipfile
from pathlib import Path

import numpy as np

from pydarknet.darknet.architecture import Architecture
from pydarknet.darknet.weights import write_weights
from pydarknet.errors import DarknetError
from pydarknet.support.ownership import claim, never
from pydarknet.support.reading import read_lines
from pydarknet.support.writing import atomic_write, write_file
from pydarknet.train.plots import save_loss_chart
from pydarknet.train.trainer import State

STATE_VERSION = 1


class RunFolder:
    def __init__(self, folder: Path, stem: str, identity: dict[str, object]) -> None:
        """`identity` is what must be the same for a run to be resumed, by name."""
        self.folder = folder
        self._identity = json.loads(json.dumps(identity))
        self.cfg, self.names, self.state = (folder / f"{stem}{suffix}" for suffix in (".cfg", ".names", ".state"))
        self.last, self.final = (folder / f"{stem}_{which}.weights" for which in ("last", "final"))

    def check_unused(self) -> None:
        advice = "Pass --resume to go on with that run, or choose" if self.state.exists() else "Choose"
        for path in (self.state, self.last, self.final):
            claim(path, never, f"{advice} another folder with -o", reason="exists already")

    def write_model(self, cfg: list[str], names: list[str]) -> None:
        texts = {self.cfg: cfg, self.names: names}
        for path in texts:
            claim(path, lambda present: read_lines(present) == texts[present], reason="exists with other contents")
        for path, lines in texts.items():
            if not path.exists():
                write_file(path, "".join(f"{line}\n" for line in lines).encode())

    def save(self, state: State, architecture: Architecture, batch: int) -> None:
        """The state goes first and holds the weights too, so a kill between the files loses nothing."""
        arrays = {
            f"{kind}/{name}": array for kind in ("weights", "moments") for name, array in getattr(state, kind).items()
        }
        with atomic_write(self.state) as file:
            np.savez(file, version=STATE_VERSION, identity=json.dumps(self._identity), losses=state.losses, **arrays)
        write_weights(self.last, architecture, state.weights, state.step * batch)
        if state.losses:
            save_loss_chart(state.losses, self.folder / "loss.png")

    def load(self) -> State:
        try:
            with np.load(self.state) as file:
                stored = dict(file)
            version = int(stored["version"])
            identity = json.loads(str(stored["identity"]))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise DarknetError(f"{self.state}: is damaged. Start a new run with --weights {self.last}.") from error
        if version > STATE_VERSION:
            raise DarknetError(f"{self.state}: was written by a newer pydarknet. Upgrade to resume it.")
        if changed := [name for name, value in identity.items() if self._identity.get(name) != value]:
            advice = f"Repeat the first command with --resume, or start a new run with --weights {self.last}."
            raise DarknetError(f"cannot resume {self.folder}: the run had another {' and '.join(changed)}. {advice}")
        weights, moments = (
            {name.removeprefix(kind): array for name, array in stored.items() if name.startswith(kind)}
            for kind in ("weights/", "moments/")
        )
        return State(weights, moments, stored["losses"].tolist())
