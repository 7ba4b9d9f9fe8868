"""The questions about the launch script and the log, and their keys."""

from collections.abc import Iterator

from batchlab.kit import (
    Choice,
    Draw,
    Figure,
    Level,
    Miss,
    Option,
    Question,
    Topic,
    Trap,
    Unit,
    Word,
)
from batchlab_reference.solutions.concurrency.model import ConcurrencyCase


def questions(case: ConcurrencyCase) -> list[Question]:
    return [
        *_limits(case),
        *_origins(case),
        *_concurrency(case),
        *_graph(case),
        _refused(case),
        _above_the_graph(case),
        _failure_bound(case),
    ]


def batches(case: ConcurrencyCase) -> Iterator[tuple[int, int]]:
    """The requests and the tokens of each decode batch in the log."""
    chance = Draw("log", case.seed)
    for on_graph in chance.shuffled([True] * case.graph_batches + [False] * case.eager_batches):
        busiest = min(case.graph_limit + 20, case.running_limit)
        sizes = (1, case.graph_limit) if on_graph else (case.graph_limit + 1, busiest)
        size = chance.whole(*sizes)
        yield size, size * chance.whole(1, min(3000, case.longest_at_full_concurrency) or 1)


def _count(
    name: str, level: Level, text: str, value: int, explanation: str, *traps: Trap
) -> Question:
    return Question(
        name, Topic.CAPACITY, level, text, Figure(value, Unit.COUNT, traps), explanation
    )


def _limits(case: ConcurrencyCase) -> list[Question]:
    return [
        _count(
            "running_limit",
            Level.BASE,
            "What is the limit on running requests?",
            case.running_limit,
            "The log gives it as max_running_requests, on the line with the KV cache's size.",
            Trap(case.queue_limit, "queue-for-running", "That is the limit on those that wait."),
            Trap(case.graph_limit, "graph-for-running", "That only limits the captured graph."),
        ),
        _count(
            "kv_tokens",
            Level.BASE,
            "How many tokens does the KV cache hold, over all requests?",
            case.kv_tokens,
            "The log gives it as max_total_num_tokens.",
            Trap(case.context_tokens, "context-for-kv", "That is the limit on one request."),
        ),
        _count(
            "queue_limit",
            Level.BASE,
            "What limit on waiting requests is configured?",
            case.queue_limit,
            "--max-queued-requests. Whether this worker heeds it is a later question.",
        ),
        _count(
            "graph_limit",
            Level.BASE,
            "What is the largest batch that has a captured graph?",
            case.graph_limit,
            "--cuda-graph-max-bs. It limits the fast path, and not the batch.",
        ),
    ]


def _origins(case: ConcurrencyCase) -> list[Question]:
    words = {
        "script": Miss("Look for the flag that would set it, and at server_args.", "log-for-flag"),
        "server": Miss("Read every flag of the script again.", "missed-the-flag"),
    }
    synonyms = {"script": ("launch.sh",), "server": ("sglang", "default", "auto", "automatic")}
    return [
        Question(
            name,
            Topic.CAPACITY,
            Level.BASE,
            f"Did the script give {what} as a number, or did the server choose it?",
            Word(origin, words, synonyms),
            f"The flag is {flag}. Without it, server_args shows None. {more}",
        )
        for name, what, origin, flag, more in (
            (
                "running_limit_from",
                "the limit on running requests",
                case.running_limit_from,
                "--max-running-requests",
                "The log does not say how a server chose: it may be a fixed default for the model.",
            ),
            (
                "kv_tokens_from",
                "the KV cache's size in tokens",
                case.kv_tokens_from,
                "--max-total-tokens",
                "The server then fills what --mem-fraction-static leaves after the weights.",
            ),
        )
    ]


def _concurrency(case: ConcurrencyCase) -> list[Question]:
    length, fit = case.request_tokens, case.kv_tokens // case.request_tokens
    graph = Trap(case.graph_limit, "graph-for-running", "Larger batches still run, only eagerly.")
    whole = "A request that fits only in part does not run."
    compare = "Work out how many requests the KV cache holds, and set that against the slots."
    return [
        _count(
            "at_once",
            Level.BASE,
            f"How many requests of {length:,} tokens can run at once?",
            case.at_once(length),
            f"The KV cache holds {fit:,} of them, and there are {case.running_limit} slots. The "
            "smaller number binds.",
            Trap(case.running_limit, "kv-ignored", "Every running request needs its KV in memory."),
            Trap(fit, "slots-ignored", "Memory is not the only limit."),
            Trap(fit + 1, "rounded-up", whole),
            graph,
        ),
        Question(
            "binds",
            Topic.CAPACITY,
            Level.BASE,
            f"Each request holds {length:,} tokens, prompt and reply. Which limit binds: the "
            "one on running requests, or the KV cache?",
            Word(
                case.binds,
                {"running": Miss(compare, "kv-ignored"), "kv": Miss(compare, "slots-ignored")},
                {
                    "running": (
                        "running requests",
                        "running limit",
                        "max running requests",
                        "slots",
                    ),
                    "kv": ("kv cache", "kv tokens", "memory", "max total num tokens"),
                },
            ),
            "The real limit is whichever is reached first.",
        ),
        _count(
            "longest_at_full",
            Level.SENIOR,
            "How long can each request be, in tokens, if every slot is to be filled at once?",
            case.longest_at_full_concurrency,
            f"{case.kv_tokens:,} / {case.running_limit}, rounded down. Above it, memory binds.",
            Trap(case.longest_at_full_concurrency + 1, "rounded-up", whole),
        ),
        _count(
            "at_full_context",
            Level.BASE,
            "How many requests can run at once if each uses the whole context?",
            case.at_once(case.context_tokens),
            f"{case.kv_tokens:,} / {case.context_tokens:,}, rounded down.",
            Trap(case.kv_tokens // case.context_tokens + 1, "rounded-up", whole),
            Trap(case.running_limit, "kv-ignored", "Every running request needs its KV in memory."),
        ),
    ]


def _graph(case: ConcurrencyCase) -> list[Question]:
    graph, eager = case.graph_batches, case.eager_batches
    traps = (
        Trap(1 - case.graph_share, "eager-for-graph", "That is the share that ran eagerly."),
        Trap(1 - eager / graph, "wrong-base", "A share is out of all the batches."),
    )
    limit = case.graph_limit
    logged = [size for size, _ in batches(case) if size > limit]
    off_by_one = Trap(limit, "off-by-one", "A batch of exactly the limit has a graph.")
    return [
        Question(
            "graph_share",
            Topic.READING,
            Level.BASE,
            "What share of the log's decode batches ran on a captured graph?",
            Figure(case.graph_share, Unit.SHARE, traps),
            f"{graph} / ({graph} + {eager}).",
            aside=f"The log has {graph} lines with `cuda graph: True`, and {eager} with False.",
        ),
        Question(
            "first_eager_batch",
            Topic.CAPACITY,
            Level.BASE,
            "What is the smallest batch that runs eagerly? Go by the limit, or by the batches "
            "that the log happens to hold.",
            Figure(limit + 1, Unit.COUNT, (off_by_one,), also=tuple(sorted(logged)[:1])),
            "The limit itself still has a graph. The cliff is one request above it, whether or not "
            "the log holds a batch of that size.",
        ),
    ]


def _refused(case: ConcurrencyCase) -> Question:
    return _count(
        "refused",
        Level.SENIOR,
        f"An ordinary server, which does its own prefill, has the same limits. {case.burst} short "
        "requests reach it, and it starts each at once if it can. None has finished when the last "
        "arrives. How many are refused?",
        case.refused,
        f"{case.running_limit} run and {case.queue_limit} wait. The rest are refused.",
        Trap(case.burst - case.queue_limit, "queue-for-total", "Running requests are not queued."),
        Trap(case.burst - case.running_limit, "queue-ignored", "Some of the rest may wait."),
    )


def _above_the_graph(case: ConcurrencyCase) -> Question:
    limit = case.graph_limit
    return Question(
        "above_the_graph",
        Topic.SCHEDULING,
        Level.SENIOR,
        f"{limit + 8} requests are ready to decode. What happens?",
        Choice(
            (
                Option(
                    f"All {limit + 8} run in one eager batch, which may be slower and gives "
                    "equally good results."
                ),
                Option(
                    f"The graph is replayed for the first {limit}, and only the rest run eagerly.",
                    "first-ones-get-the-graph",
                    "A step is one forward pass, which is replayed whole or not at all.",
                ),
                Option(
                    f"The scheduler keeps the batch at {limit}, and the rest wait for a free slot.",
                    "graph-for-running",
                    "The log has batches above that size.",
                ),
                Option(
                    "The batch runs eagerly, without the graph's fixed order, so streams may race.",
                    "eager-is-unsafe",
                    "A graph only records the kernels that an eager step launches.",
                ),
            )
        ),
        "A batch with no graph of its size runs wholly eager. Each kernel is then launched from "
        "the CPU, which costs time and nothing else.",
    )


def _failure_bound(case: ConcurrencyCase) -> Question:
    runs = case.clean_runs
    traps = (
        Trap(1 / runs, "one-over-n", "At that rate, a third of such series would be wholly clean."),
        Trap(1 - 0.025 ** (1 / runs), "two-sided", "That is one end of a two-sided interval."),
    )
    return Question(
        "failure_bound",
        Topic.EVIDENCE,
        Level.STAFF,
        f"After those {runs} independent clean runs, what is the one-sided 95% upper bound on the "
        "share of runs that are corrupted?",
        Figure(case.highest_failure_rate, Unit.SHARE, traps, also=(3 / runs,)),
        f"Solve (1 - p)^{runs} = 0.05. The rule of three, 3 / {runs}, comes close.",
    )
