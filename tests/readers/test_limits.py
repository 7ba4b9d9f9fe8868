"""What people type and pack: the right value or a message, within the limits of docs/limits.md."""

import json
import random
from dataclasses import replace

import msgspec
import pytest

from batchlab.core.lab import Chart
from batchlab.core.storage import FIXTURES
from batchlab.course.roster_file import read_roster
from batchlab.intake.downloads import find_uploads
from batchlab.marks import overrides
from batchlab.marks.mark import Mark
from batchlab.marks.report import Report, read_report
from batchlab.readers import manifest_folder
from batchlab.readers.documents import parse_document
from batchlab.readers.numbers import Kind, parse_number
from batchlab.readers.plain_yaml import YamlLimits
from batchlab.reports import moodle, pages
from batchlab_reference.errors import InputError
from batchlab_reference.formats import streaming_logs
from batchlab_reference.formats.gpu_probe import parse_probe
from batchlab_reference.formats.source import Source
from support import lay_out, python

RUBRIC = "format: 1\nlab: batching\npoints:\n  1: 5\n"
SHEET = "Id,Name,Group,Status,Grade,Max\nP 7,Ada,6.5940,Sent,,20.00\nP 8,Bo,6.5940,Sent,3,20.00\n"
METADATA = "submission_1:\n  :submitters:\n  - :name: Ada\n    :sid: '7'\n  :score: 0.0\n"
LOG = (
    "pulsar: profile: resolve 1.5s (h2d 1s)\npulsar: 4 tokens in 2s (2 tok/s)\npulsar: ids [1, 2]\n"
)
STEP = {"step": 1, "title": "", "status": "passed", "points": 1, "max_points": 2, "message": ""}
ENTRY = {"id": "7", "name": "Ada", "lab": "batching", "score": 1, "max_score": 2}
ENTRY["steps"] = [STEP | {"evidence": "replayed"}]
MARK = msgspec.convert(ENTRY | {"rubric": "lab", "workload": "", "sandbox": "redirect"}, Mark)


def rubric(text):
    return parse_document(text.encode(), "rubric.yaml", "rubric", YamlLimits(values=500))


@pytest.mark.parametrize(
    "text",
    [
        f"```yaml\n{RUBRIC}```\n",
        f"---\n{RUBRIC}---\n",
        RUBRIC.replace("  1: 5", "\t1: 5.0"),
        RUBRIC.replace("format: 1", "Format: &one 1").replace(" 1: 5", " *one : 005"),
    ],
)
def test_forms_of_yaml(text):
    assert rubric(text) == {"format": 1, "lab": "batching", "points": {"1": 5}}


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("limits: {disk_mb: 5.000}", r"line 5: limits.disk_mb: .* thousands separator\.$"),
        ("limits: {disk_mb: 7.5}", r"this is 7.5, but it should be a whole number\.$"),
        ("  two: 5", "'two' should be a step's number"),
        ("tolerances: {exact: 0,5}", "no value"),
        ("limits: {memory_mb: 1,024}", "keep commas out of numbers"),
        ("---\npoints: {2: 5}", "second document"),
        ("a: " + "[" * 21 + "]" * 21, "20 levels"),
        ("a: [" + "1," * 500 + "]", "over 500 keys and values"),
        ("a: &a " + "x" * 9999 + "\nb: [" + "*a," * 200 + "]", "with its aliases"),
        ("a: &a [*a]", "aliases of lists"),
    ],
    ids=lambda value: value[:20],
)
def test_yaml_that_is_refused(more, message):
    with pytest.raises(InputError, match=message):
        rubric(RUBRIC + more)


def test_yaml_is_read_without_libyaml(tmp_path):
    code = "import yaml; del yaml.CBaseLoader; from batchlab.cli import main; main()"
    run = python("-c", code, "start", "batching", tmp_path, "--course=fixtures")
    assert run.returncode == 0, run.stderr


def test_overrides_have_room_for_every_step_of_a_large_cohort():
    line = '    17: {points: 15, reason: "Showed the Poisson model in office hours."}\n'
    assert overrides.LIMITS.size > 10_000 * 20 * len(line)
    assert overrides.LIMITS.values > 10_000 * (2 + 20 * 6) + 5


@pytest.mark.parametrize("text", ["\uff10\uff0e\uff15", "0\uff0c5", "\u0660\u066b\u0665"])
def test_decimal_marks_of_other_keyboards(text):
    assert parse_number(text, Kind.PLAIN).value == 0.5


def test_gradescope_record_without_submitters_is_not_given_an_id(tmp_path):
    lay_out(tmp_path, {"submission_metadata.yml": f"{METADATA}submission_2:\n  :sub"})
    with pytest.raises(InputError, match="submitters of submission_2"):
        find_uploads(tmp_path, (), tmp_path / "out")


def fill(path, *ids):
    entries = [replace(MARK, id=id, ids={"moodle_id": id} if id == "7" else None) for id in ids]
    return moodle.filled(Report(entries), path, None)[:2]


@pytest.mark.parametrize(
    "text",
    [
        SHEET,
        SHEET.replace("20.00", "20"),
        f"sep=,\nLab 2,,,,,\n\n{SHEET},,,,,\n",
        SHEET.replace("Sent,3", "x" * 200_000 + ",3"),
    ],
    ids=["plain", "saved", "titled", "essay"],
)
def test_forms_of_worksheets(tmp_path, text):
    data, warnings = fill(lay_out(tmp_path, {"s": text}) / "s", "7")
    assert data.decode("utf-8-sig").splitlines()[1].startswith("P 7,Ada,6.5940,Sent,10.00,20")
    assert not warnings


def test_a_name_that_two_students_share_gets_no_grade(tmp_path):
    data, warnings = fill(
        lay_out(tmp_path, {"s": f"{SHEET}P 9,ADA,1,Sent,,20.00\n"}) / "s", "ada", "bo"
    )
    assert [line.split(",")[4] for line in data.decode().splitlines()[1:]] == ["", "10.00", ""]
    assert warnings == ["ada fits 2 rows, and is left out."]


def test_a_log_with_too_many_ids():
    ids = "1, " * (streaming_logs.MAX_IDS_CHARACTERS // 3 + 1)
    with pytest.raises(InputError, match="line 3: its token ids"):
        streaming_logs.read_streaming_log(Source(LOG.replace("1, ", ids), "log"))


@pytest.mark.parametrize("points", [[("1", 5e-324)], [("0", 1)], [("1", 1), ("inf", 2)], []])
def test_no_chart_stops_a_feedback_page(points):
    page = pages.feedback("", MARK, [Chart("", "", "", points, joined=True)], {}).decode()
    assert (page.count("<circle"), '"nan"' in page) == (len(points), False)


READERS = {
    "rubric.yaml": (RUBRIC, lambda p: parse_document(p.read_bytes(), str(p), "rubric")),
    "manifest.yaml": (
        "format: 1\nruns:\n- {file: a.json, seed: 1, rate: 2, settings: {budget: 8}}\n",
        lambda p: manifest_folder.read(p.parent),
    ),
    "overrides.yaml": (
        "format: 1\noverrides:\n  7:\n    1: {points: 1, reason: late}\n",
        lambda p: overrides.read(p.parent, {"7": {}}, {1: 1}),
    ),
    "roster.csv": ("id,name,email\n7,Ada,a@x\n8,Bo,b@x\n", read_roster),
    "worksheet.csv": (SHEET, read_roster),
    "sheet.csv": (SHEET, lambda p: fill(p, "7")),
    "submission_metadata.yml": (METADATA, lambda p: find_uploads(p.parent, (), p / "out")),
    "report.json": (json.dumps({"format": 1, "submissions": [ENTRY]}), read_report),
    "runs.log": (LOG, lambda p: streaming_logs.read_streaming_log(Source.open(p))),
    "probe.json": (
        (FIXTURES / "recordings" / "cpu-probe.json").read_text(),
        lambda p: parse_probe(p.read_bytes(), str(p)),
    ),
}
NOISE = [*"[]{},:#\"'\n\t\0-0\u00b2", "", "null", "1e999", "9" * 5000, "&a ", "*a", "? ", "\\ud800"]


@pytest.mark.parametrize("name", READERS)
def test_any_damage_is_read_or_refused_by_name(tmp_path, name):
    (whole, read), draw, refusals = READERS[name], random.Random(name), []
    read(lay_out(tmp_path, {name: whole}) / name)
    for _ in range(150):
        start = draw.randrange(len(whole))
        text = whole[:start] + draw.choice(NOISE) + whole[start + draw.choice((0, 1, 9)) :]
        try:
            read(lay_out(tmp_path, {name: text}) / name)
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all(name in message and len(message) < 600 for message in refusals)
