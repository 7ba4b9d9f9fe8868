import os

import pytest
from hypothesis import settings

from batchlab.sandbox import bubblewrap
from support import EXAMPLE, copy_of

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _without_the_users_settings(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    for name in [name for name in os.environ if name.startswith("BATCHLAB_")]:
        monkeypatch.delenv(name)
    for name in ("PYTEST_ADDOPTS", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def isolated():
    if obstacle := bubblewrap.obstacle():
        pytest.skip(obstacle)
    return "bubblewrap"


@pytest.fixture(params=["bubblewrap", "redirect"])
def sandbox(request):
    return request.getfixturevalue("isolated") if request.param == "bubblewrap" else "redirect"


@pytest.fixture
def work(tmp_path):
    """A copy of the worked example."""
    return copy_of(EXAMPLE, tmp_path / "my wörk")
