"""The readers on damaged and oversized files. For a longer search: `damage_files(range(N))`."""

import json
import random
import re
import time
from collections import Counter

import pytest

from batchlab.cli import inspect as inspection
from batchlab_reference.errors import InputError
from batchlab_reference.formats import limits
from field_data import INVENTED, read_data
from support import python

FILES = {path.name: path.read_text() for path in sorted(INVENTED.iterdir()) if path.suffix != ".md"}
VALUE = re.compile(r'[\d.]+|"[^"]*"|\[[^][]*\]|\{[^{}]*\}|\w+|\n')
ODD = [
    *("", "null", "true", "[]", "{}", "[[]]", '{"a": 1}', '"x"', '"\\ud800"', '"', ",", "\n", ";"),
    *("-1", "0", "0.5", "1e29", "1e999", "1e-320", "NaN", "-Infinity", "9" * 400, "9" * 5000),
    *("\u00b2", "\u0663", "1_0", "0001-01-01 00:00+23:59", "9999-12-31", "#", "```", "[N/A]"),
]


def damaged(draw, text):
    for _ in range(draw.choice([1, 1, 2, 4])):
        if values := list(VALUE.finditer(text)):
            (start, end), other = draw.choice(values).span(), draw.choice(values)[0]
            new, head, tail = draw.choice(ODD), text[:start], text[end:]
            text = draw.choice(
                [head + new + tail] * 5
                + [head + other + tail, text.replace(other, new), head, text + text[start:]]
                + [text + draw.choice(list(FILES.values()))]
            )
    return text


def damage_files(seeds, files=FILES):
    """Any exception but a refusal that names the file is a fault."""
    seen = Counter()
    for seed in seeds:
        draw = random.Random(seed)
        try:
            contents = read_data(damaged(draw, draw.choice(list(files.values()))).encode(), "file")
        except InputError as error:
            seen[str(error)[:4]] += 1
            continue
        assert json.dumps(inspection.as_json(contents), allow_nan=False), seed
        assert list(inspection.as_text(contents)), seed
        seen["read"] += 1
    return seen


def test_a_damaged_file_is_read_or_refused_and_never_crashes():
    seen = damage_files(range(1000))
    assert seen.keys() == {"read", "file"}
    assert min(seen.values()) > 200


@pytest.mark.parametrize("name", FILES)
def test_a_file_cut_inside_a_line_is_never_taken_for_whole(name):
    text = FILES[name]
    for end in range(1, len(text)):
        if "\n" in text[end - 1 : end + 1]:
            continue
        try:
            found = inspection.as_json(read_data(text[:end].encode(), name))
        except InputError:
            continue
        warned = re.search("cut short|may be missing", " ".join(found["warnings"]))
        assert warned or text[:end].endswith("=" * 10), text[:end]


@pytest.mark.parametrize(
    ("piece", "times", "message"),
    [
        ("\0", limits.MAX_BYTES + 1, "too large"),
        ("a\n", limits.MAX_LINES + 1, "over 5,000,000 lines"),
        ("[0,0,0,0]", limits.MAX_JSON_MARKS // 4 + 1, "over 20,000,000 values"),
        (FILES["sglang.jsonl"], limits.MAX_RUNS // 2 + 1, "over 1,000 runs"),
        (FILES["table.txt"], limits.MAX_RUNS + 1, "over 1,000 runs"),
    ],
    ids=["bytes", "lines", "values", "results", "tables"],
)
def test_a_file_beyond_a_limit_is_refused(piece, times, message):
    with pytest.raises(InputError, match=f"large.txt: .*{message}"):
        read_data(piece.encode() * times, "large.txt")


def test_nesting_counts_brackets_outside_strings_only():
    def nested(depth):
        note = "[" * depth + json.dumps(["\\", '"' + "[{" * 99])[1:-1] + "]" * depth
        return f'{{"prompt_tokens": 1, "output_tokens": 2, "note": {note}}}'.encode()

    assert read_data(nested(limits.MAX_DEPTH - 1), "f").requests == [(1, 2)]
    with pytest.raises(InputError, match="the limit is 64 levels"):
        read_data(nested(limits.MAX_DEPTH), "f")


@pytest.mark.parametrize("piece", ["Decode batch ", "server_args=", "max_num_seqs", "[", " "])
def test_one_long_line_is_read_quickly(piece):
    """A search that starts over at each piece would take minutes."""
    start = time.process_time()
    log = read_data((FILES["sglang.log"] + piece * (300_000 // len(piece))).encode(), "f")
    assert log.tool == "SGLang"
    assert time.process_time() - start < 3


def test_graders_and_help_import_nothing_heavy():
    def loaded(code):
        return set(python("-c", f"import sys; {code}; print(*sys.modules)").stdout.split())

    heavy = {"numpy", "matplotlib", "jsonschema", "pytest", "scipy"}
    modules = ["batchlab_reference.formats.recognition", "batchlab.readers.manifest"]
    modules += ["batchlab_reference.formats.simulated_results"]
    assert loaded(f"import {', '.join(modules)}") & {*heavy, *modules} == set(modules)
    assert not loaded("import batchlab.readers.manifest") & {"ruamel.yaml", "filelock"}
    command = loaded("import batchlab.cli._app as app; app.build()")
    assert command & {*heavy, "yaml", "jinja2", "typer"} == {"typer"}
