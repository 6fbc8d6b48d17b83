import pytest

from tests.helpers.common import extra


@pytest.fixture(autouse=True)
def _scipy():
    extra("scipy")
