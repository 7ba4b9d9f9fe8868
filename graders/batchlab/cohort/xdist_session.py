"""A cohort as a pytest session, one item an upload. xdist spreads the items over its workers.

This module is the plugin that the controller and every worker load.
"""

import contextlib
import json
import os
import pickle
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import pytest

from batchlab.cohort.grading import Graded, grade_upload
from batchlab.course.assignment import Assignment
from batchlab.intake.uploads import Upload

_Cohort = tuple[Assignment, Sequence[Upload]]
_WORK = pytest.StashKey[_Cohort]()
_PROPERTY = "graded"
_RESTARTS_A_WORKER = 4


def run_session(
    cohort: _Cohort, workers: Sequence[str], on_graded: Callable[[Graded], None]
) -> str:
    """`workers` are execnet specs. Returns pytest's last line."""
    controller = _Controller(cohort, on_graded)
    os.environ["PYTHONSAFEPATH"] = "1"
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(variable, None)
    # No path is an argument, and no configuration is read: remote workers have neither.
    arguments = [f"--config-file={os.devnull}", f"--rootdir={os.sep}", "--noconftest", "-s"]
    arguments += ["--assert=plain", "--disable-plugin-autoload"]
    arguments += ["-p", __name__, "-qq", "--tb=no", "-rN", "--pyargs", "batchlab.cohort"]
    for unused in ("cacheprovider", "logging", "warnings", "faulthandler", "junitxml", "doctest"):
        arguments += ["-p", f"no:{unused}"]
    # One at a time, so that a slow upload does not hold up a queue of others.
    arguments += ["-p", "xdist.plugin", "--dist=load", "--maxschedchunk=1"]
    arguments += [f"--tx={spec}" for spec in workers]
    # Without a limit, a worker that dies as it starts is replaced for ever.
    arguments += [f"--max-worker-restart={_RESTARTS_A_WORKER * len(workers)}"]
    with tempfile.TemporaryFile("w+", errors="replace") as said:
        with contextlib.redirect_stdout(said):
            code = pytest.main(arguments, plugins=[controller])
        said.seek(0)
        last_words = said.read().strip().rpartition("\n")[2]
    if controller.failure:
        raise controller.failure
    if code == pytest.ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    return last_words


class _Controller:
    def __init__(self, work: _Cohort, on_graded: Callable[[Graded], None]) -> None:
        self.work = work
        self.on_graded = on_graded
        self.failure: Exception | None = None

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config) -> None:
        # xdist would copy our pytest over a remote worker's, which has all that it needs.
        session: Any = config.pluginmanager.get_plugin("dsession")
        session.nodemanager.roots.clear()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["cohort"] = pickle.dumps(self.work)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # pytest keeps every report to the end, so the result is taken off it.
        properties, report.user_properties = dict(report.user_properties), []
        if _PROPERTY in properties:
            try:
                self.on_graded(msgspec.convert(json.loads(str(properties[_PROPERTY])), Graded))
            except Exception as failure:
                self.failure = failure
                pytest.exit("a result could not be saved")


class _UploadItem(pytest.Item):
    upload: Upload

    def runtest(self) -> None:
        graded = grade_upload(self.config.stash[_WORK][0], self.upload)
        self.user_properties.append((_PROPERTY, json.dumps(graded, default=vars)))

    def teardown(self) -> None:
        self.user_properties.clear()

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, self.name


def pytest_collection(session: pytest.Session) -> bool:
    config = session.config
    if not hasattr(config, "workerinput"):
        return True
    config.stash[_WORK] = pickle.loads(config.workerinput["cohort"])
    session.items = []
    for index, upload in enumerate(config.stash[_WORK][1]):
        item = _UploadItem.from_parent(session, name=f"upload{index}", nodeid=f"upload{index}")
        item.upload = upload
        session.items.append(item)
    session.testscollected = len(session.items)
    config.hook.pytest_collection_finish(session=session)
    return True
