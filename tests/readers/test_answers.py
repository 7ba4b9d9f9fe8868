"""answers.yaml as people type it: read rightly, or refused with the line and the cause."""

import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from batchlab.kit.choices import Choice, Option, Selection, Word
from batchlab.kit.figures import Figure, Trap
from batchlab.kit.measurements.verdicts import Comparison, Verdicts
from batchlab.kit.questions import Miss, Unreadable
from batchlab.kit.typed_numbers import Unit
from batchlab.readers.answers import Answers
from batchlab_reference.errors import InputError
from interview_labs import losses, result_of, solved

LAB = "token-budget"
MISS = Miss("No.", "named")
KEYS = {
    "rise": Figure(798 / 574 - 1, Unit.TIME_CHANGE, (Trap(0.28, "wrong-base", "Why."),)),
    "fall": Figure(906 / 1145 - 1, Unit.TIME_CHANGE),
    "slower": Figure(-0.373, Unit.RATE_CHANGE),
    "tiny": Figure(0.000431, Unit.SHARE),
    "time": Figure(1145, Unit.MILLISECONDS),
    "count": Figure(9212, Unit.COUNT),
    "about": Figure(1933.6, Unit.NUMBER),
    "link": Figure(12.0, Unit.GB_PER_SECOND),
    "flops": Figure(0.0708, Unit.TFLOPS),
    "speed": Figure(2.98, Unit.TOKENS_PER_SECOND),
    "letter": Choice((Option("Yes. One.", "x"), Option("No. Two."), Option("No. Three.", "y")), 1),
    "word": Word("no", {"yes": MISS, "no": MISS}),
    "card": Word("RTX 3090", {"V100": MISS, "RTX 3090": MISS}, {"RTX 3090": ["3090"]}),
    "runs": Selection(frozenset({3, 6}), 8, MISS, MISS),
    "verdicts": Verdicts(
        [
            Comparison(0.5, "at 0.5", (1, 2, 3), (4, 5, 6)),
            Comparison(1, "at 1", (1, 2, 4), (3, 5, 6)),
            Comparison(2, "at 2", (4, 5, 6), (1, 2, 3)),
        ]
    ),
}
RIGHT = {
    "rise": "39%|+39 %|39|0.39|39.0 percent|39,0%|1.39x|~39%|about 39%|up 39%|39% (574 to 798 ms)",
    "fall": "-21%|\u221221%|\u201321 %|- 21%|21% lower|down 21%|-0.209|21% faster|a drop of 21%",
    "slower": "-37%|37% slower|-37.3",
    "tiny": "0.04%|0.043|0.00043|4.3e-4|1/2320|1 in 2320|.04 %",
    "time": "1145|1,145|1,145 ms|1.145 s|1 145ms|1.1 s|1100|1.145e3",
    "count": "9212|9,212|9.212|9_212 tokens|9212.0",
    "about": "about 1,935|1934 requests|1.9k|1900",
    "link": "12|12 GB/s|12gb/s|12000 MB/s|11.18 GiB/s|96 Gb/s|96 Gbps",
    "flops": "0.0708|70.8 GFLOPS|0.071 TFLOP/s|7.08e10 FLOPS",
    "speed": "2.98 tok/s|3|2,98|179 tokens/min|2.98 tokens per second",
    "letter": "b|B|b)|(B)|b.|option b|b) No. Two.|no, two|b - it is not a)|b because a step "
    "is long",
    "word": "no|No.|NO|n|false|no, the clock is steady|no (2398 to 2411)|no because it is steady",
    "card": "3090|NVIDIA RTX 3090|the 3090, not the V100|3090 because the V100 has four lanes",
    "runs": "3, 6|6 3|runs 3 and 6|#3 & #6|3 (mild), 6 (loop)",
    "verdicts": "higher, not confirmed, lower|Higher; Not-Confirmed; LOWER|higher, "
    "unconfirmed, and lower"
    "|2: lower, 0.5: higher, 1.0: not confirmed|0,5: higher; 1: tie; 2: lower"
    "|confirmed, not confirmed, confirmed lower",
}
WRONG = {
    "rise": "28%|-39%|139%|1.39|41%|39% lower|3.9%|0",
    "fall": "21%|21% slower|-26%",
    "slower": "37% faster|37",
    "tiny": "0|0%|0.05%|0.1%|4%",
    "time": "1145 s|1e3|1200|11.45",
    "count": "9213|9.2k|-9212",
    "about": "2000|1800",
    "link": "12 MB/s|12 Gb/s|12 GiB/s",
    "flops": "0.09|70.8",
    "letter": "a|C)|Yes. One.",
    "word": "yes|TRUE|yes, it moved",
    "runs": "3|3, 6, 7|none",
    "verdicts": "higher, higher, lower|higher, confirmed, lower|lower, not confirmed, lower"
    "|not confirmed, not confirmed, lower|0.5: lower, 1: not confirmed, 2: higher",
}
REFUSED = {
    "rise": "lots|39% or 21%|30-40%|39, 21|39 ms|nan|798/574|39 to 41|0.4|not 39%|39% (or "
    "28%)|39 \u00b1 9%|-39% higher|+39% lower|1.39x faster",
    "count": "9212%|all of them|9212.5|9212, 9213",
    "time": "1 s|1,145 s",
    "link": "12 ms",
    "letter": "d|a or b|b, c|b) or c)|b) Yes. One.|a step is long|2|bb|yes"
    "|b, or maybe c|b - maybe c|b) No. Three|b, and also c",
    "word": "maybe|yes, no|yes/no|yes or no|not really|no, not sure|there is no doubt",
    "card": "3090, and also V100|not the 3090|not the V100|3090 (or V100)",
    "runs": "9|3-6|the loops|3.6",
    "verdicts": "higher|higher, lower|higher, not higher, lower|higher, same, lower"
    "|0.5: higher, 1: not confirmed, 3: lower|higher or lower, not confirmed, lower",
}


def cases(table):
    pairs = [(name, typed) for name, texts in table.items() for typed in texts.split("|")]
    return pytest.mark.parametrize(("name", "typed"), pairs)


@cases(RIGHT)
def test_right(name, typed):
    assert KEYS[name].judge(typed, 0.02) is None


@cases(WRONG)
def test_wrong(name, typed):
    assert isinstance(KEYS[name].judge(typed, 0.02), Miss)


@cases(REFUSED)
def test_refused(name, typed):
    with pytest.raises(Unreadable):
        KEYS[name].judge(typed, 0.02)


@pytest.mark.parametrize(
    ("name", "typed", "mistake"),
    [
        ("rise", "28%", "wrong-base"),
        ("rise", "-39%", "wrong-sign"),
        ("rise", "139%", "ratio-for-change"),
        ("rise", "50%", None),
        ("time", "1145 s", "wrong-unit"),
        ("verdicts", "higher, higher, lower", "ranges-overlap"),
        ("verdicts", "lower, not confirmed, lower", "wrong-way"),
        ("verdicts", "not confirmed, not confirmed, lower", "missed-difference"),
    ],
)
def test_the_mistake_is_named(name, typed, mistake):
    assert KEYS[name].judge(typed, 0.02).mistake == mistake


def read(text):
    answers = Answers(text.encode(), ["gain", "runs"])
    return [[answer.text for answer in answers.given(key)] for key in ("gain", "runs")]


@pytest.mark.parametrize(
    "text",
    [
        "gain: 39%\nruns: 3, 6",
        "GAIN:\t39%  # a comment\n\tRuns : [3, 6]",
        "gain:39%\nruns = 3, 6",
        "gain: \u201c39%\u201d\nruns:\n  - 3\n  - 6",
        "gain:\n39%\nruns:\n- 3\n- 6",
        "gain:\n  runs: 3, 6\ngain: 39%",
        "step 1:\n  gain: 39%\nstep 2:\n  runs: 3, 6",
        "- gain: 39%\n- runs: 3, 6",
        "```yaml\n---\ngain: 39%\n---\nruns: 3, 6\n```",
        'gain: 39%\nnotes: I think: "this\n  and: that\nruns: 3, 6',
        "notes: |\n  gain: 5% at first\ngain: 39%\nruns: 3, 6",
        "gain: 39%\nruns: #3, #6\nnotes:\n  gain: I was unsure",
        "gain: 39%\nruns: 3, 6\nnotes: hm\n  gain: I was: unsure",
        "My answers\ngain: 39%\nruns: 3, 6",
        '{"gain": "39%", "runs": [3, 6]}',
        "gain: TODO\ngain: 39%\nruns: 3, 6\nruns:",
    ],
)
def test_layouts(text):
    assert read(text) == [["39%"], ["3, 6"]]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(": ", ":\t").upper().encode(),
        lambda text: yaml.safe_dump(yaml.safe_load(text)).encode(),
        lambda text: json.dumps(yaml.safe_load(text), indent=2).encode(),
    ],
)
def test_a_sheet_saved_another_way_earns_the_same(save):
    files = solved(LAB)
    assert losses(LAB, files | {"answers.yaml": save(files["answers.yaml"].decode())}) == {}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("+39%", "+39%\nitl_change: 0.39", None),
        ("+39%", "+39%\nitl_change: 28%", "line 12: itl_change has two different answers"),
        ("+39%", "28%\nitl_change: 39%", "here and on line 11"),
        ("+39%", "+39%\nsee: [the\n  table", None),
        ("+39%", '"+39%\nas the table shows', "line 12: this line and the answer to itl_change"),
        ("+39%", "", "line 11: itl_change is not answered yet"),
        ("+39%", "big", "line 11: itl_change is 'big'. Give a percentage"),
        ("itl_change: +39%", "itl_chnage: +39%", "Is 'itl_chnage' meant to be itl_change?"),
        ("itl_change: +39%", "", "there is no line for itl_change"),
    ],
)
def test_one_line_costs_one_step(old, new, words):
    files = solved(LAB)
    files["answers.yaml"] = files["answers.yaml"].replace(old.encode(), new.encode())
    lost = losses(LAB, files)
    assert list(lost) == ([1] if words else [])
    assert not words or words in lost[1]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b"\x01\x02", "binary"),
        (b"format: 2", "newer batchlab"),
        (b"#" * 200_000, "too large"),
    ],
    ids=["empty", "binary", "newer", "large"],
)
def test_an_unreadable_sheet_costs_only_the_steps_that_need_it(data, words):
    steps = result_of(LAB, solved(LAB) | {"answers.yaml": data}).steps
    assert [step.step for step in steps if step.points] == [6, 7, 8]
    assert words in steps[0].message


def test_aliases_and_nesting_are_not_expanded():
    bomb = "".join(f"k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * 9)}]\n" for n in range(30))
    assert read(f"k0: &k0 [x]\n{bomb}gain: 39%\nruns: {'[' * 50_000}") == [["39%"], ["[" * 50_000]]


def test_the_expected_answer_is_shown_only_when_asked_for():
    assert "39" not in losses(LAB, solved(LAB, itl_change="50%"))[1]


PIECES = [*"[]{}&*!|>'\"#:,-=%\t\n ", "gain", "runs", "notes", "\n  ", "3", "0.5", "higher", "b"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=30).map("".join))
def test_any_text_is_read_or_refused(text):
    with suppress(InputError):
        assert len(read(text)) == 2
    for key in KEYS.values():
        with suppress(Unreadable):
            assert isinstance(key.judge(text, 0.02), Miss | None)
