"""A folder of git repositories."""

from datetime import UTC, datetime, timedelta

from support import contents, lay_out
from terms import entries, git, grade, repository, set_up, table, work

SETTINGS = "labs: {first: {due: 2027-02-01 12:00Z, late: {percent_per_day: 10, max_days: 2}}}"
DUE = datetime(2027, 2, 1, 12, tzinfo=UTC)
EARLY, LATE, TOO_LATE = (DUE + timedelta(hours=hours) for hours in (-1, 1, 49))


def test_which_commit_is_graded(tmp_path):
    histories = {
        "spoils": [(EARLY, work()), (LATE, work(()))],
        "mends": [(EARLY, work((1,))), (LATE, work())],
        "too-late": [(EARLY, work((1,))), (TOO_LATE, work())],
        "starts-late": [(EARLY, {"README.md": ""}), (LATE, work()), (TOO_LATE, work(()))],
        "uncommitted": [(EARLY, work((1,)))],
        "empty": [],
    }
    for name, commits in histories.items():
        repository(set_up(tmp_path, SETTINGS) / "up" / name, commits)
    repository(tmp_path / "up/bare.git", [(EARLY, work(prefix="a b/"))], bare=True)
    said = grade(lay_out(tmp_path, work(prefix="up/uncommitted/")))
    found = entries(tmp_path / "marks")
    assert {id: (entry["score"], "doubts" in entry) for id, entry in found.items()} == {
        "spoils": (100, False),
        "mends": (50, True),
        "too-late": (50, False),
        "starts-late": (90, False),
        "uncommitted": (50, True),
        "empty": (0, True),
        "bare": (100, False),
    }
    assert found["spoils"]["commit"] == git(tmp_path / "up/spoils", "rev-parse", "HEAD~")
    for words in ("Students can set a commit's date", "in no commit", "it has no commit"):
        assert words in said

    grade(lay_out(tmp_path, {"t.csv": "id,time\nmends,2027-02-01 13:00Z"}), "--times=t.csv")
    mends = entries(tmp_path / "marks")["mends"]
    assert (mends["score"], "doubts" in mends) == (90, False)


def test_a_waiver_chooses_no_commit_and_accepting_a_commit_waives_nothing(tmp_path):
    histories = {
        "mends": [(EARLY, work((1,))), (LATE, work())],
        "too-late": [(EARLY, work((1,))), (TOO_LATE, work())],
        "uncommitted": [(LATE, work((1,)))],
    }
    for name, commits in histories.items():
        repository(set_up(tmp_path, SETTINGS) / "up" / name, commits)
    grade(lay_out(tmp_path, work(prefix="up/uncommitted/")))
    with (tmp_path / "marks/overrides.yaml").open("a") as file:
        file.write("  mends: {late: {reason: Ill}}\n  too-late: {late: {reason: Ill}}\n")
        file.write("  uncommitted: {commit: {reason: Seen}}\n")
    assert "the commit that was graded is on time" in grade(tmp_path)
    assert [row["score"] for row in table(tmp_path / "marks/gradebook.csv")] == ["", "", "40"]


def test_a_repositorys_hooks_configuration_and_attributes_have_no_effect(tmp_path):
    attributes = {".gitattributes": "* filter=own diff=own export-ignore"}
    clone = repository(set_up(tmp_path, SETTINGS) / "up/ada", [(EARLY, work() | attributes)])
    script = f"#!/bin/sh\ntouch '{tmp_path}/ran'\n"
    for hook in ("post-checkout", "reference-transaction", "post-index-change"):
        (lay_out(clone, {f".git/hooks/{hook}": script}) / ".git/hooks" / hook).chmod(0o755)
    for key in ("core.fsmonitor", "core.pager", "filter.own.smudge", "diff.own.textconv"):
        git(clone, "config", key, clone / ".git/hooks/post-checkout")
    # git stops at this line, if it reads the file at all.
    lay_out(clone, {".git/config": (clone / ".git/config").read_text() + "[not closed"})
    before = contents(clone)
    grade(tmp_path)
    ada = entries(tmp_path / "marks")["ada"]
    assert (ada["score"], "commit" in ada, (tmp_path / "ran").exists()) == (100, True, False)
    assert contents(clone) == before
