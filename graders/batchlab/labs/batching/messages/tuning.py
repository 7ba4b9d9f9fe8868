"""Step 8: the largest concurrency that keeps the TTFT target."""

from functools import partial

from batchlab.kit import Evidence, Failed, Finding, Values
from batchlab.labs.batching.messages import files, provenance
from batchlab.labs.batching.messages.static import own_step_ms
from batchlab.labs.batching.messages.tuning_replays import TuningReplays
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import TUNE, Output
from batchlab.labs.batching.ttft_models import Models
from batchlab.labs.batching.work import BatchingWork, NoResult
from batchlab_reference.solutions.batching.model import STEP_MS, TARGET_TTFT_MS, Model

_TARGET, _CLIENTS, _THROUGHPUT = TUNE.fields


def _models(work: BatchingWork, model: Model) -> Models:
    return Models(model, own_step_ms(work) or STEP_MS)


def _confirmed(work: BatchingWork, model: Model, values: Values) -> bool:
    fits = partial(values[_THROUGHPUT].near, tolerance=work.model_tolerance)
    if work.is_reference(TUNE, values, model):
        return True
    count = int(values[_CLIENTS].value)
    return count > 0 and work.once(_models, model).confirms(count, fits)


def _expectation(work: BatchingWork) -> provenance.Expectation:
    confirmed = partial(_confirmed, work)

    def examine(writer: Output) -> bool:
        # The named models come last, since one model's slip is often another's right answer.
        try:
            return TuningReplays(work, writer, work.once(_models, work.visible)).confirm()
        except NoResult:
            return provenance.confirmed_on_both(work, confirmed, writer)

    return provenance.Expectation(TUNE, confirmed, examine)


def _is_by_the_mean(work: BatchingWork) -> bool:
    answers = work.once(_models, work.visible).by_the_mean
    return any(most - 2 <= clients(work) <= most for most in answers)


def _script_allows_more(work: BatchingWork) -> bool:
    """Long or random runs can go beyond the answers of the models that we know."""
    writer = not _is_by_the_mean(work) and provenance.reproduced_by(work, _expectation(work))
    if not writer:
        return False
    is_near = clients(work) < 1.4 * work.once(_models, work.visible).shared_prefill.stop
    return provenance.is_right(_expectation(work), writer) or (
        is_near and work.may_draw_requests(writer.script)
    )


def clients(work: BatchingWork) -> int:
    return int(work.handed_in(TUNE)[_CLIENTS].value)


def _is_reference_run(work: BatchingWork) -> bool:
    """Whether the throughput is, to its last digit, the reference model's at that concurrency."""
    expected = work.visible.closed_loop_throughput(clients(work))
    return work.handed_in(TUNE)[_THROUGHPUT].near(expected)


def why_target_is_not(work: BatchingWork, target_ms: int) -> Failed:
    target = work.handed_in(TUNE)[_TARGET]
    return failure(
        f"tune.txt: target_ttft_ms={target}, but the lab's target is {target_ms} ms.",
        Mistake.SECONDS if target.value == target_ms / 1000 else None,
    )


def why_impossible(work: BatchingWork) -> Failed:
    everyone = len(work.visible.requests)
    return Failed(
        f"tune.txt: max_concurrency={clients(work)}, but with {everyone} requests it lies between "
        f"1 and {everyone}. A request's TTFT grows with the prompts admitted beside it.",
        Mistake.MISSES_TARGET if clients(work) > 0 else Mistake.NOT_MAXIMAL,
    )


def a_reading_allows_more(work: BatchingWork) -> bool:
    models = work.once(_models, work.visible)
    return not work.strict and (
        _confirmed(work, work.visible, work.handed_in(TUNE))
        or clients(work) in (*models.shared_prefill, *models.slot_bound, len(work.visible.requests))
        or _script_allows_more(work)
    )


def why_too_many(work: BatchingWork) -> Failed:
    count, expected = clients(work), files.reference(work, TUNE, [_CLIENTS])
    if _is_by_the_mean(work):
        return Failed(
            f"tune.txt: at {count} clients the mean TTFT is under {TARGET_TTFT_MS} ms, "
            "but the p99 is not. The target is on the p99.",
            Mistake.MEAN_FOR_P99,
            expected,
        )
    where = "in the reference model" if work.strict else "in every model that shares prefill"
    return failure(
        f"tune.txt: at {count} clients the p99 TTFT is over {TARGET_TTFT_MS} ms {where}.",
        Mistake.MISSES_TARGET,
        expected=expected,
    )


def a_reading_allows_fewer(work: BatchingWork) -> bool:
    models = work.once(_models, work.visible)
    return not work.strict and (
        _confirmed(work, work.visible, work.handed_in(TUNE))
        or clients(work) in models.shared_prefill
        # Only random bursts go lower still, and they do not give the reference's throughput.
        or (clients(work) >= models.unluckiest_burst and not _is_reference_run(work))
        # Bursts in chunks go lowest. Replays then tell them from a sweep that stops early.
        or (
            clients(work) >= max(models.unluckiest_in_chunks, 3)
            and not _is_reference_run(work)
            and provenance.reproduced_by(work, _expectation(work)) is not None
        )
    )


def why_too_few(work: BatchingWork) -> Failed:
    return failure(
        f"tune.txt: max_concurrency={clients(work)} leaves the TTFT target with room to spare.",
        Mistake.NOT_MAXIMAL,
        expected=files.reference(work, TUNE, [_CLIENTS]),
    )


def check_throughput(work: BatchingWork) -> None:
    values, model, count = work.handed_in(TUNE), work.visible, clients(work)
    throughput, keys = values[_THROUGHPUT], [_THROUGHPUT]
    if work.is_reference(TUNE, values, model):
        return
    if not count:
        raise files.misfit(work, TUNE, keys, None, "", "should be 0, with no clients")
    if throughput.value <= 0:
        raise files.misfit(work, TUNE, keys, None, "", "is not positive")
    usual = work.once(_models, model).closed_loop_throughputs(count)

    def is_usual(times: float, tolerance: float) -> bool:
        return any(throughput.near(times * tps, tolerance) for tps in usual)

    if not is_usual(1, work.model_tolerance):
        for mistake, times in (
            (Mistake.PROMPTS_COUNTED, 1 + model.prompt_tokens / model.output_tokens),
            (Mistake.SECONDS, 1000),
            (Mistake.SECONDS, 0.001),
        ):
            if is_usual(times, work.model_tolerance / 4):
                raise files.misfit(work, TUNE, keys, mistake, "")

    def exceeds(step_ms: float) -> bool:
        ceiling = count * 1000 / step_ms
        return throughput.value > ceiling and not throughput.near(ceiling, work.tolerance)

    # A student may turn to the 8 ms of step 7 here, having used another step time before.
    own = own_step_ms(work) or STEP_MS
    if exceeds(own) and (
        exceeds(STEP_MS)
        or not (
            not work.passed(2)
            or is_usual(1, work.tolerances["timing_model"])
            or provenance.reproduced_by(work, _expectation(work))
        )
    ):
        problem = f"is more than {count} clients can get at {own:.4g} ms a step"
        raise files.misfit(work, TUNE, keys, Mistake.TOO_FAST, "", problem)
    files.hold_to_reference(work, TUNE)


def _check_is_not_one_off(work: BatchingWork) -> None:
    """A throughput that is the reference's to its last digit says which model was run."""
    count, answers = clients(work), work.once(_models, work.visible).closed_loop_answers
    if work.handed_in(TUNE)[_THROUGHPUT].rounding > 0.1 or not _is_reference_run(work):
        return
    problem = f"tune.txt: the throughput is that of {count} clients in a closed loop, where"
    expected = files.reference(work, TUNE, [_CLIENTS])
    if count == min(answers) - 1:
        raise failure(f"{problem} more meet the target.", Mistake.NOT_MAXIMAL, expected=expected)
    if count == max(answers) + 1:
        raise failure(f"{problem} they miss the target.", Mistake.FIRST_MISS, expected=expected)


def check_comes_from_workload(work: BatchingWork) -> Finding:
    finding, count = provenance.judge(work, _expectation(work)), clients(work)
    if finding.evidence is Evidence.UNVERIFIED and count:
        _check_is_not_one_off(work)
    if count == len(work.visible.requests) != work.visible.tune[_CLIENTS]:
        hint = (
            "Every request fits because your model does not share prefill. On a real server, "
            "prompts that are admitted together delay each other's first token."
        )
        return finding._replace(note=f"{finding.note} {hint}".strip())
    return finding
