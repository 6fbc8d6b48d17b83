"""What differs between systems. `scripts/emulate` runs this on Arm and Windows too."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers.common import ROOT
from tests.helpers.runs import command, copies, many, parse, sources_of, start, visible_files

windows = pytest.mark.skipif(os.name != "nt", reason="is about Windows")


def test_the_readmes_first_command():
    arguments = ["-m", "pydarknet", "detect", ROOT / "docs/sample.jpg", "-m", "codes", "--format", "jsonl"]
    [record] = parse(subprocess.run([sys.executable, *arguments], input=b"", capture_output=True, check=True).stdout)
    assert {box["name"] for box in record["detections"]} == {"aruco", "barcode", "qr_code"}
    assert visible_files("predictions") == ["results.jsonl", "sample.jpg"]


def test_a_name_with_brackets_is_no_wildcard(tiny, photo):
    copies(photo, "a[1].png", "a1.png")
    printed = subprocess.run(command(tiny, "a[1].png"), input=b"", capture_output=True, check=True).stdout
    assert sources_of(parse(printed)) == ["a[1].png"]


def test_names_on_stdin_as_the_shell_writes_them(detect, photo):
    copies(photo, "café.png")
    names = "café.png\r\n".encode("oem" if os.name == "nt" else "utf-8")
    assert sources_of(parse(detect("-", input=names).stdout)) == ["café.png"]


def test_a_closed_pipe_is_no_error_to_print(tiny, photo):
    many(photo, 30)
    with start(tiny, "in", "--save", "none") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 1


def test_twins_get_their_own_labels(detect, photo):
    copies(photo, "in/x.jpg", "in/x.png", "in/y.JPG", "in/y.png")
    detect("in", "--save", "labels")
    assert visible_files("predictions/labels") == ["classes.names", "x.png.txt", "x.txt", "y.png.txt", "y.txt"]


@windows
def test_a_picture_that_is_open_elsewhere_fails_alone(detect, photo):
    many(photo, 3)
    detect("in")
    with Path("predictions/0000.png").open("rb"):
        result = detect("in", code=1)
    assert len(parse(result.stdout)) == 3 and result.stderr.count("Close it in any other program") == 1


@windows
def test_the_scripts_start(monkeypatch):
    for name in ("run", "test"):
        copies(ROOT / f"scripts/{name}.cmd", f"my scripts/{name}.cmd")
        Path("my scripts", name).write_text("import sys; print(sys.argv[1:]); sys.exit(3)")
        result = subprocess.run([Path("my scripts", f"{name}.cmd").absolute(), "a b"], input=b"", capture_output=True)
        assert (result.returncode, result.stdout.strip()) == (3, b"['a b']")
