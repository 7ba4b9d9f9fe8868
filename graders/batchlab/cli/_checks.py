"""Running checks/ with pytest, from an installed package or a checkout."""

import os

from batchlab.core.storage import CHECKS, SUITE


def run_checks(arguments: list[str]) -> int:
    import pytest

    # No configuration, conftest.py or plugin but ours has a say in a grade.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(variable, None)
    own = ["-c", str(CHECKS / "check.ini"), f"--rootdir={SUITE}", "--noconftest"]
    return pytest.main([*own, str(CHECKS), *arguments])
