import os
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from seeded import architecture_of, write_seeded_weights
from support import ROOT, TINY_DETECTOR

from pydarknet.cli import main
from pydarknet.media.opencv import cv2

# Compiled kernels outlive a test run, but stay out of the user's own cache.
os.environ["PYDARKNET_CACHE"] = str(ROOT / ".pytest_cache" / "pydarknet")
os.environ.pop("PYDARKNET_MODELS", None)


@pytest.fixture(autouse=True)
def _own_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli():
    """Run a command in this process, and check its exit code."""

    def run(*arguments, code=0, **settings):
        result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False, **settings)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def tiny(tmp_path):
    """A three-class detector with random weights, alone in a folder."""
    folder = tmp_path / "model"
    folder.mkdir()
    model = SimpleNamespace(folder=folder, **{kind: folder / f"tiny.{kind}" for kind in ("cfg", "weights", "names")})
    model.cfg.write_text(TINY_DETECTOR)
    model.names.write_text("ant\nbee\ncat\n")
    write_seeded_weights(architecture_of(model.cfg), model.weights)
    return model


@pytest.fixture
def photo(tmp_path):
    """A smooth 120x90 colour picture."""
    coarse = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    cv2.imwrite(str(tmp_path / "photo.png"), cv2.resize(coarse, (120, 90), interpolation=cv2.INTER_CUBIC))
    return tmp_path / "photo.png"
