"""Runs a file of tests on an engine whose source text is gone, so that only behaviour can count."""

import os
import py_compile
from typing import Any

import pytest


class Outcomes:
    def __init__(self) -> None:
        self.passed = 0
        self.failures: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.passed += report.passed and report.when == "call"
        self.pytest_collectreport(report)

    def pytest_collectreport(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        if report.failed:
            errors = [
                line[1:].strip() for line in report.longreprtext.split("\n") if line[:2] == "E "
            ]
            cause = next((line for line in errors if not line.startswith("File")), "")
            self.failures.append(f"{report.nodeid.rpartition('::')[2]} ({cause[:200]})")


def run(tests: str, engine: list[str]) -> tuple[int, Any]:
    """How many tests passed, and the first failure."""
    for name in engine:
        py_compile.compile(name, f"{name}c", doraise=True)
        os.remove(name)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    outcomes = Outcomes()
    options = ["-x", "-q", "--tb=short", "--rootdir=.", "--confcutdir=.", "-c", os.devnull]
    pytest.main([*options, "-p", "no:cacheprovider", tests], plugins=[outcomes])
    return outcomes.passed, next(iter(outcomes.failures), None)
