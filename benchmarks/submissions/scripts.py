"""Turn a plan into a student's scripts.

In a template, `### name` starts a section, `{{expression}}` is filled in from the plan, and a line
that ends in `#? condition` is kept only if the condition holds.
"""

import re
import textwrap
from pathlib import Path

SECTIONS = {
    name: body
    for path in (Path(__file__).parent / "templates").glob("*.tmpl")
    for name, body in (part.split("\n", 1) for part in path.read_text().split("### ")[1:])
}
# step: (script, result file)
FILES = {
    2: ("static", "static.txt"),
    4: ("continuous", "compare.txt"),
    5: ("maxseqs", "maxseqs.txt"),
    6: ("load_sweep", "queue.csv"),
    7: ("cost", "cost.txt"),
    8: ("tune", "tune.txt"),
}
IMPORTS = {
    **{rf"\b{m}\.": f"import {m}" for m in ["bisect", "heapq", "itertools", "json", "math"]},
    **{rf"\b{m}\.": f"import {m}" for m in ["random", "statistics", "sys"]},
    **{rf"\b{n}\(": f"from collections import {n}" for n in ["Counter", "deque"]},
    r"\bnp\.": "import numpy as np",
}
STATISTICS = {
    "nearest": "sorted(X)[math.ceil(0.99 * len(X)) - 1]",
    "floor-index": "sorted(X)[int(0.99 * len(X))]",
    "lower": "sorted(X)[int(0.99 * (len(X) - 1))]",
    "interpolated": 'statistics.quantiles(X, n=100, method="inclusive")[98]',
    "mean-for-p99": "sum(X) / len(X)",
    "median-for-p99": "statistics.median(X)",
    "p95-in-random-order": "sorted(X)[math.ceil(0.95 * len(X)) - 1]",
    "p90-of-a-long-run": "sorted(X)[math.ceil(0.9 * len(X)) - 1]",
    "p90-of-one-burst": "sorted(X)[math.ceil(0.9 * len(X)) - 1]",
}
NUMPY = {"interpolated": "np.percentile(X, 99)", "mean-for-p99": "np.mean(X)"}


def phrases(plan, slip):
    """The pieces of code that depend on the unit of time and on the slip."""
    seconds, in_seconds = plan["engine"] == "objects", slip == "seconds-for-ms"
    table = STATISTICS | (NUMPY if plan["engine"] == "numpy" else {})
    top = "len(REQS)" if plan["limit"] == "all" else plan["limit"]
    top = plan["early"] if slip == "stops-early" else top
    sweeps = {
        "powers-of-two": "(1, 2, 4, 8, 16, 32, 64)",
        "strides": f"range({plan['stride']}, 65, {plan['stride']})",
    }
    to_s, to_ms = ("", " * 1000") if seconds else (" / 1000", "")
    ttft = table.get(slip, table["nearest"]).replace("X", "ttfts")
    return {
        "slip": slip,
        "seconds": seconds,
        "second": 1 if seconds else 1000,
        "to_s": to_s,
        "wait_p99": table.get(slip, table[plan["percentile"]]).replace("X", "waits"),
        "wait_unit": f"{to_s}:.3" if in_seconds else f"{to_ms}:.1",
        "ttft_p99": ttft + (to_s if in_seconds else to_ms),
        "tps_digits": 3 if plan["timing"] == "per-step" else plan["digits"],
        "top": top,
        "sweep": sweeps.get(slip, f"range(1, {top + 1 if top != 'len(REQS)' else top + ' + 1'})"),
    }


def render(section, plan, slip=None):
    names, lines = plan | phrases(plan, slip), []
    for line in SECTIONS.get(f"{section}-{slip}", SECTIONS[str(section)]).splitlines():
        code, _, condition = line.partition("  #? ")
        if not condition or eval(condition, names):
            lines.append(re.sub(r"\{\{(.+?)\}\}", lambda m: str(eval(m[1].strip(), names)), code))
    return "\n".join(lines) + "\n"


def library(plan, user=None):
    """The constants and the simulators: all of them, or those that the code in `user` calls."""
    engine = plan["engine"]
    calls = {"static": "static_steps(", engine: "serve(", f"{engine}-clients": "load_test("}
    used = [name for name, call in calls.items() if user is None or call in user]
    if f"{engine}-shared" in SECTIONS and set(used) - {"static"}:
        used.insert(0, f"{engine}-shared")
    return "\n\n".join(render(name, plan) for name in ["head", *used])


def with_imports(code):
    lines = [line for pattern, line in IMPORTS.items() if re.search(pattern, code)]
    return ("\n".join(lines) + "\n\n" + code).lstrip()


def build(plan, slip_step, slip):
    """Return the submission's scripts by name."""
    bodies = {}
    for step, (script, result) in FILES.items():
        save = f'with open("{result}", "w") as out:\n    out.write(text + "\\n")\n'
        body = render(step, plan, slip if step == slip_step else None)
        bodies[script] = body + ("print(text)\n" if plan["prints"] else save)
    if plan["layout"] == "flat":
        files = {f"{n}.py": f"{library(plan, body)}\n\n{body}" for n, body in bodies.items()}
    elif plan["layout"] == "module":
        files = {"sim.py": library(plan)}
        for name, body in bodies.items():
            shared = r"\b(REQS|STEP|PREFILL|TOKENS|serve|load_test|static_steps|throughput)\b"
            names = ", ".join(sorted(set(re.findall(shared, body))))
            files[f"{name}.py"] = f"from sim import {names}\n\n{body}"
    else:
        parts = [f"def {n}():\n{textwrap.indent(body, '    ')}" for n, body in bodies.items()]
        parts.append('if __name__ == "__main__":\n    globals()[sys.argv[1]]()\n')
        files = {"main.py": "\n\n".join([library(plan), *parts])}
        for name in ("static", "continuous", "cost"):
            files[f"{name}.py"] = f"import main\n\nmain.{name}()\n"
    files = {name: with_imports(code) for name, code in files.items()}
    if plan["layout"] == "main":
        lines = [
            f"python3 main.py {script}" + f" > {result}" * plan["prints"]
            for script, result in FILES.values()
        ]
        files["run.sh"] = "\n".join(["#!/bin/sh", "set -e", *lines, ""])
    return files
