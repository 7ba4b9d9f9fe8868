"""Does the reference's script earn full marks over HTTP, and what do a neighbour's answers earn?

    python benchmarks/diagnosis_spread.py [CANDIDATES [AT_ONCE]]

One `batchlab serve --roster` serves everyone, while another process keeps a core busy. The script
gets the started folder, the URL and a key.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations
from pathlib import Path
from statistics import fmean

from served import served

from batchlab import catalog
from batchlab.authoring import materials
from batchlab.core.storage import write_folder
from batchlab.course.settings import load_course
from batchlab.kit.variant import Variant
from batchlab.labs.diagnosis.questions import Measured

CANDIDATES, AT_ONCE = (*map(int, sys.argv[1:]), *(20, 1)[len(sys.argv) - 1 :])
LAB, COURSE = catalog.load("diagnosis"), load_course()
RUBRIC = COURSE.rubric(LAB)
WORKLOADS = {f"s{n}": COURSE.workload(LAB, f"s{n}").data for n in range(CANDIDATES)}
VARIANTS = {student: Variant(LAB, workload) for student, workload in WORKLOADS.items()}


def measure(folder: Path, student: str, url: str, key: str) -> tuple[dict[str, str], float]:
    write_folder(folder, materials.starter(LAB, WORKLOADS[student]))
    shutil.copy(LAB.script, folder)
    began, environment = time.monotonic(), os.environ | {"OPENAI_API_KEY": key}
    command = [sys.executable, LAB.script.name, url]
    said = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    answers = dict(line.split(": ") for line in said.splitlines())
    print(student, score(student, answers), *answers.values(), flush=True)
    return answers, time.monotonic() - began


def score(student: str, answers: dict[str, str]) -> int:
    questions, tolerance = VARIANTS[student].questions, RUBRIC.tolerances["answer"]
    return sum(
        RUBRIC.points[step.number]
        for step in LAB.steps
        if not any(questions[n].key.judge(answers[n], tolerance) for n in step.subjects(str))
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        roster, log = Path(temporary, "roster"), Path(temporary, "log")
        roster.write_text("\n".join(WORKLOADS))
        busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
        try:
            with served(log, "--roster", roster) as (url, _), ThreadPoolExecutor(AT_ONCE) as pool:
                keys = dict(re.findall(r"Key for (\S+): (\S+)", log.read_text()))
                runs = pool.map(lambda s: measure(Path(temporary, s), s, url, keys[s]), keys)
                answers, seconds = zip(*runs, strict=True)
        finally:
            busy.kill()
        warnings = log.read_text().count("cannot keep time")
    found = dict(zip(WORKLOADS, answers, strict=True))

    full = sum(score(student, own) == 100 for student, own in found.items())
    print(
        f"\n{full} of {CANDIDATES} earn full marks, in {min(seconds):.0f} to {max(seconds):.0f} s."
    )
    print(f"The server said {warnings} times that it could not keep time.")
    for name, question in VARIANTS["s0"].questions.items():
        if isinstance(question.key, Measured):
            true = (VARIANTS[student].questions[name].key.value for student in found)
            errors = [float(own[name]) / v - 1 for own, v in zip(answers, true, strict=True)]
            print(f"{name:24}{min(errors):+7.1%} to {max(errors):+.1%}")
    copies = [score(student, found[other]) for student, other in permutations(found, 2)]
    print(
        f"Another candidate's answers earn {fmean(copies):.1f} on average and {max(copies)} at "
        f"most. {sum(copy >= 25 for copy in copies)} of {len(copies)} pairs earn 25 or more."
    )


if __name__ == "__main__":
    main()
