"""Dates as people type them in course.yaml, and what lateness costs."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from batchlab.course.settings import load_course
from batchlab.course.term import Deadline, LatePolicy, load_term
from batchlab.marks.late import after_penalty, lateness
from batchlab.marks.totals import weighted
from batchlab.readers.times import parse_time
from batchlab_reference.errors import InputError
from support import lay_out

DUE = datetime(2027, 2, 14, 4, 59, tzinfo=UTC)
ZONE = "timezone: America/New_York\n"
LAB = ZONE + "labs: {batching: {due: 2027-02-13 23:59}}\n"


@pytest.mark.parametrize(
    "text",
    [
        "2027-02-13 23:59",
        "2027-02-14T04:59:00Z",
        "2027-02-13 20:59:00.000000000 -08:00",
        "2027/02/13 11:59 pm",
        "Saturday, 13 February 2027, 11:59 PM",
        "Feb 13, 2027 11:59PM",
        "2/13/2027 23:59",
        "13.02.2027 23:59",
    ],
)
def test_a_time_in_any_usual_form(text):
    assert parse_time(text, ZoneInfo("America/New_York")) == DUE


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (LAB.replace(ZONE, ""), "labs.batching.due: .* has no time zone"),
        (LAB.replace("America/New_York", "EST"), "a region and a city"),
        (LAB.replace("New_York", "New_Yrok"), "as America/New_York does"),
        (LAB.replace(" 23:59", ""), "not a date with a time of day"),
        (LAB.replace("2027-02-13", "02/01/2027"), "could be either"),
        (LAB.replace("2027-02-13", "02.05.2027"), "could be either"),
        (LAB.replace("2027-02-13", "13/02/27"), "not a date with a time of day"),
        (LAB.replace("23:59", "13:59 pm"), "not a date with a time of day"),
        (LAB.replace("02-13 23:59", "03-14 02:30"), "skip or repeat"),
        (LAB.replace("02-13 23:59", "11-07 01:30"), "skip or repeat"),
        (LAB.replace("batching", "bacthing"), "no such lab"),
        (ZONE + "labs: {batching: {late: {max_days: 1}}}", "needs a due date"),
        (LAB + "extensions: {ada: {concurrency: 2027-03-01 10:00}}", "has a due date"),
        (LAB + "extensions: {ada: {batching: 2026-03-01 10:00}}", "before the lab's own"),
    ],
)
def test_dates_that_are_refused(tmp_path, settings, words):
    lay_out(tmp_path, {"course.yaml": f"format: 1\nname: c\n{settings}"})
    with pytest.raises(InputError, match=words):
        load_term(load_course(tmp_path))


@pytest.mark.parametrize(
    ("policy", "seconds", "score"),
    [
        (LatePolicy(10), 59, 60),
        (LatePolicy(10), 60, 51.5),
        (LatePolicy(10, 15), 15 * 60 + 59, 60),
        (LatePolicy(10, 15), 86_400 + 60, 43),
        (LatePolicy(10), 8 * 86_400, 0),
        (LatePolicy(max_days=0), 60, 0),
        (LatePolicy(10, platform_deducts=True), 86_400, 60),
        (None, 86_400, 60),
    ],
)
def test_what_is_left_of_60_points_of_85(policy, seconds, score):
    late = lateness(DUE + timedelta(seconds=seconds), Deadline(DUE, policy))
    assert repr(after_penalty(60, 85, late) if late else 60) == repr(score)


@pytest.mark.parametrize(
    ("due", "time", "percent"),
    [
        ("2026-10-31 20:00", "2026-11-01 20:00", 10),
        ("2026-10-31 20:00", "2026-11-01 20:01", 20),
        ("2026-11-01 01:30 -04:00", "2026-11-01 01:10 -05:00", 10),
        ("2027-03-13 20:00", "2027-03-14 20:01", 20),
    ],
)
def test_late_days_follow_the_courses_clock(due, time, percent):
    zone = ZoneInfo("America/New_York")
    deadline = Deadline(parse_time(due, zone), LatePolicy(10), zone)
    assert lateness(parse_time(time, zone), deadline).percent == percent


@pytest.mark.parametrize("trust", ["", "trust_commit_dates: false"])
def test_the_digest_that_stored_marks_hold(tmp_path, trust):
    lay_out(tmp_path, {"course.yaml": f"format: 1\nname: c\n{LAB}{trust}"})
    assert load_term(load_course(tmp_path)).digests == {"batching": "0be43d493cea9b72"}


@pytest.mark.parametrize(
    ("shares", "weights", "drop", "total"),
    [
        ([1, 0.5], [1, 3], 0, (62.5, [])),
        ([0.5, 0.5, 1], [1, 2, 1], 1, (75, [1])),
        ([0, 0.5, 1], [0, 1, 1], 1, (100, [1])),
        ([None, 1], [0, 1], 0, (100, [])),
        ([None, 1, 1], [1, 1, 1], 1, (None, [])),
    ],
)
def test_the_terms_total(shares, weights, drop, total):
    assert weighted(shares, weights, drop) == total
