"""A workload's steps in the simulator, in the form in which vLLM's were recorded."""

from itertools import zip_longest

from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.engine import simulate
from batchlab_reference.simulator.requests import Prefixes, Request
from batchlab_reference.simulator.settings import Settings

# vLLM does not tell prefill from decode, so every token costs the same. The sums are exact.
COST = StepCost(4, 0.25, 0.25)


def simulated_steps(workload):
    """Each step: its start, its [request, position, tokens], who is preempted, the free blocks."""
    steps = []

    def watch(repeated, scheduler):
        step, decoding = repeated.step, scheduler.decoding
        chunks = [[seq.index, seq.computed - n, n] for seq, n in step.chunks.items()]
        preempted = sorted(seq.index for seq in step.preempted)
        for done in range(repeated.steps if chunks or preempted or step.decodes else 0):
            decodes = [[seq.index, decoding.computed(seq) + done, 1] for seq in decoding.seqs]
            free = scheduler.kv.free + decoding.new_blocks(1) - decoding.new_blocks(done + 1)
            steps.append([repeated.after(done), sorted(chunks + decodes), preempted, free])

    requests = list(map(Request._make, workload["requests"]))
    prefixes = Prefixes(workload["prefix_ids"], workload["tokens_per_id"])
    settings = Settings(**workload["settings"])
    simulate(requests, workload["arrivals_ms"], settings, COST, prefixes, [watch])
    return steps


def first_difference(ours, theirs):
    pairs = enumerate(zip_longest(ours, theirs))
    return next((number for number, (one, other) in pairs if one != other), None)
