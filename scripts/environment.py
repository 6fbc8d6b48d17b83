"""Keeps a virtual environment in .venv for `scripts/run` and `scripts/test`. It needs nothing but Python."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
_EXTRA_OF_COMMAND = {"track": "track", "serve": "serve", "export": "onnx"}
_EXTRA_OF_OPTION = {"--ray": "ray", "--protocol coco": "eval", "--backend torch": "torch", "--backend cuda": "cuda"}
_TESTED_TORCH = "torch==2.13.0"


def extra_for(arguments: list[str]) -> str:
    """Return the extras that a command line needs, separated by commas."""
    line = f" {' '.join(arguments).replace('=', ' ')} "
    by_command = [extra for command, extra in _EXTRA_OF_COMMAND.items() if arguments[:1] == [command]]
    return ",".join([*by_command, *(extra for option, extra in _EXTRA_OF_OPTION.items() if f" {option} " in line)])


def prepare(extra: str = "", *pip_options: str) -> None:
    """Install the project, unless this version of pyproject.toml has been installed from this folder."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()[:16]
    stamp = VENV / f"installed-{digest}-{extra}"
    if PYTHON.exists() and any(VENV.glob(f"{stamp.name}*")):
        return
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("pydarknet needs Python 3.10 or later.")
    print(f"Installing into {VENV}. This happens once.", file=sys.stderr)
    if not _can_import("pip"):
        _step(sys.executable, "-m", "venv", "--clear", str(VENV))
    _pip("install", *pip_options, "--editable", f"{ROOT}[{extra}]" if extra else str(ROOT))
    if extra == "dev":
        _pip("install", *pip_options, _TESTED_TORCH)
    if not _can_import("cv2"):  # a server without libGL; the two builds share their files
        _pip("uninstall", "--yes", "opencv-python")
        _pip("install", "--force-reinstall", "--no-deps", "opencv-python-headless")
    stamp.touch()


def run_module(*arguments: str) -> NoReturn:
    command = [str(PYTHON), "-m", *arguments]
    if os.name == "nt":  # which has no real exec
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)


def _can_import(module: str) -> bool:
    return PYTHON.exists() and subprocess.call([PYTHON, "-c", f"import {module}"], stderr=subprocess.DEVNULL) == 0


def _pip(*arguments: str) -> None:
    _step(str(PYTHON), "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments)


def _step(*command: str) -> None:
    if subprocess.call(command, stdin=subprocess.DEVNULL, stdout=sys.stderr):
        sys.exit(f"Setting up failed at: {' '.join(command)}")


if __name__ == "__main__":
    prepare(*sys.argv[1:])
