"""A mark is final when each fact is shown, or a person has decided."""

from dataclasses import replace

import pytest

from batchlab.core.result import Status
from batchlab.core.rules import Evidence
from batchlab.core.task import RubricName, Sandbox
from batchlab.marks import final, overrides, queue
from batchlab.marks.final import Fact
from batchlab.marks.mark import Mark, StepMark
from batchlab.marks.overrides import Decision
from batchlab.marks.report import Cohort, Report, SimilarGroup, gathered
from batchlab.reports import gradebooks
from terms import table

FAILED = {"status": Status.FAILED, "points": 0, "evidence": Evidence.UNVERIFIED}


def mark(step=None, **fields):
    one = replace(StepMark(1, "A", Status.PASSED, 10, 10, Evidence.REPLAYED, "So."), **step or {})
    plain = Mark("ada", "lab", RubricName.LAB, "", Sandbox.REDIRECT, (one,), upload="new")
    return replace(plain, **fields)


def cohort(*groups, digest="today"):
    return Cohort("lab", "course", "folders", True, False, [], list(groups), course_digest=digest)


@pytest.mark.parametrize(
    "step",
    [
        {},
        {"evidence": Evidence.RECOMPUTED},
        {"evidence": Evidence.UNVERIFIED, "awarded": True},
        FAILED,
        FAILED | {"status": Status.BLOCKED},
        FAILED | {"mistake": "unreadable-file", "nothing_to_read": True},
    ],
)
def test_a_step_that_is_shown_needs_nobody(step):
    assert (final.is_final(mark(step)), list(queue.items_of(mark(step)))) == (True, [])


@pytest.mark.parametrize(
    ("held", "fact", "key"),
    [
        (mark(doubts={"owner": "Who?"}), Fact.OWNER, "owner"),
        (mark(doubts={"copy": "Copied."}), Fact.OWNER, "copy"),
        (mark(doubts={"variant": "Which?"}), Fact.WORK, "variant"),
        (mark(doubts={"commit": "Which?"}), Fact.WORK, "commit"),
        (mark(FAILED | {"mistake": "broken-upload"}), Fact.WORK, "broken"),
        (mark(doubts={"time": "When?"}), Fact.TIME, "time"),
        (mark({"evidence": Evidence.UNVERIFIED}), Fact.EVIDENCE, "1"),
        (mark({"withheld": True, "points": 0}), Fact.EVIDENCE, "1"),
        (mark(FAILED | {"mistake": "unreadable-answer"}), Fact.EVIDENCE, "1"),
        (mark(FAILED | {"mistake": "unreadable-file"}), Fact.EVIDENCE, "1"),
        (mark(stale=True), Fact.CURRENT, "stale"),
        (mark(FAILED | {"status": Status.ERROR}), Fact.MACHINE, "1"),
    ],
)
def test_what_is_not_shown_waits_for_a_decision_on_this_upload(tmp_path, held, fact, key):
    (cause,), (item,) = final.causes(held), queue.waiting(Report([held]))
    assert (cause.fact, item.key, final.exportable([held])[0]) == (fact, key, [])
    assert bool(final.exportable([held], provisional=True)[0]) == (fact is Fact.EVIDENCE)
    (path := tmp_path / "gradebook.csv").write_bytes(gradebooks.plain(Report([held])))
    (row,) = table(path)
    assert (row["score"], row["not_final_because"]) == ("", cause.text)
    assert row["provisional_score"] == ("" if fact is Fact.MACHINE else str(held.score))

    decision = Decision(5 if key == "1" else None, None, "Seen.", "new")
    decided = overrides.applied(held, {key: decision})
    assert (final.exportable([decided]), queue.waiting(Report([decided]))) == (([decided], []), [])
    assert not final.is_final(overrides.applied(held, {key: decision._replace(upload="old")}))


def test_accepting_both_of_two_uploads_settles_neither():
    seen = {"doubts": {"owner": "Two uploads."}, "settled": {"owner": "Seen."}}
    report = gathered([mark(**seen), mark(id="ada #2", **seen), mark(id="bo #2")], cohort())
    assert [item.marks[0].id for item in queue.waiting(report)] == ["ada", "ada #2"]
    assert [cause.fact for cause in final.causes(report.submissions[1])] == [Fact.WORK]


@pytest.mark.parametrize(("digest", "is_final"), [("today", True), ("", False)])
def test_a_likeness_holds_back_only_marks_that_were_not_checked_for_copies(digest, is_final):
    report = gathered([mark()], cohort(SimilarGroup(["ada"], True, 0.8), digest=digest))
    assert final.is_final(report.submissions[0]) == is_final


@pytest.mark.parametrize("groups", [[], [SimilarGroup(["ada", "bo"], False, 0.9)]])
def test_a_note_on_similar_scripts_outlasts_a_new_upload(groups):
    noted = overrides.applied(mark(), {"similar": Decision(reason="Told the dean.", upload="old")})
    (item,) = queue.items(Report([noted, mark(id="bo")], cohort(*groups)))
    assert (item.note, item.decision is None) == ("Told the dean.", bool(groups))
