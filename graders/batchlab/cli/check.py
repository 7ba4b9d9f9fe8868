"""Check a submission. The exit code is 0 if every step passed, and 1 if one did not."""

import argparse
import gc
import os
from collections.abc import Sequence
from pathlib import Path

from batchlab.cli import OUR_FAULT
from batchlab.core import step_files
from batchlab.core.grading import Grading
from batchlab.core.result import Status
from batchlab.core.storage import CHECKS, SUITE
from batchlab.course.self_check import Options, add_options, resolve
from batchlab.reports import terminal

_FOLDER = "Check this folder. The default is $BATCHLAB_SUBMISSION, ./submission or /root/lb2."


def main(arguments: Sequence[str]) -> int:
    """Its options are pytest's and the plugin's, so it is parsed as they are, with argparse."""
    gc.disable()  # A check is short, and collecting garbage would take a sixth of its time.
    parser = argparse.ArgumentParser("batchlab check", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, metavar="DIR", help=_FOLDER)
    add_options(add)
    add("--junitxml", metavar="FILE", help="Write the results as JUnit XML.")
    add("-k", metavar="TEXT", help="List only the rules that match, as pytest does.")
    add("-n", dest="numprocesses", metavar="N", help="Use this many pytest-xdist workers.")
    add("-v", "--verbose", action="store_true", help="List every rule.")
    add("-q", "--quiet", action="store_true", help="With the four above, drop pytest's header.")
    given = parser.parse_args(arguments)
    if given.folder and given.submission:
        parser.error("give the folder once, as DIR or with --submission.")
    given.submission = vars(given).pop("folder") or given.submission
    # Starting pytest would double the time of a check.
    if given.junitxml or given.k or given.numprocesses or given.verbose:
        return _with_pytest(vars(given))
    if given.report:
        from batchlab.marks.report import check_replaceable, write_result

        check_replaceable(given.report)
    lab, task = resolve(Options.of(given))
    grading = Grading(lab, task, cache := step_files.cache_for(task.folder))
    result = grading.result()
    terminal.show(result, step_files.save(cache, grading.files))
    if given.report:
        write_result(given.report, result)
    statuses = {step.status for step in result.steps}
    return OUR_FAULT if Status.ERROR in statuses else int(statuses != {Status.PASSED})


def _with_pytest(given: dict[str, object]) -> int:
    import pytest

    passed = ["-c", str(CHECKS / "check.ini"), f"--rootdir={SUITE}", "--noconftest", str(CHECKS)]
    passed += ["-k", str(keyword)] if (keyword := given.pop("k")) else []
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
