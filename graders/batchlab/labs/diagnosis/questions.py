"""The figures to find, each with its true value and the slips that lead elsewhere."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from batchlab.kit import Figure, Labelled, Level, Miss, Question, Topic, Trap, Unit, Word
from batchlab.labs.diagnosis.variants import CONNECTION_POOL, tightest_limit
from batchlab_reference.solutions.diagnosis.model import (
    MAX_MODEL_LEN,
    DiagnosisCase,
    Server,
    best_run,
    burst,
    job_limits,
    most_clients,
    run_job,
)

_USUAL_TOLERANCE = 0.1
_LEAST_BUDGET = 32
_SETTINGS = {"max_num_seqs": ("seqs", "slots"), "max_num_batched_tokens": ("tokens", "budget")}
_OWN_POOL = Trap(
    CONNECTION_POOL, "client-pool", "That is how many connections many HTTP clients open at most."
)


@dataclass(frozen=True, kw_only=True)
class Measured(Figure):
    hint: str
    """For a wrong answer that no known slip explains."""
    tolerance_share: float = 1
    client_ms: int = 0
    """What a client and a network may add."""

    def judge(self, typed: str, tolerance: float) -> Miss | None:
        tolerance *= self.tolerance_share
        slower = tuple(self.value + ms for ms in range(1, self.client_ms + 1))
        miss = Figure(self.value, self.unit, self.traps, slower).judge(typed, tolerance)
        if not miss or miss.mistake:
            return miss
        within = f", within {tolerance * 100:g}%" * bool(tolerance)
        return Miss(f"That is not the server's figure{within}. {self.hint}")

    def wrong_answers(self) -> Iterator[str]:
        """Those that are named alike at the usual tolerance and at none."""
        for typed in super().wrong_answers():
            if (miss := self.judge(typed, _USUAL_TOLERANCE)) and miss == self.judge(typed, 0):
                yield typed


@dataclass(frozen=True)
class Deployment(Labelled):
    case: DiagnosisCase
    share_of_best: float = 1

    @property
    def answer(self) -> str:
        return typed_settings(*best_run(self.case)[:2])

    def judge(self, typed: str, tolerance: float) -> Miss | None:
        slots, budget = self.read(typed)
        if budget < _LEAST_BUDGET:
            return Miss("So small a budget gives far too little throughput.", "too-cautious")
        run = run_job(self.case, slots, budget)
        if run.preemptions:
            why = "The pool runs out, and requests are preempted. A request grows as it decodes."
            return Miss(why, "pool-overfilled")
        if not run.meets(self.case.job):
            why = "The p99 ITL is over the target. Every running stream waits for a full step."
            return Miss(why, "steps-too-long")
        if run.output_tps < self.share_of_best * best_run(self.case).output_tps:
            why = (
                f"The target is met, but at under {self.share_of_best:.0%} of the best throughput."
            )
            return Miss(why, "too-cautious")
        return None

    def wrong_answers(self) -> Iterator[str]:
        slots, budget = job_limits(self.case.server, self.case.job)
        tries = (2 * slots, 4 * budget), (slots, 2 * budget), (slots // 3 + 1, budget)
        return (typed for pair in tries if self.judge(typed := typed_settings(*pair), 0))


def typed_settings(slots: int, budget: int) -> str:
    return f"max_num_seqs={slots}, max_num_batched_tokens={budget}"


def questions(case: DiagnosisCase) -> list[Question]:
    return [*_costs(case.server), *_limits(case.server), *_cache(case), *_loads(case)]


def _costs(server: Server) -> Iterator[Question]:
    step_ms, budget = server.step_of(1), server.max_num_batched_tokens
    rate = Trap(1000 / step_ms, "rate-for-time", "That is tokens a second. Give a step's time.")
    yield Question(
        "decode_step_ms",
        Topic.EVIDENCE,
        Level.BASE,
        "How long does a decode step take, with one stream running?",
        Measured(
            step_ms,
            Unit.MILLISECONDS,
            (rate,),
            hint="Time the gaps of one long reply, and leave out its first token.",
        ),
        "Each step gives a running stream one token, so the gaps of a lone stream are the steps.",
    )
    why = "A TTFT also holds the fixed cost of every step that the prompt takes."
    ttft = Trap(server.step_of(budget) / budget, "ttft-for-prefill", why)
    yield Question(
        "prompt_token_ms",
        Topic.EVIDENCE,
        Level.BASE,
        "How much longer does a step take for each prompt token in it?",
        Measured(
            server.token_ms,
            Unit.MILLISECONDS,
            (ttft,),
            hint="Take the steps' fixed cost out, and send no prompt that a cache may have seen.",
        ),
        "TTFT rises by this much for each token, and by a step's fixed cost for each new chunk.",
    )


def _limits(server: Server) -> Iterator[Question]:
    slots, budget, pool = server.max_num_seqs, server.max_num_batched_tokens, server.kv_tokens
    waiter = Trap(slots + 1, "off-by-one", "That counts the first request that had to wait.")
    yield Question(
        "running_limit",
        Topic.CAPACITY,
        Level.BASE,
        "How many requests can run at once, when memory is no limit?",
        Measured(
            slots,
            Unit.COUNT,
            (*[_OWN_POOL] * (slots > CONNECTION_POOL), waiter),
            hint="Count those that get a token before any ends, and keep the prompts short.",
        ),
        "With short prompts and long replies, only the slots keep a request waiting.",
    )
    why = "A step's fixed cost buys no tokens. Take it out before you divide."
    stall = Trap(server.step_of(budget) / server.token_ms, "stall-for-tokens", why)
    yield Question(
        "budget_tokens",
        Topic.SCHEDULING,
        Level.SENIOR,
        "How many tokens can one step compute at most?",
        Measured(
            budget,
            Unit.NUMBER,
            (stall,),
            hint="A stream that runs beside a long prompt shows every step of it.",
        ),
        "A long prompt fills steps, and a stream beside it shows their number and their length.",
    )
    context = Trap(MAX_MODEL_LEN, "context-for-kv", "That is the limit on one request.")
    yield Question(
        "kv_tokens",
        Topic.CAPACITY,
        Level.SENIOR,
        "How many tokens does the KV pool hold?",
        Measured(
            pool,
            Unit.NUMBER,
            (context,),
            hint="Fill it with prompts that share nothing, and let none of them finish.",
        ),
        "A request waits, with slots to spare, when its prompt does not fit in what is left.",
    )


def _cache(case: DiagnosisCase) -> Iterator[Question]:
    server, chat = case.server, case.chat
    cold_ms = server.prefill_ms(chat.system_tokens + chat.question_tokens)
    block = server.settings.block_size
    new_tokens = chat.question_tokens + chat.system_tokens % block
    warm_ms = server.prefill_ms(new_tokens) if server.prefix_caching else cold_ms
    compare = Miss("Compare a prompt that the server has just seen with a new one of its length.")
    yield Question(
        "prefix_caching",
        Topic.EVIDENCE,
        Level.BASE,
        "Does the server cache prefixes?",
        Word("yes" if server.prefix_caching else "no", {"yes": compare, "no": compare}),
        "With a cache, a prompt's second TTFT is about one short step.",
    )
    why = "That is the time of a prompt that was all in the cache. Change the question each time."
    repeated = [Trap(server.step_of(block), "repeated-prompt", why)] * server.prefix_caching
    why = "That is the time with the system prompt in the cache. Begin with a new word."
    cached = [Trap(warm_ms, "warm-for-cold", why)] * server.prefix_caching
    for name, when, value, traps in (
        ("cold_ttft_ms", "has never seen", cold_ms, cached + repeated),
        ("warm_ttft_ms", "has just served another request with", warm_ms, repeated),
    ):
        yield Question(
            name,
            Topic.EVIDENCE,
            Level.SENIOR,
            f"What is the TTFT of one chat request, if the idle server {when} its system prompt?",
            Measured(
                value,
                Unit.MILLISECONDS,
                tuple(traps),
                hint="Send one at a time on an open connection, and take the fastest of a few.",
            ),
            "A cache saves the system prompt's tokens, and the steps that they would fill.",
        )


def _loads(case: DiagnosisCase) -> Iterator[Question]:
    server, chat = case.server, case.chat
    limits = {
        "slots": Miss("Compare the requests that started with the limit on running requests."),
        "kv": Miss("Compare what those requests hold, shared blocks once, with the pool."),
        "prefill": Miss("If that were the limit, first tokens would keep coming at an even pace."),
    }
    spellings = {
        "slots": ("slot", "max_num_seqs", "running"),
        "kv": ("pool", "memory", "kv_tokens"),
        "prefill": ("budget", "compute", "max_num_batched_tokens"),
    }
    yield Question(
        "binds",
        Topic.CAPACITY,
        Level.SENIOR,
        "Clients each send one chat request at the same moment, to an idle server that has seen "
        "the system prompt. As you add clients, what first takes the p99 TTFT past the target: "
        "the slots, the KV pool, or the time that prefill takes?",
        Word(tightest_limit(case), limits, spellings),
        "Each limit allows some number of clients, and the least of the three binds.",
    )
    ttfts, target = burst(server, chat, chat.system_tokens), chat.p99_ttft_ms
    clients = most_clients(ttfts, target)
    alike = burst(server, chat, chat.system_tokens + chat.question_tokens)
    traps = (
        Trap(most_clients(ttfts, target, fmean), "mean-for-p99", "That holds for the mean TTFT."),
        Trap(most_clients(alike, target), "repeated-prompt", "Give each client its own question."),
        *[_OWN_POOL] * (clients > CONNECTION_POOL),
    )
    yield Question(
        "most_clients",
        Topic.CAPACITY,
        Level.SENIOR,
        "What is the most clients in such a burst with a p99 TTFT within the target?",
        Measured(
            clients,
            Unit.NUMBER,
            traps,
            hint="Let the server go idle between bursts, and let every reply run to its length.",
        ),
        "Requests start in order, so the p99 of a burst is about the TTFT of its last request.",
    )
    yield Question(
        "deploy",
        Topic.SCHEDULING,
        Level.STAFF,
        "You will restart this server for the job, with the same costs and the same pool. Which "
        "limit on running requests, and which token budget, do you give it?",
        Deployment(_SETTINGS, case),
        "The pool bounds the requests at their full length, and the ITL target bounds the budget.",
    )
