"""The reference's values, each student's variant, and the audit."""

import hashlib
import json
import math
from itertools import combinations
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchlab.authoring import materials
from batchlab.authoring.audit import audit, verdict_on
from batchlab.core.lab import AuditCase
from batchlab.core.task import RubricName, Sandbox, Workload
from batchlab.course.settings import Course, load_course
from batchlab.labs.batching import workloads
from batchlab_reference.formats.workload import dump_rows
from batchlab_reference.simulator import slots
from batchlab_reference.simulator.metrics import interpolated, nearest_rank
from support import ALL_VARIANTS, BATCHING, EXAMPLE, WORKLOAD, conforms, graded_files, slow_except

COURSE = load_course(None)
DEFAULT = Workload(BATCHING.read_workload(WORKLOAD), "the default")


def variant(student, course=COURSE):
    return Workload(BATCHING.draw_variant(course.variant_seed(BATCHING, student)), student)


def test_reference_gives_the_published_values():
    expected = BATCHING.expected(DEFAULT.data)
    published = {
        "static.txt": [11338, 585.67, 0.2928],
        "compare.txt": [585.67, 1396.21, 2.384],
        "maxseqs.txt": [32, 32],
        "queue.csv": [0, 0, 1.136, 1748, 6.821, 5484, 10.148, 7534],
        "cost.txt": [1114.45, 424984, 0.9974],
        "tune.txt": [200, 17, 1403.20],
    }
    for name, values in published.items():
        assert list(expected[name].values()) == pytest.approx(values, rel=2e-4)
    assert conforms(json.loads((EXAMPLE.parent / "expected.json").read_text()), "expected")


@pytest.mark.parametrize("first", slow_except([0], range(0, 200 if ALL_VARIANTS else 20, 4)))
def test_reference_passes_strict_on_variants(first):
    for student in map(str, range(first, first + 4)):
        workload = variant(student)
        assert not BATCHING.workload_warnings(workload.data)
        files = materials.solution(BATCHING, workload.data)
        result = graded_files(BATCHING, files, workload, RubricName.STRICT, student)
        assert [step.message for step in result.steps if step.points < step.max_points] == []


@pytest.mark.slow
@pytest.mark.parametrize("rubric_name", RubricName)
def test_another_students_files_fail(rubric_name):
    for owner, copier in combinations(["ada", "bo", "chen"], 2):
        files = materials.solution(BATCHING, variant(owner).data)
        result = graded_files(BATCHING, files, variant(copier), rubric_name, copier)
        assert {step.step for step in result.steps if not step.points} == {2, 4, 6, 7, 8}


@pytest.mark.slow
@pytest.mark.parametrize("student", ["s11", *[None] * ALL_VARIANTS])
def test_audit_is_sound(student):
    workload = variant(student) if student else DEFAULT
    outcomes = list(audit(BATCHING, COURSE, workload, Sandbox.REDIRECT, student))
    assert [(o.case.title, o.detail) for o in outcomes if not o.sound] == []
    assert {outcome.case.mistake for outcome in outcomes} >= {
        *("different-requests", "mean-for-p99", "prompts-counted", "never-refilled", "cut-short"),
        *("mean-length", "prefill-decode-swapped", "seconds-for-milliseconds", "percentage"),
        *("not-maximal", "constants", "stale-or-other-variant"),
    }


def test_audit_reports_what_is_missed_misnamed_or_wrongly_failed():
    files = materials.solution(BATCHING, DEFAULT.data)
    right = graded_files(BATCHING, files, DEFAULT, RubricName.LAB)
    files["cost.txt"] = b""
    broken = graded_files(BATCHING, files, DEFAULT, RubricName.LAB)
    mistake = AuditCase("swap", mistake="prefill-decode-swapped", loses=(7,))
    assert verdict_on(mistake, right)[1:] == (False, "step 7 passes, and should not")
    assert "not named" in verdict_on(mistake, broken).detail
    assert not verdict_on(AuditCase("honest"), broken).sound


@pytest.mark.parametrize("outputs", [(90, 100), (10, 400)])
def test_the_right_answer_passes_on_a_trace_that_misses_the_thresholds(outputs):
    """No concurrency meets the target. With like outputs, batching gains little too."""
    draw = Random(0)
    rows = [
        {"prompt_tokens": draw.randint(3000, 6000), "output_tokens": draw.randint(*outputs)}
        for _ in range(60)
    ]
    workload = Workload(json.dumps(rows).encode(), "a trace")
    files = materials.solution(BATCHING, workload.data)
    assert b"max_concurrency=0 " in files["tune.txt"]
    assert graded_files(BATCHING, files, workload, RubricName.LAB).score == 100
    files["tune.txt"] = files["tune.txt"].replace(b"0.00", b"50")
    files["compare.txt"] = b"static_tps=1000 continuous_tps=1000 speedup=1"
    result = graded_files(BATCHING, files, workload, RubricName.LAB)
    assert [step.step for step in result.steps if step.status == "failed"] == [4, 8]


def test_variants_never_change():
    assert hashlib.sha256(b"".join(variant(str(n)).data for n in range(50))).hexdigest() == (
        "721cadec1dc83dfb0a15dcc2d7330bd4f93056bbb4c64242b7990057758df5e8"
    )


def test_variant_follows_the_course_and_student_but_not_the_secret():
    one, secret, other = (Course(COURSE.folder, *given) for given in (["a"], ["a", "s"], ["b"]))
    assert variant("Zoë", one).data == variant(" zoe\u0308", secret).data
    assert variant("ada", one).data not in (variant("bo", one).data, variant("ada", other).data)
    drawn = {
        workloads.draw_hidden(c.hidden_seed(BATCHING, "ada"), DEFAULT.data) for c in (one, secret)
    }
    assert len(drawn) == 2


@settings(max_examples=40)
@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=150),
    st.sampled_from([1, 3, 10, 30, 200]),
    st.sampled_from([1, 3, 10, 30, 200]),
)
def test_any_workload_gets_a_hidden_one_far_from_it(sizes, prompt_scale, output_scale):
    data = dump_rows(
        {"id": n, "prompt_tokens": prompt * prompt_scale, "output_tokens": output * output_scale}
        for n, (prompt, output) in enumerate(zip(sizes, reversed(sizes), strict=True))
    )
    drawn = workloads.draw_hidden("seed", data)
    hidden, visible = workloads.model_of(drawn), workloads.model_of(data)
    assert len(hidden.requests) == 100
    assert hidden.compare["speedup"] >= 2
    assert not math.isclose(hidden.compare["speedup"], visible.compare["speedup"], rel_tol=0.1)
    assert "id" in json.loads(drawn)[-1]
    assert all(isinstance(warning, str) for warning in BATCHING.workload_warnings(data))


def test_unsuitable_workload_is_warned_of():
    assert BATCHING.workload_warnings(DEFAULT.data) == []
    even = dump_rows([{"prompt_tokens": 200, "output_tokens": 50}] * 100)
    warnings = " ".join(BATCHING.workload_warnings(even))
    assert "step 4 is made for 1.8" in warnings
    assert "10 rps" in warnings


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(0, 5)), min_size=1), st.integers(1, 5))
def test_slot_schedule_matches_a_step_by_step_loop(requests, count):
    lengths = [length for length, _ in requests]
    ready = [sum(gap for _, gap in requests[: n + 1]) for n in range(len(requests))]
    running, starts, now, peak = [], [], 0, 0
    while len(starts) < len(lengths) or running:
        while len(starts) < len(lengths) and ready[len(starts)] <= now and len(running) < count:
            running.append(lengths[len(starts)])
            starts.append(now)
        peak = max(peak, len(running))
        running, now = [left - 1 for left in running if left > 1], now + 1
    schedule = slots.continuous(lengths, count, ready)
    assert schedule == (starts, now)
    assert slots.peak_running(lengths, schedule) == peak


def test_percentiles():
    values = list(range(100, 0, -1))
    assert (nearest_rank(values, 99), nearest_rank([7], 99)) == (99, 7)
    assert interpolated(values, 99) == pytest.approx(99.01)
