"""pytest's side of a check: the options, one item a rule, and the summary.

The submission is graded once, before collection, and each item reads its verdict from that result.
So any number of xdist workers, and any choice of items, agree with the table and the report.

PYTEST_DONT_REWRITE
"""

import os
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from batchlab import catalog
from batchlab.core.grading import grade
from batchlab.core.model import Result, Standard, Status
from batchlab.core.storage import CHECKS
from batchlab.course.assignment import Options, resolve
from batchlab.reports import json_report, terminal
from batchlab_reference.errors import InputError

if TYPE_CHECKING:
    from _pytest.mark import ParameterSet

_RESULT = pytest.StashKey[Result]()
_RULE_ARGUMENT = "rule"


class RuleId(NamedTuple):
    lab: str
    step: int
    label: str


class Verdicts:
    def __init__(self, result: Result) -> None:
        self._steps = {step.step: step for step in result.steps}

    def require(self, rule: RuleId) -> None:
        step = self._steps[rule.step]
        if step.rule is None:
            return
        if rule.label == step.rule:
            prefix = "" if step.status is Status.FAILED else f"{step.status}: "
            pytest.fail(prefix + step.message, pytrace=False)
        labels = [known.label for known in _rules(rule.lab) if known.step == rule.step]
        if labels.index(rule.label) > labels.index(step.rule):
            pytest.skip(f'not tried until "{step.rule}" holds')


def rules_of(lab: str) -> list["ParameterSet"]:
    return [pytest.param(rule, id=f"step{rule.step}: {rule.label}") for rule in _rules(lab)]


def _rules(lab: str) -> list[RuleId]:
    steps = catalog.load(lab).steps
    return [RuleId(lab, step.number, rule.label) for step in steps for rule in step.rules]


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("batchlab", "checking a lab").addoption
    add("--submission", type=Path, metavar="DIR", help="the work to check; write it with '='")
    add("--lab", metavar="NAME", help="by default, what the folder shows")
    add("--rubric", choices=[str(standard) for standard in Standard], help="lab or strict")
    add("--student", metavar="ID", help="check against this student's variant")
    add("--workload", type=Path, metavar="FILE", help="check against this workload")
    add("--course", type=Path, metavar="DIR", help="an instructor's course folder")
    add("--report", type=Path, metavar="FILE", help="write the JSON report")
    add("--show-expected", action="store_true", help="add the reference's numbers to failures")
    add("--sandbox", metavar="MODE", help="auto, bubblewrap or redirect")
    add("--script-timeout", type=float, metavar="SECONDS", help="the limit for each script")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if entry := getattr(config, "workerinput", {}).get("batchlab"):
        config.stash[_RESULT] = json_report.from_entry(entry)
    if not _is_check(config):
        return
    # Or a student's queue.py would replace the standard module in xdist's workers.
    os.environ["PYTHONSAFEPATH"] = "1"
    # The summary gives each failure once. --tb and -r bring pytest's own copies back.
    if config.option.tbstyle == "auto":
        config.option.tbstyle = "no"
    if config.option.reportchars == "fE":
        config.option.reportchars = "E"


def pytest_sessionstart(session: pytest.Session) -> None:
    config, given = session.config, session.config.option
    if hasattr(config, "workerinput") or given.collectonly or not _is_check(config):
        return
    options = Options(
        submission=given.submission,
        lab=given.lab,
        rubric=given.rubric and Standard(given.rubric),
        student=given.student,
        workload=given.workload,
        course=given.course,
        sandbox=given.sandbox,
        script_timeout=given.script_timeout,
        show_expected=given.show_expected,
    )
    try:
        if given.report:
            json_report.check_replaceable(given.report)
        result = config.stash[_RESULT] = grade(*resolve(options))
        if given.report:
            json_report.write(given.report, [result])
    except InputError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    if result := node.config.stash.get(_RESULT, None):
        node.workerinput["batchlab"] = json_report.to_entry(result)


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """Another lab's module would cost that lab's import, and have no verdicts."""
    result = config.stash.get(_RESULT, None)
    if not result or collection_path.suffix != ".py" or collection_path.resolve().parent != CHECKS:
        return None
    own = "outside_labs" if result.lab in catalog.outside() else result.lab.replace("-", "_")
    return True if collection_path.stem != f"test_{own}" else None


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def belongs(item: pytest.Item) -> bool:
        callspec = getattr(item, "callspec", None)
        rule = callspec and callspec.params.get(_RULE_ARGUMENT)
        return not isinstance(rule, RuleId) or rule.lab == config.stash[_RESULT].lab

    if _RESULT in config.stash:
        items[:] = filter(belongs, items)


@pytest.fixture(scope="session")
def verdicts(pytestconfig: pytest.Config) -> Verdicts:
    if _RESULT not in pytestconfig.stash:
        pytest.fail("Name the folder of checks: pytest checks/", pytrace=False)
    return Verdicts(pytestconfig.stash[_RESULT])


def pytest_sessionfinish(session: pytest.Session) -> None:
    result = session.config.stash.get(_RESULT, None)
    if not result or hasattr(session.config, "workerinput"):
        return
    statuses = {step.status for step in result.steps}
    if Status.ERROR in statuses:
        session.exitstatus = pytest.ExitCode.INTERNAL_ERROR
    elif session.exitstatus == pytest.ExitCode.OK and statuses != {Status.PASSED}:
        # With -k, a rule that was only skipped must not look like a pass.
        reporter = session.config.pluginmanager.get_plugin("terminalreporter")
        if reporter and reporter.stats.get("skipped"):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> Generator[None]:
    yield
    if result := terminalreporter.config.stash.get(_RESULT, None):
        terminalreporter.section(f"batchlab: {result.lab}")
        width = terminalreporter.config.get_terminal_writer().fullwidth
        for text, colour in terminal.summary(result, width):
            terminalreporter.write_line(text, **({colour: True} if colour else {}))


def _is_check(config: pytest.Config) -> bool:
    """Whether this run names checks/, and not only the project's own tests."""
    here = config.invocation_params.dir
    paths = (Path(here, argument.partition("::")[0]).resolve() for argument in config.args)
    return any(path.is_relative_to(CHECKS) for path in paths)
