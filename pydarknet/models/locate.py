"""From what the user names as a model to its cfg, weights and names files."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydarknet.darknet.names import read_names
from pydarknet.models.zoo import ZOO, ZooModel
from pydarknet.support.diagnostics import ModelError, Place, refusal
from pydarknet.support.reading import PathLike, is_file, is_folder
from pydarknet.support.text import suggestion

_CHECKPOINTS = ("", "_best", "_final", "_last")
_log = logging.getLogger("pydarknet")


@dataclass(frozen=True)
class ModelFiles:
    cfg: Path
    weights: Path | None
    """None if they have not been found, or not yet downloaded."""
    zoo: ZooModel | None = None

    def require_weights(self) -> Path:
        if self.weights:
            return self.weights
        if self.zoo:
            return self.zoo.fetch()
        tried = f"{self.cfg.stem}.weights, or one with _best, _final or _last,"
        raise refusal(Place(str(self.cfg)), "no-weights", f"there is no {tried} beside it. Name one with --weights.")

    def find_names(self, classes: int) -> Path | None:
        """`STEM.names`, or else the only .names file beside the model that has the right count."""
        if self.zoo:
            return self.zoo.names
        files = [self.cfg, *filter(None, [self.weights])]
        if own := next(filter(is_file, (file.with_suffix(".names") for file in files)), None):
            return own
        for folder in dict.fromkeys(file.parent for file in files):
            fitting = [path for path in _files_in(folder, ".names") if _count_names(path) == classes]
            if len(fitting) == 1:
                return fitting[0]
        return None


def locate(model: PathLike, weights: PathLike | None = None, find_weights: bool = True) -> ModelFiles:
    """`model` is a zoo name, a cfg, a weights file, or a folder that holds one model."""
    path = Path(model)
    given = None if weights is None else Path(weights)
    if isinstance(model, str) and model in ZOO:
        return ModelFiles(ZOO[model].cfg, given, ZOO[model])
    if is_folder(path):
        cfg = _only_cfg(path, "name one of them with -m")
        return ModelFiles(cfg, given or (_weights_beside(cfg, _files_in(path, ".weights")) if find_weights else None))
    if not is_file(path):
        hint = suggestion(str(model), ZOO) if path.suffix not in (".cfg", ".weights") else ""
        message = f"is neither a file nor a zoo model.{hint} Check the path, or see `pydarknet models`."
        raise refusal(Place(str(model)), "unreadable-file", message)
    if path.suffix.lower() == ".weights" and given is None:
        stems = (path.stem, re.sub(r"_(best|final|last|ema|[0-9]+)$", "", path.stem))
        named = (cfg for stem in stems for cfg in _files_in(path.parent, ".cfg") if cfg.stem == stem)
        return ModelFiles(next(named, None) or _only_cfg(path.parent, f"use -m CFG --weights {path}"), path)
    return ModelFiles(path, given or (_weights_beside(path, []) if find_weights else None))


def _weights_beside(cfg: Path, last_resort: list[Path]) -> Path | None:
    by_stem = {path.stem: path for path in _files_in(cfg.parent, ".weights")}
    named = [by_stem[cfg.stem + ending] for ending in _CHECKPOINTS if cfg.stem + ending in by_stem]
    if not named and len(last_resort) != 1:
        return None
    weights = (named or last_resort)[0]
    _log.info("Using weights %s", weights)
    return weights


def _only_cfg(folder: Path, advice: str) -> Path:
    cfgs = _files_in(folder, ".cfg")
    if len(cfgs) == 1:
        return cfgs[0]
    if not cfgs:
        raise refusal(Place(str(folder)), "no-cfg", "holds no .cfg file. A model needs one: name it with -m.")
    shown = ", ".join(cfg.name for cfg in cfgs[:5]) + ", ..." * (len(cfgs) > 5)
    raise refusal(Place(str(folder)), "no-cfg", f"holds {len(cfgs)} cfgs ({shown}): {advice}.")


def _files_in(folder: Path, suffix: str) -> list[Path]:
    with suppress(OSError):
        found = (path for path in folder.iterdir() if path.suffix.lower() == suffix and not path.name.startswith("._"))
        return sorted(filter(is_file, found))
    return []


def _count_names(path: Path) -> int:
    with suppress(ModelError):
        return len(read_names(path))
    return 0
