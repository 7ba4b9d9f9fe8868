"""Runs your code on the case that failed, and stops in the debugger at the call that goes wrong.

    batchlab run replay.py /path/to/your/folder

There, `s` steps into a call, `n` runs a line, `p self.running` prints a value, and `c` goes on.
With PYTHONBREAKPOINT=0 it does not stop, so that an editor's debugger can.
"""

import json
import os
import pdb
import sys
from pathlib import Path
from typing import Any

if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1], "model.py").is_file():
        sys.exit("Name the folder that holds your code and model.py, with its full path.")
    sys.path.insert(0, sys.argv[1])

from batchlab_reference.solutions.engine.scripts.harness import call, load


def main() -> None:
    here = Path(__file__).parent
    job = json.loads((here / "case.json").read_text("utf-8"))
    print(*job["story"], sep="\n")
    reply: dict[str, Any] = {}
    has_stopped = False

    def stopping(function: Any, step: int = 1) -> Any:
        def entered(*arguments: Any) -> Any:
            nonlocal has_stopped
            if step < job["stop_before"] or has_stopped or os.getenv("PYTHONBREAKPOINT") == "0":
                return function(*arguments)
            has_stopped = True
            return pdb.runcall(function, *arguments)

        return entered

    try:
        call(load(job), job, job["cases"][0] | {"watched": stopping}, reply)
    finally:
        for number, chunks in enumerate(reply.get("steps", [])[:200], 1):
            shown = (f"#{id} [{at}:{at + len(new)}] in {table}" for id, new, at, table in chunks)
            print(f"step {number:2}: {',  '.join(shown)}")
        for id, output in reply.get("outputs", []):
            print(f"Request {id} got {output}.")
        if "out" in reply:
            print("Your output begins", [round(x, 4) for x in reply["out"][:8]])


if __name__ == "__main__":
    main()
