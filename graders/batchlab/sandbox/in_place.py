"""Run a person's own script where it is, with the lab's paths mapped. Nothing is limited."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from batchlab.sandbox.paths import INSIDE, redirection, rewrite, shell_for
from batchlab_reference.formats.text import MIB, InputError, decode, read_bytes


@dataclass(frozen=True)
class Bench:
    folder: Path
    paths: dict[str, str]
    environment: dict[str, str]

    def run(
        self, script: Path, arguments: Sequence[str] = (), *, quiet: bool = False
    ) -> subprocess.CompletedProcess[bytes]:
        command = [sys.executable, str(script)]
        if script.suffix == ".sh":
            text = decode(read_bytes(script, MIB), str(script)).encode()
            if not (shell := shell_for(text)):
                raise InputError(script, "there is no shell on this machine to run it.")
            command = [shell, "-c", os.fsdecode(rewrite(text, self.paths)), str(script)]
        return subprocess.run(
            [*command, *arguments],
            cwd=self.folder,
            env=self.environment,
            capture_output=quiet,
            check=False,
        )


@contextmanager
def bench(folder: Path, work_dir: str, input_path: str, workload: bytes) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="batchlab-") as temporary:
        root, named, work = Path(temporary), PurePosixPath(input_path), folder.resolve()
        (root / "input").mkdir()
        (root / "input" / named.name).write_bytes(workload)
        if os.name == "posix":
            # A shell script need not quote the lab's path, so its stand-in has no spaces.
            (root / "work").symlink_to(work)
            work = root / "work"
        paths = {work_dir: work.as_posix(), str(named.parent): (root / "input").as_posix()}
        environment = {
            **os.environ,
            **redirection(paths, root, INSIDE),
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        environment.pop("PYTHONSAFEPATH", None)
        if inherited := os.environ.get("PYTHONPATH"):
            environment["PYTHONPATH"] += os.pathsep + inherited
        yield Bench(folder, paths, environment)
