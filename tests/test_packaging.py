import ast
import os
import subprocess
import sys
import zipfile
from collections import Counter

import pydarknet
from scripts.install import requirements
from tests.helpers.common import ROOT, extra


def test_no_two_classes_share_a_name():
    nodes = (node for path in ROOT.glob("pydarknet/**/*.py") for node in ast.walk(ast.parse(path.read_text("utf-8"))))
    names = Counter(node.name.strip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_every_public_name_resolves():
    assert [getattr(pydarknet, name).__name__ for name in pydarknet.__all__] == pydarknet.__all__


def test_wheel_works_outside_the_checkout(tmp_path):
    extra("build")
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {"pydarknet/py.typed", "pydarknet/cfg/coco.names"} <= {*wheel.namelist()}
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"pydarknet"}
        wheel.extractall("site")
    program = "from pydarknet import validate; from pydarknet.models import zoo;"
    program += "print(zoo.CFG_FOLDER, [*filter(None, map(validate, zoo.ZOO))])"
    output = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, text=True
    )
    assert output.strip() == f"{tmp_path / 'site/pydarknet/cfg'} []"


def test_the_install_that_keeps_opencv_gets_every_other_dependency():
    declared = extra("tomllib").loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    assert [each for each in declared if each not in requirements()] == ["opencv-python>=4.8"]
