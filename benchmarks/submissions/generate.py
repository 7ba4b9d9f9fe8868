"""Write model-written, model-labelled submissions for the batching lab, from its handout alone.

A label says how a submission was built, and no grader is asked. Every second one has one slip.
"""

import contextlib
import functools
import io
import json
import random
import re
import subprocess
import sys
from pathlib import Path

from batchlab import cli

from . import plans, scripts


def batchlab(*arguments, cwd=None):
    command = [Path(sys.executable).with_name("batchlab"), *arguments]
    subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def start(folder, course, student):
    """Run `batchlab start` in this process, which saves starting Python for each student."""
    sys.argv[1:] = ["start", "batching", str(folder), "--course", str(course), "--student", student]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        cli.main()


def numbers(text):
    return [float(n) for n in re.findall(r"(?<![\w.])\d+\.?\d*", text)]


def rehearse(plan, workload):
    """Return a function that gives the numbers of one step, with or without a slip."""
    space = {}
    exec(scripts.with_imports(scripts.library(plan | {"path": workload.as_posix()})), space)
    simulate = space["load_test"]
    load_test = functools.cache(lambda requests, clients: simulate(json.loads(requests), clients))
    space["load_test"] = lambda requests, clients: load_test(json.dumps(requests), clients)

    def result(step, slip=None, **changes):
        names = dict(space)
        code = scripts.render(step, plan | {"raises": False} | changes, slip)
        exec(scripts.with_imports(code), names)
        return numbers(names["text"])

    return result


def is_sound(plan, result):
    """Whether the plan, without a slip, meets the handout's rules on the student's workload."""
    waits = result(6)[2::3]
    if result(2)[2] >= 0.7 or result(4)[2] < 1.8 or waits != sorted(waits) or waits[-1] <= waits[0]:
        return False
    tuned = result(8)
    if tuned[1] in (0, 64):  # No concurrency will do, or the sweep only ran out.
        return False
    # The p99 need not rise steadily, so a binary search can stop between two misses.
    largest = (result(8, search=search) for search in ("first-miss", "overall"))
    return plan["search"] != "binary" or tuned in largest


def choose(rng, workload, step, slip):
    """Draw until the plan is sound. What the slip does to the answer plays no part."""
    requests = json.loads(workload.read_text())
    while True:
        plan = plans.draw(rng, slip)
        result = rehearse(plan, workload)
        if is_sound(plan, result):
            break
    if slip == "stored-answers":
        plan["stored"] = result(step)
        plan["stored_tokens"] = sum(r["output_tokens"] for r in requests)
        plan["stored_prompts"] = sum(r["prompt_tokens"] for r in requests)
    if step == 8 and result(8, slip)[1] == 0:  # The student would have had nothing to hand in.
        plan["raises"] = False
    return plan, result


def run(folder, plan, course):
    """Run the scripts as the student would. What a script prints goes into its result file."""
    if plan["layout"] == "main":
        batchlab("run", "--course", course, "run.sh", cwd=folder)
        return
    for script, name in scripts.FILES.values():
        printed = subprocess.check_output([sys.executable, "-B", f"{script}.py"], cwd=folder)
        if plan["prints"]:
            (folder / name).write_bytes(printed)


def submit(uploads, course, seed, index):
    """Write one student's submission, and return a label for each step."""
    student = f"s{seed}-{index:03}"
    folder = uploads / student
    start(folder, course, student)
    # From the end of the list, so that a short run has the slips that are hardest to see.
    wrong, slip = plans.SLIPS[~(index // 2 % len(plans.SLIPS))] if index % 2 else (None, None)
    plan, result = choose(random.Random(student), folder / "requests.json", wrong, slip)
    for name, code in scripts.build(plan, wrong, slip).items():
        (folder / name).write_text(code)
    run(folder, plan, course)
    for step, (_, name) in scripts.FILES.items():
        if numbers((folder / name).read_text()) != result(step, slip if step == wrong else None):
            raise RuntimeError(f"{folder / name} is not what its label rests on.")

    def label(step):
        readings = [f"{key}={plan[key]}" for key in plans.READINGS.get(step, [])]
        made = " ".join([f"{plan['engine']}/{plan['layout']}", *readings])
        if step != wrong:
            kind = "honest" if plans.is_listed(plan, step) else "honest, own model"
            return {"student": student, "step": step, "kind": kind, "made": made}
        # Stored answers equal the right ones by design, and not by luck: nothing computes them.
        lucky = slip != "stored-answers" and result(step, slip) == result(step)
        kind = "slip, same answer" if lucky else "wrong"
        return {"student": student, "step": step, "kind": kind, "made": f"{slip}: {made}"}

    return [label(step) for step in range(1, 9)]
