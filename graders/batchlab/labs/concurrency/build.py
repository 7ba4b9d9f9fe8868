"""The capacity script's scenarios, and the mistakes that people make in it."""

from collections.abc import Mapping
from typing import Any

from batchlab.kit import Draw, ExamRule, Scenarios, Variation


def _scenario(draw: Draw, refusals: bool) -> dict[str, Any]:
    slots, context = draw.whole(3, 13), draw.pick((8192, 16_384, 32_768))
    typical = context // draw.whole(3, 8)
    queue = draw.pick((0, 1, 2, 3, 4, 11, 12)) if refusals else None
    count = slots + (queue or 0) + draw.whole(-1, 6)
    lengths = [draw.whole(typical // 8, 2 * typical) for _ in range(count)]
    kv_tokens = max(int(typical * slots * draw.uniform(0.5, 2.2)), max(lengths))
    if draw.chance(0.3):
        kv_tokens = max(sum(lengths[: draw.whole(2, slots)]), max(lengths))
    if refusals:
        lengths.insert(draw.whole(0, 2), min(context, kv_tokens) + draw.pick((0, 1, 500)))
    asked = draw.pick((None, slots, 4 * slots))
    settled = (
        f"max_total_num_tokens={kv_tokens}, {draw.pick(('', 'chunked_prefill_size=4096, '))}"
        f"max_prefill_tokens=16384, max_running_requests={slots}, context_len={context}"
    )
    lines = [
        f"[00:00:00] server_args=ServerArgs(max_running_requests={asked}, "
        f"max_queued_requests={queue}, cuda_graph_max_bs=2)",
        *(f"[00:00:09 TP{rank}] {settled}" for rank in range(draw.pick((1, 2)))),
        "[00:00:30] The server is ready.",
    ]
    return {"log": "\n".join(lines), "lengths": lengths}


def _miscounted(scenario: dict[str, Any], result: Mapping[str, Any]) -> str | None:
    placed = sorted([*result["running"], *result["waiting"], *result["refused"]])
    if placed != list(range(len(scenario["lengths"]))):
        return "the three lists should hold each request's index, from 0, exactly once"
    return None


ADMISSION = Scenarios(
    "admission",
    lambda draw: _scenario(draw, refusals=False),
    (
        Variation(
            "the limit that was asked for",
            '"max_running_requests", settled',
            '"max_running_requests", log',
            "asked-for-limit",
            "server_args is what was asked for. The server may have settled on less.",
        ),
        Variation(
            "no KV limit",
            " and used + length <= kv_tokens",
            "",
            "kv-ignored",
            "The running requests' tokens must fit in the KV cache together.",
        ),
        Variation(
            "no limit on running requests",
            " and len(running) < slots",
            "",
            "slots-ignored",
            "There is a limit on running requests too.",
        ),
        Variation(
            "short requests jump the queue",
            "not waiting and ",
            "",
            "queue-jumping",
            "Once a request waits, those behind it wait too, even if they would fit.",
        ),
        Variation(
            "an exact fit waits",
            "length <= kv_tokens",
            "length < kv_tokens",
            "off-by-one",
            "A request that fills the KV cache exactly does fit.",
        ),
    ),
    _miscounted,
)

REFUSAL = Scenarios(
    "refusal",
    lambda draw: _scenario(draw, refusals=True),
    (
        Variation(
            "no queue limit",
            'limit("max_queued_requests", log)',
            "math.inf",
            "queue-ignored",
            "A full queue refuses whoever else would have to wait.",
        ),
        Variation(
            "a queue of 0 as no limit",
            'limit("max_queued_requests", log)',
            'limit("max_queued_requests", log) or math.inf',
            "zero-for-none",
            "With a limit of 0, nobody may wait. Only None means no limit.",
        ),
        Variation(
            "running requests counted as queued",
            "len(waiting) < queue_limit",
            "len(running) + len(waiting) < queue_limit",
            "queue-for-total",
            "The queue's limit counts only the requests that wait.",
        ),
        Variation(
            "overlong requests wait",
            "length > longest",
            "False",
            "overlong-request-kept",
            "A request that could never run is refused at once, and holds nobody up.",
        ),
    ),
    _miscounted,
)


def draw_rules(draw: Draw) -> list[ExamRule]:
    kept, short = draw.whole(1, 2), 100 * draw.whole(8, 30)
    return [
        ExamRule(
            f"The server keeps {kept} of its slots for health checks. No request gets "
            f"{'it' if kept == 1 else 'them'}, and a slot counts as free only if it is not kept.",
            "    longest = ",
            f"    slots -= {kept}\n    longest = ",
        ),
        ExamRule(
            f"A request of at most {short:,} tokens may pass those that wait: it runs if a slot is "
            "free and its tokens fit.",
            "elif not waiting and ",
            f"elif (length <= {short} or not waiting) and ",
        ),
    ]
