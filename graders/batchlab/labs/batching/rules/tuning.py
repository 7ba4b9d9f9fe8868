"""Step 8: the largest concurrency that keeps the TTFT target."""

from functools import partial

from batchlab.core.model import Evidence, Failed, Finding, Rule, Step
from batchlab.labs.batching.attempt import Attempt
from batchlab.labs.batching.concurrency import Models
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import TUNE
from batchlab.labs.batching.rules import files, provenance
from batchlab.labs.batching.rules.static import own_step_ms
from batchlab.readers.pairs import Values
from batchlab_reference.solutions.batching.model import STEP_MS, TARGET_TTFT_MS, Model

_TARGET, _CLIENTS, _THROUGHPUT = TUNE.fields


def _models(attempt: Attempt, model: Model) -> Models:
    return Models(model, own_step_ms(attempt) or STEP_MS)


def _confirmed(attempt: Attempt, model: Model, values: Values) -> bool:
    fits = partial(values[_THROUGHPUT].near, tolerance=attempt.model_tolerance)
    if attempt.is_reference(TUNE, values, model):
        return True
    clients = int(values[_CLIENTS].value)
    return clients > 0 and attempt.once(_models, model).confirms(clients, fits)


def _standing(attempt: Attempt) -> provenance.Standing:
    return provenance.Standing(TUNE, partial(_confirmed, attempt), partial(_confirmed, attempt))


def _clients(attempt: Attempt) -> int:
    return int(attempt.handed_in(TUNE)[_CLIENTS].value)


def _settled(attempt: Attempt) -> bool:
    """Whether the concurrency needs no further defence."""
    if _clients(attempt) == attempt.visible.tune[_CLIENTS]:
        return True
    return not attempt.strict and _confirmed(attempt, attempt.visible, attempt.handed_in(TUNE))


def _is_reference_run(attempt: Attempt) -> bool:
    """Whether the throughput is, to its last digit, the reference model's at that concurrency."""
    expected = attempt.visible.closed_loop_throughput(_clients(attempt))
    return attempt.handed_in(TUNE)[_THROUGHPUT].near(expected)


def _target(attempt: Attempt) -> None:
    target = attempt.handed_in(TUNE)[_TARGET]
    if abs(target.value - TARGET_TTFT_MS) > 1e-6:
        raise failure(
            f"tune.txt: target_ttft_ms={target}, but the lab's target is {TARGET_TTFT_MS} ms.",
            Mistake.SECONDS if target.value == TARGET_TTFT_MS / 1000 else None,
        )


def _target_is_met(attempt: Attempt) -> None:
    clients, everyone = _clients(attempt), len(attempt.visible.requests)
    # On real traces a long prompt may miss the target even alone. Then the answer is 0.
    if not min(1, attempt.visible.tune[_CLIENTS]) <= clients <= everyone:
        raise Failed(
            f"tune.txt: max_concurrency={clients}, but with {everyone} requests it lies between "
            f"1 and {everyone}. A request's TTFT grows with the prompts admitted beside it."
        )
    if clients < attempt.visible.tune[_CLIENTS] or _settled(attempt):
        return
    models = attempt.once(_models, attempt.visible)
    defensible = (models.shared_prefill, models.slot_bound, [everyone])
    if not attempt.strict and any(clients in answers for answers in defensible):
        return
    expected = files.reference(attempt, TUNE, [_CLIENTS])
    if any(answer - 2 <= clients <= answer for answer in models.by_the_mean):
        raise Failed(
            f"tune.txt: at {clients} clients the mean TTFT is under {TARGET_TTFT_MS} ms, "
            "but the p99 is not. The target is on the p99.",
            Mistake.MEAN_FOR_P99,
            expected,
        )
    where = "in the reference model" if attempt.strict else "in every model that we accept"
    raise Failed(
        f"tune.txt: at {clients} clients the p99 TTFT is over {TARGET_TTFT_MS} ms {where}. "
        "Requests that are admitted together wait for each other's prefill.",
        expected=expected,
    )


def _is_largest(attempt: Attempt) -> None:
    clients = _clients(attempt)
    if clients > attempt.visible.tune[_CLIENTS] or _settled(attempt):
        return
    if not attempt.strict:
        models = attempt.once(_models, attempt.visible)
        if clients in models.shared_prefill:
            return
        # Only random bursts go lower still, and they do not give the reference's throughput.
        if clients >= models.unluckiest_burst and not _is_reference_run(attempt):
            return
    raise failure(
        f"tune.txt: max_concurrency={clients} leaves the TTFT target with room to spare.",
        Mistake.NOT_MAXIMAL,
        expected=files.reference(attempt, TUNE, [_CLIENTS]),
    )


def _throughput_is_possible(attempt: Attempt) -> None:
    values, model, clients = attempt.handed_in(TUNE), attempt.visible, _clients(attempt)
    throughput, keys = values[_THROUGHPUT], [_THROUGHPUT]
    if attempt.is_reference(TUNE, values, model):
        return
    if not clients:
        raise files.misfit(attempt, TUNE, keys, None, "", "should be 0, with no clients")
    if throughput.value <= 0:
        raise files.misfit(attempt, TUNE, keys, None, "", "is not positive")
    usual = attempt.once(_models, model).closed_loop_throughputs(clients)

    def is_usual(times: float, tolerance: float) -> bool:
        return any(throughput.near(times * tps, tolerance) for tps in usual)

    if not is_usual(1, attempt.model_tolerance):
        for mistake, times in (
            (Mistake.PROMPTS_COUNTED, 1 + model.prompt_tokens / model.output_tokens),
            (Mistake.SECONDS, 1000),
            (Mistake.SECONDS, 0.001),
        ):
            if is_usual(times, attempt.model_tolerance / 4):
                raise files.misfit(attempt, TUNE, keys, mistake, "")

    def exceeds(step_ms: float) -> bool:
        ceiling = clients * 1000 / step_ms
        return throughput.value > ceiling and not throughput.near(ceiling, attempt.tolerance)

    # A student may turn to the 8 ms of step 7 here, having used another step time before.
    own = own_step_ms(attempt) or STEP_MS
    if exceeds(own) and (
        exceeds(STEP_MS)
        or not (
            not attempt.passed(2)
            or is_usual(1, attempt.task.rubric.tolerances["timing_model"])
            or provenance.reproduced_by(attempt, _standing(attempt))
        )
    ):
        problem = f"is more than {clients} clients can get at {own:.4g} ms a step"
        hint = "Each client gets one token a step at most."
        raise files.misfit(attempt, TUNE, keys, None, hint, problem)
    files.hold_to_reference(attempt, TUNE)


def _comes_from_workload(attempt: Attempt) -> Finding:
    finding, clients = provenance.judge(attempt, _standing(attempt)), _clients(attempt)
    best, hint = attempt.visible.tune[_CLIENTS], ""
    if clients == len(attempt.visible.requests) != best:
        hint = (
            "Every request fits only because your model does not share prefill. On a real server, "
            "prompts that are admitted together delay each other's first token."
        )
    elif finding.evidence is Evidence.UNVERIFIED and clients != best and _is_reference_run(attempt):
        hint = "The throughput is that of the reference model, in which " + (
            "more clients meet the target. Did you try every concurrency?"
            if clients < best
            else "this many clients miss the target. Is it the last that meets it, by the p99?"
        )
    return Finding(finding.evidence, f"{finding.note} {hint}".strip())


STEP_8 = Step(
    8,
    "Largest concurrency within the TTFT target",
    (
        files.readable(TUNE),
        Rule(f"target_ttft_ms is {TARGET_TTFT_MS}", _target),
        Rule(f"p99 TTFT <= {TARGET_TTFT_MS} ms at max_concurrency", _target_is_met),
        Rule("max_concurrency is the largest that meets the target", _is_largest),
        Rule("that many clients can reach the throughput", _throughput_is_possible),
        Rule("tune.txt comes from the workload", _comes_from_workload),
    ),
)
