"""The follow-up questions, and their keys."""

from batchlab.kit import Choice, Figure, Level, Option, Question, Topic, Trap, Unit
from batchlab_reference.solutions.concurrency.model import ConcurrencyCase


def questions(case: ConcurrencyCase) -> list[Question]:
    return [
        _BEST_EVIDENCE,
        _above_the_graph(case),
        _decode_worker_queue(case),
        _MAXIMUM_CONCURRENCY,
        _clean_runs_show(case),
        _failure_bound(case),
    ]


_BEST_EVIDENCE = Question(
    "best_evidence",
    Topic.EVIDENCE,
    Level.BASE,
    "Which is the better evidence of a running server's limits, its launch script or its log?",
    Choice(
        (
            Option("The log: the server fills in what was left unset, and may lower what was set."),
            Option(
                "The script: a server either obeys every flag exactly or refuses to start at all.",
                "flags-are-facts",
                "Servers choose what is not set, cap what is too large, and ignore some flags.",
            ),
            Option(
                "The script: the log gives only the load at a moment, and never a limit.",
                "log-is-only-load",
                "Read the log's first lines.",
            ),
            Option(
                "The log: the largest batch that appears in it is the server's real limit.",
                "peak-for-limit",
                "The largest batch shows how much traffic came, which may be far below the limit.",
            ),
        )
    ),
    "The script says what someone asked for, and may not even be what was run. The start-up log "
    "says what the server settled on.",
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
                    "All run in one eager batch. The results are right, and the step is slower."
                ),
                Option(
                    f"The first {limit} run on the graph, and the other 8 run eagerly beside them.",
                    "first-ones-get-the-graph",
                    "A step is one forward pass, which is replayed whole or not at all.",
                ),
                Option(
                    f"{limit} run on the graph, and the other 8 wait in the queue until a slot is "
                    "free.",
                    "graph-for-running",
                    "The log has batches above that size.",
                ),
                Option(
                    "All run in one eager batch, so its results may be corrupted.",
                    "eager-is-unsafe",
                    "A graph only records the kernels that an eager step launches.",
                ),
            )
        ),
        "A batch with no graph of its size runs wholly eager. Each kernel is then launched from "
        "the CPU, which costs time and nothing else.",
    )


def _decode_worker_queue(case: ConcurrencyCase) -> Question:
    limit = case.queue_limit
    return Question(
        "decode_worker_queue",
        Topic.CAPACITY,
        Level.STAFF,
        f"Under overload, this decode worker has far more than {limit} requests waiting, and "
        "refuses none. What do you conclude?",
        Choice(
            (
                Option(
                    "The flag is not enforced in this mode, so the load must be capped elsewhere."
                ),
                Option(
                    "The flag counts whole batches, so the real limit is many times as high.",
                    "queue-counts-batches",
                    "It counts requests.",
                ),
                Option(
                    "The flag never reached the server, so a restart will mend it.",
                    "flag-not-received",
                    "server_args shows that the server received it.",
                ),
                Option(
                    "The flag only applies once the KV cache is full, so there is still room to "
                    "spare.",
                    "queue-needs-full-kv",
                    "Where it applies, it does not depend on why the requests wait.",
                ),
            )
        ),
        "SGLang ignores --max-queued-requests on a disaggregated worker. A flag that is accepted "
        "and logged may still do nothing: test the behaviour.",
    )


_MAXIMUM_CONCURRENCY = Question(
    "maximum_concurrency",
    Topic.CAPACITY,
    Level.SENIOR,
    'A vLLM log says "Maximum concurrency for 65,536 tokens per request: 1.44x". Can that server '
    "run twenty requests of 2,000 tokens at once?",
    Choice(
        (
            Option("Yes, if it has the slots: that figure is for requests of the full context."),
            Option(
                "No: it runs one request at a time, and only now and then a second.",
                "worst-case-for-limit",
                "Read what length of request the figure is for.",
            ),
            Option(
                "No: each request reserves the whole context, whatever its real length.",
                "context-is-reserved",
                "KV memory is paged, and a request takes blocks as it grows.",
            ),
            Option(
                "Yes, if it has the slots: that figure is the speed-up which batching will give.",
                "concurrency-for-speedup",
                "It is a ratio of two numbers of tokens, worked out before anything runs.",
            ),
        )
    ),
    "It is the KV cache's tokens over the model's length: a worst case, and no limit. That cache "
    "holds about 94,000 tokens, and these requests need 40,000.",
)


def _clean_runs_show(case: ConcurrencyCase) -> Question:
    return Question(
        "clean_runs_show",
        Topic.CORRECTNESS,
        Level.SENIOR,
        "Under load, a reply was sometimes corrupted. You suspect a race between two CUDA streams, "
        f"switch the overlap off, and get {case.clean_runs} clean runs out of {case.clean_runs}. "
        "What does that show?",
        Choice(
            (
                Option("That corruption is now rarer than some bound. It may not be gone."),
                Option(
                    "That the fault is gone, since a race shows up quickly under load.",
                    "zero-means-never",
                    "A fault that strikes one run in several hundred would likely leave "
                    "these clean.",
                ),
                Option(
                    "That the race was the cause, since nothing else was changed at all.",
                    "timing-proves-cause",
                    "Switching off the overlap changes all the timing, which hides other "
                    "faults too.",
                ),
                Option(
                    "Nothing, since runs that do not fail carry no information.",
                    "clean-runs-say-nothing",
                    "They do rule out a high rate of failure.",
                ),
            )
        ),
        "Clean runs bound a rate from above. They never show that it is zero, nor why it fell.",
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
