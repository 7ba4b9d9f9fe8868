"""pulsar's logs."""

import json

import pytest

from batchlab.cli.inspect import as_json, as_text
from batchlab_reference.errors import InputError
from field_data import read_data
from interview_labs import variant_for
from support import conforms

RUN = """pulsar: loading models/tiny.gguf
pulsar: prompt ids [1, 1, 1, 1, 1, 1, 1, 1, 1]
pulsar: prefill 9 tokens in 2.00s
Some generated text.
pulsar: profile: gpu-wait 2.0s, resolve 1.5s (d2h 0.1s, lists 0.1s, host 0.2s, h2d 1s, other 0.1s)
pulsar: 20 tokens in 4.00s (5.00 tok/s), vram cache 60% hits, host cache 95% of remainder
pulsar: ids [1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
 11, 12, 13, 14, 15, 16, 17, 18, 19, 20]
"""


def inspected(text):
    found = json.loads(json.dumps(as_json(read_data(text.encode(), "runs.log"))))
    assert conforms(found, "inspection")
    return found


def test_the_cases_log_gives_the_published_figures():
    log = variant_for("expert-streaming").inputs()["runs.log"]
    runs = inspected(log.decode())["runs"]
    published = [2.91, 2.98, 1.93, 2.49, 3.06, 1.92, 3.34, 3.69]
    assert [run["tokens_per_s"] for run in runs] == pytest.approx(published, abs=0.011)
    assert [round(run["distinct_4grams"], 2) for run in runs] == [1, 1, 0.9, 1, 1, 0.57, 1, 1]
    assert [run["repetition"] for run in runs[2:6]] == ["mild", "none", "none", "loop"]
    assert "Warning: Run 6 loops" in "".join(as_text(read_data(log, "runs.log")))


def test_one_run():
    found = inspected(RUN)
    (run,) = found["runs"]
    assert (found["kind"], found["warnings"], run["repetition"]) == ("streaming-log", [], "none")
    assert (run["profile_s"], run["resolve_s"]["h2d"]) == ({"gpu-wait": 2, "resolve": 1.5}, 1)
    shares = [run[f"{tier}_share"] for tier in ("vram", "host", "disk")]
    assert shares == pytest.approx([0.6, 0.38, 0.02])


def test_a_run_without_its_ids_does_not_borrow_the_next_runs():
    found = inspected(RUN.partition("pulsar: ids")[0] + RUN + RUN[:-9] + "\npulsar: loading x")
    assert [run["repetition"] for run in found["runs"]] == [None, "none", None]
    assert "cut short" in found["warnings"][0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (RUN.partition("pulsar: 20")[0], "no run of pulsar finishes"),
        (RUN.replace("4.00s (5.00", "4,0"), "line 6: this result is cut short or garbled"),
        (RUN.replace("60%", "160%"), "more than 100%"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(InputError, match=words):
        inspected(text)
