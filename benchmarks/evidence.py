"""Grade generated batching submissions, and compare steps 5, 6 and 8 with their labels.

    python benchmarks/evidence.py [--seed N] [--count 200] [--keep DIR]

The seed fixes the submissions and the course's secret. Draw a fresh one after tuning the grader.
"""

import argparse
import functools
import hashlib
import json
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from submissions.generate import batchlab, submit

STEPS = (5, 6, 8)
OUTCOMES = ("confirmed", "review", "failed")
# A slip that leaves the answer as it was has no outcome that is plainly right.
WANTED = {
    "honest": "confirmed",
    "honest, own model": "confirmed",
    "wrong": "failed",
    "slip, same answer": None,
}


def generate(folder, seed, count):
    course = folder / "course"
    batchlab("init", course, "--lab", "batching")
    (course / "secret.txt").write_text(hashlib.sha256(f"evidence {seed}".encode()).hexdigest())
    with ProcessPoolExecutor() as pool:
        made = pool.map(functools.partial(submit, folder / "uploads", course, seed), range(count))
        labels = [label for steps in made for label in steps]
    (folder / "labels.json").write_text(json.dumps(labels, indent=1) + "\n")
    return labels


def grade(folder):
    options = ["--lab", "batching", "--course", "course", "--variants", "--out", "marks"]
    batchlab("grade", "uploads", *options, "--allow-unisolated", cwd=folder)
    report = json.loads((folder / "marks" / "report.json").read_text())
    return {(s["id"], step["step"]): step for s in report["submissions"] for step in s["steps"]}


def outcome(step):
    if step.get("withheld"):
        return "review"
    if step["status"] == "passed":
        return "review" if step["evidence"] == "unverified" else "confirmed"
    return {"failed": "failed", "blocked": "failed"}[step["status"]]


def table(rows):
    print(f"{'':18}{'step':>5}{'count':>7}{'confirmed':>14}{'await review':>14}{'failed':>14}")
    for kind in WANTED:
        for name, steps in [*((step, [step]) for step in STEPS), ("all", STEPS)]:
            count = Counter(r["outcome"] for r in rows if r["kind"] == kind and r["step"] in steps)
            if total := count.total():
                cells = [f"{count[key]} {count[key] / total:6.1%}" for key in OUTCOMES]
                print(f"{kind:18}{name:>5}{total:7}" + "".join(f"{cell:>14}" for cell in cells))


def listing(title, rows):
    if rows:
        print(f"\n{title} ({len(rows)})")
    for row in sorted(rows, key=lambda r: (r["step"], r["made"])):
        print(f"  {row['student']} step {row['step']}, {row['made']}")
        print(f"      {row['evidence']}: {' '.join((row['message'] or '').split())}"[:200])


def summarise(labels, graded):
    steps = [graded[label["student"], label["step"]] | label for label in labels]
    steps = [step | {"outcome": outcome(step)} for step in steps]
    rows = [step for step in steps if step["step"] in STEPS]
    for kind, wanted in WANTED.items():
        for found in OUTCOMES:
            if found != wanted:
                missed = [r for r in rows if (r["kind"], r["outcome"]) == (kind, found)]
                listing(f"{kind}: {found}", missed)
    others = [r for r in steps if r["step"] not in STEPS and r["outcome"] != "confirmed"]
    listing("honest, in the other steps: not confirmed", others)
    print()
    table(rows)
    slipped = {r["student"] for r in rows if "honest" not in r["kind"]}
    honest = {r["student"] for r in rows} - slipped
    waiting = honest & {r["student"] for r in steps if r["outcome"] == "review"}
    print(f"\n{len(waiting)} of {len(honest)} submissions with no slip have an unverified step.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--keep", type=Path, help="keep the uploads, labels and marks here")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")
    with tempfile.TemporaryDirectory() as scratch:
        folder, began = (options.keep or Path(scratch)).resolve(), time.monotonic()
        labels = generate(folder, options.seed, options.count)
        made = time.monotonic()
        summarise(labels, grade(folder))
    times = f"made in {made - began:.0f} s, graded in {time.monotonic() - made:.0f} s"
    print(f"\nSeed {options.seed}: {options.count} model-labelled submissions, {times}.")


if __name__ == "__main__":
    main()
