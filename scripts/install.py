"""Install pydarknet into the Python that runs this, and keep the build of OpenCV that is there.

python scripts/install.py
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def requirements() -> list[str]:
    """All but OpenCV. Python 3.10 has no reader for TOML."""
    listed = (
        (ROOT / "pyproject.toml").read_text(encoding="utf-8").partition("\ndependencies = [")[2].partition("\n]")[0]
    )
    return [each for each in re.findall(r'(?m)^ *"([^"]+)"', listed) if not each.startswith("opencv-python")]


if __name__ == "__main__":
    install = [sys.executable, "-m", "pip", "install"]
    sys.exit(subprocess.call([*install, *requirements()]) or subprocess.call([*install, "--no-deps", str(ROOT)]))
