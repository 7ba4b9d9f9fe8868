"""The eight steps as check50 and Otter check them: run three scripts, and test the thresholds.

This is less than batchlab does. Nothing is isolated, recomputed or replayed on other input.
"""

import csv
import subprocess
import sys
from pathlib import Path


def run(script: str) -> None:
    subprocess.run([sys.executable, script], check=True)


def read(name: str) -> dict[str, float]:
    pairs = (pair.split("=") for pair in Path(name).read_text().split())
    return {key: float(value) for key, value in pairs}


def step1(suffix: str = ".py") -> None:
    run(f"static{suffix}")


def step2(suffix: str = ".py") -> None:
    assert read("static.txt")["slot_util"] < 0.7


def step3(suffix: str = ".py") -> None:
    run(f"continuous{suffix}")


def step4(suffix: str = ".py") -> None:
    assert read("compare.txt")["speedup"] >= 1.8


def step5(suffix: str = ".py") -> None:
    assert read("maxseqs.txt")["peak_running"] <= 32


def step6(suffix: str = ".py") -> None:
    rows = csv.DictReader(Path("queue.csv").read_text().splitlines())
    waits = [float(row["p99_wait_ms"]) for row in rows]
    assert waits == sorted(waits)
    assert waits[-1] > waits[0]


def step7(suffix: str = ".py") -> None:
    run(f"cost{suffix}")
    assert read("cost.txt")["decode_share"] > 0.9


def step8(suffix: str = ".py") -> None:
    assert read("tune.txt")["max_concurrency"] == 17
