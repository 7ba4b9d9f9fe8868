"""pytest's side of a check: the options, an item for each rule, and the summary.

PYTEST_DONT_REWRITE
"""

import gc
import os
import pickle
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from batchlab import catalog
from batchlab.core.errors import describe
from batchlab.core.grading import Grading
from batchlab.core.result import Result, Status, StepResult
from batchlab.core.rules import Rule, Step
from batchlab.core.storage import CHECKS
from batchlab.core.task import Standard
from batchlab.course.self_check import Options, resolve
from batchlab.reports import terminal
from batchlab_reference.errors import InputError

_GRADING = pytest.StashKey[Grading]()
_RESULT = pytest.StashKey[Result]()
_OUR_FAULT = pytest.ExitCode.INTERNAL_ERROR


class LabModule(pytest.Module):
    """A module of checks/. It lists the rules of the lab in hand, or with no lab, of its own."""

    def collect(self) -> Iterator[pytest.Item]:
        stash = self.config.stash
        chosen = stash[_GRADING].lab.name if _GRADING in stash else None
        chosen = stash[_RESULT].lab if _RESULT in stash else chosen
        for name in [chosen] if chosen else catalog.names():
            if catalog.bundled().get(name, catalog.OUTSIDE_CHECKS).name != self.path.name:
                continue
            # `-k` and JUnit files rely on these names.
            function = self.path.stem if name in catalog.bundled() else "test_lab"
            for step in catalog.load(name).steps:
                for rule in step.rules:
                    id = f"step{step.number}: {rule.label}".encode("unicode_escape").decode()
                    yield RuleItem.from_parent(self, name=f"{function}[{id}]", step=step, rule=rule)


class RuleItem(pytest.Item):
    def __init__(self, *, step: Step, rule: Rule[Any], **node: Any) -> None:
        super().__init__(**node)
        self.step, self.rule = step, rule

    def runtest(self) -> None:
        judged = self._judged()
        if judged.rule == self.rule.label:
            prefix = "" if judged.status is Status.FAILED else f"{judged.status}: "
            pytest.fail(prefix + judged.message, pytrace=False)
        labels = [rule.label for rule in self.step.rules]
        if judged.rule and labels.index(self.rule.label) > labels.index(judged.rule):
            pytest.skip(f'not tried until "{judged.rule}" holds')

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def _judged(self) -> StepResult:
        stash = self.config.stash
        if _GRADING in stash:
            return stash[_GRADING].step(self.step.number)
        if _RESULT not in stash:
            pytest.fail("Name the folder of checks: pytest checks/", pytrace=False)
        return next(step for step in stash[_RESULT].steps if step.step == self.step.number)


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser.getgroup("batchlab", "checking a lab").addoption)


def add_options(add: Callable[..., object]) -> None:
    add("--submission", type=Path, metavar="DIR", help="Check this folder. pytest needs the '='.")
    add("--lab", metavar="NAME", help="Check this lab, whatever the folder shows.")
    add("--rubric", choices=list(map(str, Standard)), help="Use this rubric.")
    add("--student", metavar="ID", help="Use this student's variant.")
    add("--workload", type=Path, metavar="FILE", help="Use this workload.")
    add("--course", type=Path, metavar="DIR", help="Use this course's workload and rubric.")
    add("--report", type=Path, metavar="FILE", help="Write the report, as JSON.")
    add("--show-expected", action="store_true", help="Add the reference's numbers to failures.")
    add("--sandbox", metavar="MODE", help="Choose auto, bubblewrap or redirect.")
    add("--script-timeout", type=float, metavar="SECONDS", help="Give each script this long.")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if sent := getattr(config, "workerinput", {}).get("batchlab"):
        config.stash[_RESULT] = pickle.loads(sent)
    if not _is_check(config):
        return
    # Or a student's queue.py would replace the standard module in xdist's workers.
    os.environ["PYTHONSAFEPATH"] = "1"
    # A check is short, and collecting garbage would take a sixth of its time.
    gc.disable()
    config.add_cleanup(gc.freeze)
    # The summary gives each failure once. --tb and -r bring pytest's own copies back.
    if config.option.tbstyle == "auto":
        config.option.tbstyle = "no"
    if config.option.reportchars == "fE":
        config.option.reportchars = "E"


def pytest_sessionstart(session: pytest.Session) -> None:
    config, given = session.config, session.config.option
    if hasattr(config, "workerinput") or given.collectonly or not _is_check(config):
        return
    with _plain_errors():
        if given.report:
            from batchlab.marks.report import check_replaceable

            check_replaceable(given.report)
        options = Options(*(getattr(given, name) for name in Options._fields))
        config.stash[_GRADING] = Grading(*resolve(options))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """xdist's workers get the result. If each replayed the scripts, they could disagree."""
    _finish(node.config)
    if result := node.config.stash.get(_RESULT, None):
        node.workerinput["batchlab"] = pickle.dumps(result)


def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> LabModule | None:
    is_ours = module_path.resolve().parent == CHECKS
    return LabModule.from_parent(parent, path=module_path) if is_ours else None


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    """The report covers the whole lab, even under `-k` or `-x`. So does the table of most labs."""
    try:
        outcome = yield
    except Exception:
        _finish(session.config)
        raise
    _finish(session.config)
    return outcome


def pytest_sessionfinish(session: pytest.Session) -> None:
    result = session.config.stash.get(_RESULT, None)
    if not result or hasattr(session.config, "workerinput"):
        return
    statuses = {step.status for step in result.steps}
    if Status.ERROR in statuses:
        session.exitstatus = _OUR_FAULT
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


def _finish(config: pytest.Config) -> None:
    if (grading := config.stash.get(_GRADING, None)) and _RESULT not in config.stash:
        with _plain_errors():
            whole = config.option.report or not config.option.keyword
            result = config.stash[_RESULT] = grading.result() if whole else grading.result_so_far()
            if config.option.report:
                from batchlab.marks.report import write_result

                write_result(config.option.report, result)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise pytest.UsageError(str(error)) from None
    except Exception as error:
        pytest.exit(f"batchlab could not finish: {describe(error)}", _OUR_FAULT)


def _is_check(config: pytest.Config) -> bool:
    """Whether this run names checks/, and not only the project's own tests."""
    here = config.invocation_params.dir
    paths = (Path(here, argument.partition("::")[0]).resolve() for argument in config.args)
    return any(path.is_relative_to(CHECKS) for path in paths)
