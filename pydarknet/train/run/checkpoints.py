"""A training run's folder: the model in Darknet's own files, and the state to resume from."""

import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pydarknet.darknet.architecture import Architecture
from pydarknet.darknet.weights import dump_weights
from pydarknet.errors import DarknetError
from pydarknet.support.ownership import OwnFile, claim, never
from pydarknet.support.reading import is_file, read_lines
from pydarknet.support.writing import atomic_write, write_errors, write_file
from pydarknet.train.run.trainer import TrainingState

STATE_VERSION = 2


class Checkpoint(NamedTuple):
    state: TrainingState
    identity: dict[str, object]
    """What must be the same for the run to be resumed, by name."""
    version: int = STATE_VERSION


class RunFolder:
    def __init__(self, folder: Path, stem: str) -> None:
        self.folder = folder
        self.cfg, self.names, self.state = (folder / f"{stem}{suffix}" for suffix in (".cfg", ".names", ".state"))
        self.last, self.best, self.final = (folder / f"{stem}_{which}.weights" for which in ("last", "best", "final"))

    def check_unused(self) -> None:
        advice = "Pass --resume to go on with that run, or choose" if self.state.exists() else "Choose"
        for path in (self.state, self.last, self.best, self.final):
            claim(path, never, f"{advice} another folder with -o", reason="exists already")

    def check_resumable(self, stored: Checkpoint, identity: dict[str, object]) -> None:
        now = json.loads(json.dumps(identity))
        if changed := [name for name, value in stored.identity.items() if now.get(name) != value]:
            advice = f"Repeat the first command with --resume, or start a new run with --weights {self.last}."
            raise DarknetError(f"cannot resume {self.folder}: the run had another {' and '.join(changed)}. {advice}")
        for path in (self.last, self.final, self.best)[: 2 if stored.version == 1 else 3]:
            self._own(path).claim()

    def write_model(self, cfg: list[str], names: list[str]) -> None:
        texts = {self.cfg: cfg, self.names: names}
        for path in texts:
            claim(path, lambda present: read_lines(present) == texts[present], reason="exists with other contents")
        for path, lines in texts.items():
            if not path.exists():
                write_file(path, "".join(f"{line}\n" for line in lines).encode())

    def write_weights(self, path: Path, state: TrainingState, architecture: Architecture, batch: int) -> None:
        with self._own(path).writing() as file:
            dump_weights(file, architecture, state.weights, state.step * batch)

    def save(self, checkpoint: Checkpoint) -> None:
        """The state holds the weights too, so a kill between the files loses nothing."""
        state = checkpoint.state
        arrays: dict[str, Any] = {"version": checkpoint.version, "identity": json.dumps(checkpoint.identity)}
        arrays |= {"losses": state.losses, "scores": np.reshape(state.scores, (-1, 2)), "seconds": state.seconds}
        arrays |= {f"weights/{name}": array for name, array in state.weights.items()}
        arrays |= {f"moments/{name}": array for name, array in state.moments.items()}
        with write_errors(self.state), atomic_write(self.state) as file:
            np.savez(file, **arrays)

    def load(self) -> Checkpoint:
        try:
            with np.load(self.state) as file:
                stored = dict(file)
            version = int(stored["version"])
            identity = json.loads(str(stored["identity"]))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise DarknetError(
                f"{self.state}: is damaged. StartingModel a new run with --weights {self.last}."
            ) from error
        if version > STATE_VERSION:
            raise DarknetError(f"{self.state}: was written by a newer pydarknet. Upgrade to resume it.")
        weights, moments = (
            {name.removeprefix(kind): array for name, array in stored.items() if name.startswith(kind)}
            for kind in ("weights/", "moments/")
        )
        scores = [(int(step), float(score)) for step, score in stored.get("scores", ())]
        state = TrainingState(weights, moments, stored["losses"].tolist(), scores, float(stored.get("seconds", 0)))
        return Checkpoint(state, identity, version)

    def _own(self, path: Path) -> OwnFile:
        return OwnFile(path, "Move it away to go on", looks_ours=is_file)  # a state of version 1 came with no receipts
