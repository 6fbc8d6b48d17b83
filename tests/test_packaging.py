import ast
import os
import subprocess
import sys
import zipfile

from support import ROOT, extra

import pydarknet

# A tier may import only itself and the tiers before it.
TIERS = [
    "errors",
    "arrays",
    "diagnostics",
    "files",
    "system",
    "progress",
    "graph",
    "darknet",
    "kernels",
    "backends",
    "heads",
    "media",
    "detections",
    "download",
    "zoo",
    "locate",
    "loading",
    "validation",
    "network",
    "detector",
    "classifier",
    "inspection",
    "batch",
    "evaluate",
    "train",
    "export",
    "compat",
    "cli",
    "__main__",
]


def test_imports_run_one_way():
    for path in (ROOT / "pydarknet").rglob("*.py"):
        tier = path.relative_to(ROOT / "pydarknet").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("pydarknet") and tier != "__init__":
                imported = node.module.split(".")[1:2] or [alias.name for alias in node.names if alias.name in TIERS]
                assert all(TIERS.index(name) <= TIERS.index(tier) for name in imported), f"{path}:{node.lineno}"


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
    program = "from pydarknet import validate, zoo; print(zoo.CFG_FOLDER, [*filter(None, map(validate, zoo.ZOO))])"
    output = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, text=True
    )
    assert output.strip() == f"{tmp_path / 'site/pydarknet/cfg'} []"
