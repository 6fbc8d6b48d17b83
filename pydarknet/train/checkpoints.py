"""A training run's folder: the model in Darknet's own files, and the state to resume from."""

import json
import zipfile
from pathlib import Path

import numpy as np

from pydarknet.arrays import FloatArray
from pydarknet.darknet.architecture import Architecture
from pydarknet.darknet.weights import write_weights
from pydarknet.errors import DarknetError
from pydarknet.files import atomic_write, read_lines
from pydarknet.media.chart import Series, line_chart
from pydarknet.media.write import save_image
from pydarknet.train.trainer import State

STATE_VERSION = 1
_SMOOTHING_STEPS = 50


class RunFolder:
    def __init__(self, folder: Path, stem: str, identity: dict[str, object]) -> None:
        """`identity` is what must be the same for a run to be resumed, by name."""
        self.folder, self._identity = folder, json.loads(json.dumps(identity))
        self.cfg, self.names, self.state = (folder / f"{stem}{suffix}" for suffix in (".cfg", ".names", ".state"))
        self.last, self.final = (folder / f"{stem}_{which}.weights" for which in ("last", "final"))

    def check_unused(self) -> None:
        for path in (self.state, self.last, self.final):
            if path.exists():
                advice = "Pass --resume to go on with that run, or choose" if self.state.exists() else "Choose"
                raise DarknetError(f"{path}: exists already, and is left alone. {advice} another folder with -o.")

    def write_model(self, cfg: list[str], names: list[str]) -> None:
        texts = {self.cfg: cfg, self.names: names}
        for path, lines in texts.items():
            if path.exists() and read_lines(path) != lines:
                raise DarknetError(
                    f"{path}: exists with other contents, and is left alone. Choose another folder with -o."
                )
        for path, lines in texts.items():
            if not path.exists():
                with atomic_write(path) as file:
                    file.write("".join(f"{line}\n" for line in lines).encode())

    def save(self, state: State, architecture: Architecture, batch: int) -> None:
        """The state goes first and holds the weights too, so a kill between the files loses nothing."""
        arrays = {
            f"{kind}/{name}": array for kind in ("weights", "moments") for name, array in getattr(state, kind).items()
        }
        with atomic_write(self.state) as file:
            np.savez(file, version=STATE_VERSION, identity=json.dumps(self._identity), losses=state.losses, **arrays)
        write_weights(self.last, architecture, state.weights, state.step * batch)
        if state.losses:
            self._plot(np.array(state.losses))

    def load(self) -> State:
        try:
            with np.load(self.state) as file:
                stored = dict(file)
            version, identity = int(stored["version"]), json.loads(str(stored["identity"]))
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

    def _plot(self, losses: FloatArray) -> None:
        steps, totals = np.arange(1, len(losses) + 1), np.cumsum([0, *losses])
        earlier = np.maximum(steps - _SMOOTHING_STEPS, 0)
        mean = (totals[steps] - totals[earlier]) / (steps - earlier)
        series = [
            Series("each step", steps, losses, (240, 210, 180)),
            Series("running mean", steps, mean, (180, 90, 20)),
        ]
        top = max(2 * float(np.percentile(losses, 80)), 1e-6)  # the first steps would flatten all the rest
        save_image(line_chart(series, "step", "loss", (len(losses), top)), self.folder / "loss.png")
