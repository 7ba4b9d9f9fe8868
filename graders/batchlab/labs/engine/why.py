"""What to tell a student whose tokens are right, and whose engine breaks a rule about its work."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from batchlab import kit
from batchlab.labs.engine.work import EngineWork as Work
from batchlab_reference.engine.clock import TPOT_MS, TTFT_MS
from batchlab_reference.solutions.engine import measures
from batchlab_reference.solutions.engine.trace import Step, Trace

Search = Callable[[Trace], list[Step]]


def first(work: Work, step: int, search: Search) -> tuple[Trace, Step] | None:
    """The first step that the search finds, in the smallest case that has one."""
    return next(
        ((trace, found[0]) for trace in work.traces(step) if (found := search(trace))), None
    )


def _at(work: Work, number: int, found: tuple[Trace, Step], text: str, name: str) -> kit.Failed:
    trace, step = found
    return work.failed(number, f"On {trace.case.in_words()}: in step {step.number}, {text}", name)


def too_many_running(work: Work, number: int, found: tuple[Trace, Step]) -> kit.Failed:
    text = f"{measures.running(found[1])} requests have begun and not ended."
    return _at(work, number, found, text, "too-many-running")


def over_limits(work: Work, number: int, found: tuple[Trace, Step]) -> kit.Failed:
    trace, step = found
    if len(step.ids) > trace.settings.max_num_seqs:
        return _at(work, number, found, f"{len(step.ids)} requests run.", "too-many-running")
    decodes = len(step.ids.intersection(step.decoding))
    if decodes and step.tokens - decodes <= trace.settings.max_num_batched_tokens:
        text = f"{step.tokens} tokens run. A decode takes one token of the budget too."
        return _at(work, number, found, text, "decodes-not-counted")
    text = f"{step.tokens} tokens run. All of a step's chunks share the one budget."
    return _at(work, number, found, text, "over-budget")


def computed_again(work: Work, number: int) -> kit.Failed:
    trace = next(trace for trace in work.traces(number) if trace.recomputed)
    text = (
        f"On {trace.case.in_words()}: {trace.recomputed} tokens ran again. Their keys and values "
        "are in the pool, so a chunk holds only the tokens that have not run."
    )
    return work.failed(number, text, "computed-again")


def free_place(work: Work, found: tuple[Trace, Step]) -> kit.Failed:
    step = found[1]
    text = (
        f"request {step.waiting[0]} waits while only {len(step.begun)} run. Look at the queue in "
        "every step, and not only when the batch is empty."
    )
    return _at(work, 3, found, text, "static-batching")


def too_many_steps(work: Work) -> kit.Failed:
    trace, found = work.largest(3), first(work, 3, measures.with_a_free_place)
    if found and any(len(step.ids) > 1 for step in trace.steps):
        return free_place(work, found)
    text = (
        f"On {trace.case.in_words()}: {len(trace.steps)} steps, where static batches take "
        f"{measures.static_steps(trace)}. Each call of `runner.run` is a step, so put all the "
        "running requests into one call."
    )
    return work.failed(3, text, "too-many-steps")


def starved(work: Work, found: tuple[Trace, Step]) -> kit.Failed:
    id = min(set(found[1].decoding) - found[1].ids)
    text = f"request {id} is decoding and is left out. Give the decodes their tokens first."
    return _at(work, 4, found, text, "decodes-starved")


def budget_unused(work: Work, found: tuple[Trace, Step]) -> kit.Failed:
    text = f"only {found[1].tokens} tokens run, while a prompt could take more of the budget."
    return _at(work, 4, found, text, "budget-unused")


def pool_unused(work: Work, found: tuple[Trace, Step]) -> kit.Failed:
    step = found[1]
    text = (
        f"request {step.waiting[0]} waits, and the running requests' tokens need only "
        f"{step.blocks_needed} blocks. Do not set blocks aside for tokens that are not yet made."
    )
    return _at(work, 5, found, text, "blocks-set-aside")


def wasteful(work: Work, trace: Trace) -> kit.Failed:
    text = (
        f"On {trace.case.in_words()}: {trace.recomputed} tokens ran again, and the requests need "
        f"{measures.needed_tokens(trace)} in all. Preempt no more than you must, and admit a "
        "request only when all its tokens fit."
    )
    return work.failed(5, text, "thrashing")


def too_much_prefill(work: Work, trace: Trace) -> kit.Failed:
    text = (
        f"On {trace.case.in_words()}: {trace.prefilled} of the {measures.prompt_tokens(trace)} "
        "prompt tokens ran. "
    )
    hits = [one.cached for one in trace.requests.values() if one.cached]
    if not hits:
        hint = "No request took a block from the cache. A freed block keeps its hash until reuse."
        return work.failed(6, text + hint, "nothing-cached")
    hint = (
        f"{len(hits)} requests took up to {max(hits)} tokens from the cache. Take all that match."
    )
    return work.failed(6, text + hint, "cache-underused")


def expert_calls(work: Work) -> kit.Failed | None:
    for call, reply in zip(work.suite.calls(7), work.replies(7), strict=False):
        if sorted(reply.calls) == call.calls:
            continue
        times = Counter(expert for expert, _ in reply.calls).most_common(1)
        if times and times[0][1] > 1:
            text = "expert {} ran {} times. Gather its rows, and call it once.".format(*times[0])
            return work.failed(7, f"On {call.title}: {text}", "expert-per-token")
        text = (
            f"the experts ran on {sum(rows for _, rows in reply.calls)} rows, and the router chose "
            f"{sum(rows for _, rows in call.calls or ())}. Call each on just its own rows."
        )
        return work.failed(7, f"On {call.title}: {text}", "every-expert-runs")
    return None


def first_come(work: Work) -> int:
    """How many requests meet the targets under the reference of step 6."""
    from batchlab_reference.solutions.engine.suite import without_a_model

    [case] = work.suite.cases(8)
    return measures.on_target(without_a_model(work.suite.right["prefix"].PrefixEngine, case))


def on_target(work: Work) -> str:
    trace = work.largest(8)
    return (
        f"{measures.on_target(trace)} of {len(trace.requests)} requests meet both targets, and "
        f"{work.once(first_come)} do under first come, first served."
    )


def off_target(work: Work) -> kit.Failed:
    requests = work.largest(8).requests.values()
    first_late = sum(map(measures.late_first_token, requests))
    next_late = sum(map(measures.late_next_token, requests))
    text = (
        f"{on_target(work)} {first_late} wait over {TTFT_MS:g} ms for a first token, and "
        f"{next_late} wait over {TPOT_MS:g} ms for a later one. "
    )
    if 4 * next_late > len(requests):
        return work.failed(8, text + "How long do your largest steps take?", "steps-too-long")
    return work.failed(8, text + "What do the short prompts wait for?", "head-of-line-blocking")


def drawn_rule(number: int) -> kit.Rule[Work]:
    def check(work: Work) -> None:
        rules = work.workload.rules
        if rules and (found := first(work, number, partial(measures.against, rules, number))):
            text = f"this rule does not hold: {rules.in_words()[number]}"
            raise _at(work, number, found, text, "drawn-rule")

    return kit.Rule("in an exam, the rule that was drawn for you holds", check)
