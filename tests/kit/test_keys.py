"""Which typed answers a key accepts, names as a mistake, or cannot read."""

import pytest

from batchlab.kit.choices import Choice, Option, Selection, Word
from batchlab.kit.figures import Figure, Labelled, Trap
from batchlab.kit.measurements.verdicts import Comparison, Verdicts
from batchlab.kit.questions import Miss, Unreadable
from batchlab.kit.typed_numbers import Unit
from batchlab_reference.solutions.comparison import verdict

LETTER = Choice((Option("A longer step", "long"), Option("A shorter step")), 1)
RUNS = Selection(frozenset({3, 6}), 8, Miss("", "too-few"), Miss("", "too-many"))
WORD = Word("no", {"yes": Miss("", "yes"), "no": Miss("", "no")})
LOW, HIGH = (100, 110, 120), (200, 210, 220)
TWO = Verdicts([Comparison(1, "at 1", LOW, HIGH), Comparison(2, "at 2", LOW, LOW)])
BY_CLIENTS = Verdicts([Comparison(0.5, "at 0.5", LOW, HIGH), Comparison(1500, "at 1500", LOW, LOW)])
TOKEN_MS, SPEED = Figure(0.045, Unit.MILLISECONDS), Figure(3, Unit.TOKENS_PER_SECOND)


def one(before, after):
    return Verdicts([Comparison(1, "at 1", before, after)])


def judged(key, typed):
    try:
        miss = key.judge(typed, 0.02)
    except Unreadable:
        return "refused"
    return (miss.mistake or "wrong") if miss else "right"


@pytest.mark.parametrize(
    ("key", "typed", "expected"),
    [
        (Figure(8.4, Unit.NUMBER), "8", "right"),
        (Figure(7.4, Unit.NUMBER), "7", "refused"),
        (Figure(1860, Unit.NUMBER, is_rough=True), "2000", "right"),
        (Figure(1860, Unit.NUMBER), "2000", "wrong"),
        (Figure(2400, Unit.NUMBER, is_rough=True), "2000", "refused"),
        (Figure(0.5, Unit.SHARE), "1/0", "refused"),
        (Figure(0.044, Unit.SHARE), "4%", "right"),
        (Figure(0.034, Unit.SHARE), "3%", "refused"),
        (Figure(0.3, Unit.TIME_CHANGE, slack=0.013), "31.3%", "right"),
        (Figure(0.3, Unit.TIME_CHANGE), "31.3%", "wrong"),
        (Figure(30.0, Unit.NUMBER), "-30", "wrong"),
        (Figure(0.3, Unit.SHARE), "130%", "wrong"),
        (Figure(145, Unit.MILLISECONDS), "0.1450", "wrong-unit"),
        (Figure(9212, Unit.COUNT), "9.213", "wrong"),
        (Figure(9212, Unit.COUNT), "9212.01", "refused"),
        (TOKEN_MS, "45 us/token", "right"),
        (TOKEN_MS, "0.000045 s a prompt token", "right"),
        (TOKEN_MS, "45 ms per 1000 tokens = 0.045 ms", "right"),
        (TOKEN_MS, "0.045 ms (45 ms per 1000 tokens)", "right"),
        (TOKEN_MS, "0.045 on average", "right"),
        (TOKEN_MS, "about 0.06 ms per token", "wrong"),
        (TOKEN_MS, "slope = 0.06", "wrong"),
        (TOKEN_MS, "0.045 msecs", "right"),
        (TOKEN_MS, "0.000045 \u0441", "refused"),
        (TOKEN_MS, "0.045 \u0441", "refused"),
        (TOKEN_MS, "45 ms per 1000 tokens", "refused"),
        (TOKEN_MS, "0.045 ms per 1000 tokens", "refused"),
        (TOKEN_MS, "0.045 ms per thousand tokens", "refused"),
        (TOKEN_MS, "0.72 ms/block", "refused"),
        (TOKEN_MS, "45 ms for 1000 tokens", "refused"),
        (TOKEN_MS, "45 (microseconds)", "refused"),
        (TOKEN_MS, "in us: 45", "refused"),
        (SPEED, "180 tokens a minute", "right"),
        (SPEED, "3 t/s", "right"),
        (SPEED, "4 tokens a second", "wrong"),
        (SPEED, "3 tokens per hour", "refused"),
        (SPEED, "3 tokens per step", "refused"),
        (Figure(12, Unit.GB_PER_SECOND), "12 MB", "refused"),
        (Figure(38400, Unit.NUMBER), "2400 blocks", "refused"),
        (Figure(38400, Unit.NUMBER), "2400 tokens", "wrong"),
        (Figure(256, Unit.COUNT), "256 Anfragen", "right"),
        (Figure(0.037, Unit.SHARE), "37 per mille", "refused"),
        (Figure(1500, Unit.NUMBER), "1,500", "right"),
        (Figure(1500, Unit.NUMBER), "1.500", "refused"),
        (Figure(1.5, Unit.NUMBER), "1,500", "refused"),
        (Figure(1.5, Unit.NUMBER), "1,50", "right"),
        (Figure(7, Unit.NUMBER), "1,500", "wrong"),
        (BY_CLIENTS, "0.25 -> 0.5: higher, 1,500: not confirmed", "right"),
        (BY_CLIENTS, "0.5: higher, 1.5.0: not confirmed", "refused"),
        (TWO, "higher at 1.0,2", "ranges-overlap"),
        (LETTER, "b) A", "refused"),
        (LETTER, "b) A longer", "refused"),
        (LETTER, "b) A lo", "right"),
        (WORD, "no y axis shows it", "right"),
        (RUNS, "3", "too-few"),
        (RUNS, "3, 7", "too-many"),
        (RUNS, "3, 6 (maybe 7)", "refused"),
        (TWO, "higher, not confirmed, I think", "refused"),
        (TWO, "higher x0, not confirmed", "refused"),
        (TWO, "0 to 1: higher, 1 -> 2: not confirmed", "right"),
        (TWO, "2: higher, not confirmed", "refused"),
        (TWO, "1: lower, 1: higher, 2: not confirmed", "refused"),
        (one(LOW, (120.5, 200, 900)), "not confirmed", "right"),
        (one(LOW, (121, 200, 900)), "not confirmed", "missed-difference"),
        (one(LOW[:2], HIGH), "higher", "too-few-seeds"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_key(key, typed, expected):
    assert judged(key, typed) == expected


@pytest.mark.parametrize(
    ("after", "expected"),
    [((1, 2, 99), "lower"), ((1, 2, 100), "not confirmed"), ((1, 2), "not confirmed")],
)
def test_a_fall_needs_three_seeds_a_side_and_a_gap(after, expected):
    assert verdict(LOW, after) == expected


@pytest.mark.parametrize(
    ("key", "answers"),
    [
        (RUNS, ["6", "1, 2, 3, 4, 5, 6, 7, 8"]),
        (TWO, ["higher, higher", "not confirmed, not confirmed"]),
        (
            Figure(5, Unit.COUNT, tuple(Trap(n, f"m{i}", "") for i, n in enumerate((5, 7, 7)))),
            ["7"],
        ),
    ],
)
def test_the_wrong_answers_that_an_audit_tries(key, answers):
    assert list(key.wrong_answers()) == answers


@pytest.mark.parametrize("budget", ["1500", "1,500", "1 500", "1_500", "1500.0"])
def test_a_labelled_number_is_read_as_any_other(budget):
    assert Labelled({"budget": ["budget"]}).read(f"Budget = {budget}.") == [1500]
