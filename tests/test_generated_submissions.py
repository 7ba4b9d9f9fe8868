"""The simulators behind benchmarks/evidence.py are right, or its labels would mean nothing."""

import importlib
import random
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAB = ROOT / "fixtures" / "batching"
REFERENCE_MODEL = {
    "step_ms": 8,
    "timing": "decode-only",
    "utilisation": "16-slots",
    "slots": 16,
    "traffic": "all-at-once",
    "queue_slots": 32,
    "order": "file",
    "arrivals": "even",
    "length": "once",
    "percentile": "nearest",
    "queue": "after-admission",
    "timed_prefill": False,
    "clients": "closed",
    "prefill": "shared",
    "search": "first-miss",
    "digits": 2,
}


@pytest.mark.parametrize("engine", ["loop", "objects", "generators", "heap", "numpy"])
def test_each_simulator_gives_the_worked_example(engine, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    generate = importlib.import_module("submissions.generate")
    plan = generate.plans.draw(random.Random(0), None) | REFERENCE_MODEL | {"engine": engine}
    result = generate.rehearse(plan, LAB / "requests.json")
    for step, (_, name) in generate.scripts.FILES.items():
        example = generate.numbers((LAB / "example" / name).read_text())
        assert result(step) == pytest.approx(example, abs=0.01), name
