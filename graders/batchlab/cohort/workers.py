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

import pytest

from batchlab.cohort.plan import Graded, Plan
from batchlab.intake.uploads import Upload

_WORK = pytest.StashKey[tuple[Plan, Sequence[Upload]]]()
_PROPERTY = "graded"
_RESTARTS_A_WORKER = 4


def grade_all(
    plan: Plan,
    uploads: Sequence[Upload],
    workers: Sequence[str],
    on_graded: Callable[[Graded], None],
) -> str:
    """`workers` are execnet specs; with none, this process grades. Returns pytest's last words."""
    os.environ["PYTHONSAFEPATH"] = "1"
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(variable, None)
    # No path is an argument, and no configuration is read: remote workers have neither.
    arguments = [f"--config-file={os.devnull}", f"--rootdir={os.sep}", "--noconftest", "-s"]
    arguments += ["--assert=plain", "--disable-plugin-autoload"]
    arguments += ["-p", __name__, "-qq", "--tb=no", "-rN", "--pyargs", "batchlab.cohort"]
    for unused in ("cacheprovider", "logging", "warnings", "faulthandler", "junitxml", "doctest"):
        arguments += ["-p", f"no:{unused}"]
    if workers:
        # One at a time, so that a slow upload does not hold up a queue of others.
        arguments += ["-p", "xdist.plugin", "--dist=load", "--maxschedchunk=1"]
        arguments += [f"--tx={spec}" for spec in workers]
        # Without a limit, a worker that dies as it starts is replaced for ever.
        arguments += [f"--max-worker-restart={_RESTARTS_A_WORKER * len(workers)}"]
    controller = _Controller(plan, uploads, on_graded)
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
    def __init__(
        self, plan: Plan, uploads: Sequence[Upload], on_graded: Callable[[Graded], None]
    ) -> None:
        self.work = (plan, uploads)
        self.on_graded = on_graded
        self.failure: Exception | None = None

    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[_WORK] = self.work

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
                self.on_graded(json.loads(str(properties[_PROPERTY])))
            except Exception as failure:
                self.failure = failure
                pytest.exit("a result could not be saved")


class _UploadItem(pytest.Item):
    upload: Upload

    def runtest(self) -> None:
        plan, _ = self.config.stash[_WORK]
        self.user_properties.append((_PROPERTY, json.dumps(plan.grade(self.upload))))

    def teardown(self) -> None:
        self.user_properties.clear()

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, self.name


def pytest_collection(session: pytest.Session) -> bool:
    config = session.config
    if sent := getattr(config, "workerinput", {}).get("cohort"):
        config.stash[_WORK] = pickle.loads(sent)
    session.items = []
    for index, upload in enumerate(config.stash[_WORK][1]):
        item = _UploadItem.from_parent(session, name=f"upload{index}", nodeid=f"upload{index}")
        item.upload = upload
        session.items.append(item)
    session.testscollected = len(session.items)
    config.hook.pytest_collection_finish(session=session)
    return True
