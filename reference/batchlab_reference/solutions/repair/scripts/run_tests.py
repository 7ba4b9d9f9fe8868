"""Runs a file of tests on engines whose source text is gone, so that only behaviour can count."""

import contextlib
import importlib
import io
import os
import py_compile
import random
import sys
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pytest

Engine = dict[str, str]
"""Each file's text."""
_FOLDER = Path.cwd()
_OPTIONS = ["-q", "--tb=short", "--rootdir=.", "--confcutdir=.", "-c", os.devnull]
_OPTIONS += ["-p", "no:cacheprovider", "-p", "no:unraisableexception"]  # They only cost time.


class Outcomes:
    """Ends the run at the first failure that is not of an ignored test."""

    def __init__(self, ignored: Collection[str]) -> None:
        self.ignored, self.passed, self.ran = ignored, set[str](), False
        self.failed: str | None = None
        self.failure = ""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or report.failed:
            self.ran |= report.passed
            self.pytest_collectreport(report)

    def pytest_collectreport(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        if report.passed:
            self.passed.add(report.nodeid)
        elif report.failed and report.nodeid not in self.ignored:
            self.passed.discard(report.nodeid)
            self.fail(report.nodeid, report.longreprtext)
            pytest.exit("a test failed")

    def fail(self, test: str, text: str) -> None:
        errors = [line[1:].strip() for line in text.split("\n") if line[:2] == "E "]
        cause = next((line for line in errors if not line.startswith("File")), "")
        self.failed, self.failure = test, f"{test.rpartition('::')[2]} ({cause[:200]})"


def on_right_engines(tests: str, engines: list[Engine]) -> tuple[bool, int, str]:
    """Whether any test passed, and the first failure with its engine's index."""
    for index, engine in enumerate(engines):
        if (outcomes := _run(tests, engine)).failure or not outcomes.ran:
            return outcomes.ran, index, outcomes.failure
    return True, 0, ""


def on_wrong_engines(tests: str, engines: list[Engine]) -> tuple[bool, str]:
    """Whether one test fails on both, or else a test that fails only on the first."""
    ignored, failure = set[str](), ""
    while (first := _run(tests, engines[0], ignored)).failed is not None:
        ignored |= first.passed
        if first.failed not in (second := _run(tests, engines[1], ignored)).passed:
            return True, ""
        ignored |= second.passed
        failure = first.failed.rpartition("::")[2]
    return False, failure


def _run(tests: str, engine: Engine, ignored: Collection[str] = ()) -> Outcomes:
    os.chdir(_FOLDER)
    for name, text in engine.items():
        Path(name).write_text(text, "utf-8")
        py_compile.compile(name, f"{name}c", doraise=True)
        os.remove(name)
    random.seed(0)  # Tests that draw their traffic draw the same for each engine.
    np.random.seed(0)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    importlib.invalidate_caches()
    outcomes, before = Outcomes(ignored), set(sys.modules)
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        status = pytest.main([*_OPTIONS, tests], plugins=[outcomes])
    if status == pytest.ExitCode.USAGE_ERROR and "conftest" in errors.getvalue():
        outcomes.fail("conftest.py", errors.getvalue())
    # The next run must import the tests and the engine afresh, and not the libraries.
    own = {path.name.partition(".")[0] for path in _FOLDER.rglob("*")}
    for name in set(sys.modules) - before:
        if name.partition(".")[0] in own:
            del sys.modules[name]
    return outcomes
