"""vllm_steps.jsonl holds vLLM's steps, as benchmarks/simulator_against_vllm.py recorded them."""

import json
from pathlib import Path

from batchlab_reference.simulator.settings import VLLM_VERSION
from scheduled_steps import simulated_steps

LINES = (Path(__file__).parent / "vllm_steps.jsonl").read_text().splitlines()
RECORDED = [json.loads(line) for line in LINES]


def test_every_step_is_vllms():
    for workload in RECORDED:
        assert simulated_steps(workload) == workload["steps"], workload["seed"]


def test_the_records_are_of_the_version_that_we_name_and_use_every_setting():
    assert {workload["vllm"].rpartition(".")[0] for workload in RECORDED} == {VLLM_VERSION}
    for name in RECORDED[0]["settings"]:
        assert len({workload["settings"][name] for workload in RECORDED}) > 1, name
    assert sum(any(step[2] for step in workload["steps"]) for workload in RECORDED) >= 10
