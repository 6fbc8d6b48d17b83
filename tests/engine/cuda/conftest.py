import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor

import pytest

from scripts.benchmarks.cuda_host import build_driver
from tests.helpers.common import extra, unavailable


@pytest.fixture(scope="session")
def driver_environment(tmp_path_factory):
    extra("cuda.bindings")
    if not shutil.which("cc"):
        unavailable("needs a C compiler")
    return build_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="module")
def on_driver(driver_environment):
    """Call a function in a process that uses the stand-in driver."""
    with pytest.MonkeyPatch.context() as patch, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for name, value in driver_environment.items():
            patch.setenv(name, value)
        yield lambda function, *arguments: pool.submit(function, *arguments).result()
