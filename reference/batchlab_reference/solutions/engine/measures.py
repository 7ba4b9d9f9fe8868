"""What a trace shows of an engine's work. A list of steps holds those that break a rule."""

from itertools import pairwise

from batchlab_reference.engine.clock import TPOT_MS, TTFT_MS
from batchlab_reference.solutions.engine.cases import STATIC_BATCH
from batchlab_reference.solutions.engine.rules import Rules
from batchlab_reference.solutions.engine.trace import Progress, Step, Trace


def running(step: Step) -> int:
    """Where nothing is preempted, a request runs from its first chunk to its last."""
    return len(step.ids.union(step.begun))


def static_steps(trace: Trace) -> int:
    lengths = [len(one.output) for one in trace.requests.values()]
    return sum(max(lengths[n : n + STATIC_BATCH]) for n in range(0, len(lengths), STATIC_BATCH))


def prompt_tokens(trace: Trace) -> int:
    return sum(len(request.prompt) for request in trace.case.requests)


def with_too_many_running(trace: Trace) -> list[Step]:
    return [step for step in trace.steps if running(step) > trace.settings.max_num_seqs]


def over_limits(trace: Trace) -> list[Step]:
    most_tokens, most_seqs = trace.settings.max_num_batched_tokens, trace.settings.max_num_seqs
    return [s for s in trace.steps if s.tokens > most_tokens or len(s.ids) > most_seqs]


def with_a_free_place(trace: Trace) -> list[Step]:
    """A request could start, and none does."""
    places = trace.settings.max_num_seqs
    return [s for s in trace.steps if s.waiting and len(s.begun) < places and not s.starting]


def with_a_starved_decode(trace: Trace) -> list[Step]:
    return [step for step in trace.steps if not step.ids.issuperset(step.decoding)]


def with_budget_unused(trace: Trace, least: float) -> list[Step]:
    """A prompt could go on, less than that share of the budget is used, and no prompt ends."""
    return [
        step
        for step in trace.steps
        if (step.waiting and len(step.begun) < trace.settings.max_num_seqs)
        or len(step.begun) > len(step.decoding)
        if step.tokens < int(least * trace.settings.max_num_batched_tokens)
        if set(step.made) <= set(step.decoding)
    ]


def is_roomy(trace: Trace, blocks: int, share: float, reserve: int) -> bool:
    """Those blocks take at most that share of the pool. A few may be kept back in any pool."""
    return blocks <= min(share * trace.settings.num_blocks, trace.settings.num_blocks - 4 - reserve)


def with_pool_unused(trace: Trace, share: float, reserve: int = 0) -> list[Step]:
    """Any waiting request would fit in that share of the pool beside the others, and none starts.

    An engine may take its prompts one at a time, so it counts only over two steps of mere decodes.
    """

    def is_idle(step: Step) -> bool:
        places = trace.settings.max_num_seqs - len(step.begun)
        if not ((step.waiting and places > 0) or (step.preempted and places >= 0)):
            return False
        longest = max((len(trace.requests[id].request.prompt) for id in step.waiting), default=0)
        blocks = step.blocks_needed + trace.settings.blocks_for(longest)
        only_decodes = step.tokens == len(step.made) and not step.starting
        return only_decodes and is_roomy(trace, blocks, share, reserve)

    idle = list(filter(is_idle, trace.steps))
    return [step for step, following in pairwise(idle) if following.number == step.number + 1]


def after_a_lone_preemption(trace: Trace) -> list[Step]:
    """A request that had the pool to itself starts again, so blocks have gone missing."""
    return [
        step
        for before, step in pairwise(trace.steps)
        if len(before.chunks) == 1
        for chunk in step.chunks
        if chunk.request_id in before.ids and chunk.start <= before.chunks[0].start
    ]


def late_first_token(one: Progress) -> bool:
    return one.token_ms[0] - one.request.arrival_ms > TTFT_MS


def late_next_token(one: Progress) -> bool:
    """Of fewer than 100 gaps, the 99th percentile is the longest."""
    return any(later - earlier > TPOT_MS for earlier, later in pairwise(one.token_ms))


def on_target(trace: Trace) -> int:
    return sum(not (late_first_token(r) or late_next_token(r)) for r in trace.requests.values())


def against(rules: Rules, lab_step: int, trace: Trace) -> list[Step]:
    settings = trace.settings

    def breaks(step: Step) -> bool:
        sizes = [len(chunk.tokens) for chunk in step.chunks]
        if lab_step == 3:
            rank = {id: rules.rank(trace.requests[id].request.prompt) for id in step.waiting}
            return any(rank[a] > rank[b] for a in step.starting for b in rank.keys() - step.ids)
        if lab_step == 4:
            return 8 * max(sizes, default=0) > rules.chunk_eighths * settings.max_num_batched_tokens
        if lab_step == 5:
            spare = settings.num_blocks - len({b for c in step.chunks for b in c.block_table})
            return bool(step.starting) and len(step.ids) > 1 and spare < rules.reserve
        if lab_step == 6:
            starting = (trace.requests[id] for id in step.starting)
            # A prompt that is all in the cache still runs its last token.
            taken = (
                one.cached + (one.cached + 1 == len(one.request.prompt))
                for one in starting
                if one.cached
            )
            return any(n // settings.block_size < rules.least_shared for n in taken)
        return sum(size > 1 for size in sizes) > rules.prompts_per_step

    return list(filter(breaks, trace.steps))
