"""The `batchlab` command in a process of its own, forked with its slow imports done.

The imports are most of a short command's time. The manual's tests start it as a user does.
"""

import atexit
import multiprocessing
import os
import subprocess
import sys
import tempfile

from batchlab import cli

_IMPORTS = [f"batchlab.cli.{name}" for name in ("_app", "export", "grade", "gradebook", "handout")]
_IMPORTS += ["batchlab.kit", "jsonschema", "matplotlib.figure", "pytest", "typer._adapters"]


def run(arguments, cwd, environment):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_IMPORTS)
    command = ["batchlab", *map(str, arguments)]
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as errors:
        process = context.Process(
            target=_main, args=(command, cwd, environment, out.name, errors.name)
        )
        process.start()
        process.join()
        return subprocess.CompletedProcess(command, process.exitcode, out.read(), errors.read())


def _main(command, cwd, environment, *outputs):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for number, output in enumerate(outputs, 1):
        with open(output, "w") as file:
            os.dup2(file.fileno(), number)
    sys.argv, sys.dont_write_bytecode = command, False
    try:
        cli.main()
    finally:
        atexit._run_exitfuncs()  # multiprocessing leaves them out.
