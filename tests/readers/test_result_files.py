"""Files as people save them give the clean file's numbers, or a message with the cause."""

import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batchlab.labs.batching.results import QUEUE, STATIC
from batchlab.readers.numbers import Kind, numbers_in, parse_number
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import decode
from support import BATCHING

PAIRS = "total_steps=11338 throughput_tps=1400 slot_util=0.293\n"
TABLE = "rps,avg_queue,p99_wait_ms\n5,0,0\n10,1.136,1748.5\n20,6.8,5484\n40,10.1,7534\n"


def read(result, saved):
    data = saved if isinstance(saved, bytes) else saved.encode()
    return {key: number.value for key, number in result.read(decode(data, result.name)).items()}


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.encode("utf-32"),
        lambda text: f"# résumé\n{text}".encode("cp1252"),
        lambda text: f"# 결과\n{text}".encode("cp949"),
        lambda text: text.replace("\n", "\r"),
        lambda text: f"\x1b[32m{text}\x1b[0m",
        lambda text: text.upper(),
        lambda text: f"INFO loading 100 requests\n{text}10 runs done in 3 s\n",
        lambda text: text * 2,
    ],
)
def test_encodings_and_surroundings(encode):
    assert read(STATIC, encode(PAIRS)) == read(STATIC, PAIRS)
    assert read(QUEUE, encode(TABLE)) == read(QUEUE, TABLE)


@pytest.mark.parametrize(
    "text",
    [
        "slot_util : 0.293\ntotal_steps = 11338\nthroughput_tps:1400",
        "total_steps=11338,throughput_tps=1.4e3,slot_util=.293,seed=1",
        "total_steps=11338 steps; throughput_tps=1400 tok/s; slot_util=29.3%",
        "total_steps=np.int64(11338) throughput_tps=np.float64(1400.0) slot_util=array(0.293)",
        '{"total_steps": 11338.0, "throughput_tps": "1400", "slot_util": 0.293}',
        "total_steps=11,338 throughput_tps=1,400.0 slot_util=29.3 %",
        "total_steps=11.338 throughput_tps=1.400,0 slot_util=0,293",
        "total_steps=11 338 throughput_tps=1.4k slot_util=0.293.",
        "- **total_steps**: 11338\n- `throughput_tps`: 1400 (8 ms)\n- slot_util: 0.293 # was 0.9",
        "# slot_util=0.9\nslot_util: computing\nmean_slot_util=0.5\nslot_util: 0.3\n" + PAIRS,
        "total_steps=11338 s=1 throughput_tps=1400 k=2 slot_util=0.293",
    ],
)
def test_forms_of_pairs(text):
    assert read(STATIC, text) == pytest.approx(read(STATIC, PAIRS))


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\n" + TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", ";"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", "   "),
        "# " + TABLE,
        re.sub(r"[^,\n]+", r'"\g<0>"', TABLE),
        "Queue by rps,,\n,,\n" + TABLE.replace("\n", "\n\n") + "80,20,9000\nTotal,1,2\n",
        ",rps,avg_queue,p99_wait_ms\n0,5.0,0,0\n1,10.0,1.136,1748.5\n2,20,6.8,5484\n3,40,10.1,7534",
        "rps,avg_queue,p99_wait_ms\n1,5,0,0\n2,10,1.136,1748.5\n3,20,6.8,5484\n4,40,10.1,7534",
        "P99 wait (ms), RPS, Avg Queue\n7534ms,40,10.1\n5.484 s,20,6.8\n1748.5,10,1.136\n0,5,0",
        "".join(f"| {line.replace(',', ' | ')} |\n" for line in TABLE.splitlines()),
    ],
)
def test_forms_of_tables(text):
    assert read(QUEUE, text) == pytest.approx(read(QUEUE, TABLE))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("slot_util", "\nslotutil", "line 2: slot_util is missing. Is 'slotutil' meant"),
        (" slot_util=0.293", "", "slot_util is missing. The file should read"),
        ("1400", "", "line 1: throughput_tps has no value"),
        ("1400", "<value>", "placeholder"),
        ("1400", "-inf", "not a finite number"),
        ("1400", "np.float64(nan)", "not a finite number"),
        ("1400", "1e999", "out of range"),
        ("1400", "1,400", "two ways"),
        ("1400", "1.4.0", "not a single number"),
        ("1400", "2800/2", "not a single number"),
        ("1400", "1300-1500", "not a single number"),
        ("1400", "14OO", "unit 'OO'"),
        ("1400", "1400 ms", "does not suit"),
        ("\n", "\n\nslot_util=0.5", "line 3: slot_util has two different values"),
    ],
)
def test_pairs_that_are_refused(old, new, message):
    with pytest.raises(InputError, match=rf"^static\.txt.*{re.escape(message)}"):
        read(STATIC, PAIRS.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("p99_wait_ms", "p99_wait", "line 1: the column p99_wait_ms is missing. Is 'p99_wait'"),
        ("rps,avg_queue,p99_wait_ms\n", "", "no header"),
        ("1.136", "1,136", "line 3: the row has 4 cells"),
        ("5484", '"5,484"', "two ways"),
        (",5484", "", "line 4: p99_wait_ms has no value"),
        ("5484", "NaN", "line 4: p99_wait_ms is NaN"),
        ("7534\n", "7534\n40,10.1,9000\n", "two different values"),
    ],
)
def test_tables_that_are_refused(old, new, message):
    with pytest.raises(InputError, match=rf"^queue\.csv.*{re.escape(message)}"):
        read(QUEUE, TABLE.replace(old, new))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{}", "JSON list"),
        ("[\n{,}]", "line 2: this is not valid JSON"),
        ('[{"prompt_tokens": 1}]', "request 1 has no output_tokens"),
        ('[{"prompt_tokens": 1, "output_tokens": 0}]', "output_tokens=0"),
        ('[{"prompt_tokens": true, "output_tokens": 1}]', "prompt_tokens=true"),
        ('[{"prompt_tokens": NaN, "output_tokens": 1}]', "prompt_tokens=NaN"),
        ('[{"prompt_tokens": 1, "prompt_tokens": 2}]', "two different values"),
        pytest.param("[" * 100_000, "nested too deeply|not valid JSON", id="deep"),
    ],
)
def test_workloads_that_are_refused(tmp_path, text, message):
    (tmp_path / "w.json").write_text(text)
    with pytest.raises(InputError, match=rf"w\.json.*({message})"):
        BATCHING.read_workload(tmp_path / "w.json")


@given(st.floats(1e-9, 1e9), st.sampled_from(["{!r}", "{:.2f}", "{:,.1f}", "{:.3e}", "{:g}"]))
def test_a_printed_number_is_read_within_its_rounding(value, form):
    assert parse_number(form.format(value), Kind.PLAIN).near(value)


PIECES = [*STATIC.fields, *QUEUE.fields, *"=:,;.\"' \n\t#%e-0159²٣", "nan", "ms", "40", "000"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.integers(0, 70))
def test_any_text_gives_finite_numbers_or_a_message(noise, place):
    for result, clean in ((STATIC, PAIRS), (QUEUE, TABLE)):
        with suppress(InputError):
            values = read(result, clean[:place] + noise + clean[place:])
            assert all(abs(value) < 1e18 for value in values.values())
    assert all(number.value >= 0 for number in numbers_in(noise))
