"""Run a person's own script where it is, with the lab's paths mapped. Nothing is limited."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from batchlab.core.lab import Lab
from batchlab.core.task import Task
from batchlab.sandbox.bubblewrap import INSIDE
from batchlab.sandbox.sites import redirection, rewrite, shell_for
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, decode, read_bytes


def run_in_place(lab: Lab[Any], task: Task, script: Path, arguments: Sequence[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="batchlab-") as temporary:
        root, work = Path(temporary), task.folder
        inputs = root / "input"
        inputs.mkdir()
        given = lab.inputs(task.workload.data)
        (inputs / lab.input_name).write_bytes(given.get(lab.input_name, task.workload.data))
        if os.name == "posix":
            # A shell script need not quote the lab's path, so its stand-in has no spaces.
            work = root / "work"
            work.symlink_to(task.folder)
        paths = {
            lab.work_dir: work.as_posix(),
            str(PurePosixPath(lab.input_path).parent): inputs.as_posix(),
        }
        environment = {
            **os.environ,
            **redirection(paths, root, INSIDE),
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        environment.pop("PYTHONSAFEPATH", None)
        if inherited := os.environ.get("PYTHONPATH"):
            environment["PYTHONPATH"] += os.pathsep + inherited
        command = [*_command(script, paths), *arguments]
        return subprocess.run(command, cwd=task.folder, env=environment, check=False).returncode


def _command(script: Path, paths: Mapping[str, str]) -> list[str]:
    if script.suffix != ".sh":
        return [sys.executable, str(script)]
    text = decode(read_bytes(script, MIB), str(script)).encode()
    if not (shell := shell_for(text)):
        raise InputError(script, "there is no shell on this machine to run it.")
    return [shell, "-c", os.fsdecode(rewrite(text, paths)), str(script)]
