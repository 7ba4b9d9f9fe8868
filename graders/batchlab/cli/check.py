"""Check a submission. The exit code is 0 if every step passed, and 1 if one did not."""

import argparse
import gc
import os
from collections.abc import Sequence

from batchlab.core.storage import CHECKS, SUITE

_FOLDER = "Check this folder. The default is $BATCHLAB_SUBMISSION, ./submission or /root/lb2."


def main(arguments: Sequence[str]) -> int:
    """Its options are pytest's and the plugin's, so it is parsed as they are, with argparse."""
    gc.disable()  # As the plugin does, but before the imports.
    import pytest

    from batchlab.plugin import add_options

    parser = argparse.ArgumentParser("batchlab check", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("folder", nargs="?", metavar="DIR", help=_FOLDER)
    add_options(add)
    add("--junitxml", metavar="FILE", help="Write the results as JUnit XML.")
    add("-k", metavar="TEXT", help="List only the rules that match, as pytest does.")
    add("-n", dest="numprocesses", metavar="N", help="Use this many pytest-xdist workers.")
    add("-v", "--verbose", action="store_true", help="List every rule.")
    add("-q", "--quiet", action="store_true", help="Leave out pytest's header.")
    given = vars(parser.parse_args(arguments))
    if given["folder"] and given["submission"]:
        parser.error("give the folder once, as DIR or with --submission.")
    given["submission"] = given.pop("folder") or given["submission"]

    passed = ["-c", str(CHECKS / "check.ini"), f"--rootdir={SUITE}", "--noconftest", str(CHECKS)]
    passed += ["-k", keyword] if (keyword := given.pop("k")) else []
    passed += ["-p", "xdist.plugin"] if given["numprocesses"] else []
    passed += [] if given["junitxml"] else ["-p", "no:junitxml"]
    for name, value in given.items():
        if value is not None and value is not False:
            passed.append(f"--{name.replace('_', '-')}" + f"={value}" * (value is not True))
    # No configuration, conftest.py or plugin but ours has a say in a grade.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(variable, None)
    return pytest.main(passed)
