import ast
import os
import subprocess
import sys
import zipfile
from collections import Counter
from importlib import import_module
from itertools import chain

from packaging.requirements import Requirement
from packaging.version import Version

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


def project():
    toml = import_module("tomllib" if sys.version_info >= (3, 11) else "tomli")  # pytest needs one of them too
    return toml.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def test_the_install_that_keeps_opencv_gets_every_other_dependency():
    left_out = [Requirement(each).name for each in project()["dependencies"] if each not in requirements()]
    assert left_out == ["opencv-python"]


def test_every_library_that_users_install_has_a_lower_bound():
    extras = project()["optional-dependencies"]
    for_users = [extras[name] for name in extras.keys() - {"bench", "dev", "scenes", "test"}]
    required = [*map(Requirement, chain(project()["dependencies"], *for_users))]
    required = [each for each in required if each.name != "pydarknet"]
    bounded = {each.name for each in required if ">=" in str(each.specifier)}
    assert {each.name for each in required} == bounded


def test_the_version_is_newer_than_every_release(cli):
    releases = [Version(path.name) for path in (ROOT / "tests/recorded/released").iterdir()]
    assert Version(cli("--version").stdout.split()[-1]) > max(releases)
