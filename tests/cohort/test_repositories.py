"""A folder of git repositories."""

import hashlib
from datetime import UTC, datetime, timedelta

from support import contents, edit, lay_out
from terms import entries, git, grade, repository, run, set_up, table, work

POLICY = ", late: {percent_per_day: 10, max_days: 2}"
UNTRUSTED = f"labs: {{first: {{due: 2027-02-01 12:00Z{POLICY}}}}}\n"
SETTINGS = f"{UNTRUSTED}trust_commit_dates: true\n"
DUE = datetime(2027, 2, 1, 12, tzinfo=UTC)
EARLY, LATE, TOO_LATE = (DUE + timedelta(hours=hours) for hours in (-1, 1, 49))
FIRST, SECOND, NEXT_DAY = (DUE + timedelta(hours=hours) for hours in (-9, -5, 25))
README, PLOT = {"README.md": "Read me"}, {"plot.py": "print()"}


def marks(folder, *options):
    """Each score, with the causes of any doubt."""
    grade(folder, *options)
    found = entries(folder / "marks").items()
    return {id: (one["score"], " ".join(one.get("doubts", {}).values())) for id, one in found}


def check(found, expected):
    assert found.keys() == expected.keys()
    for id, (score, words) in expected.items():
        assert found[id][0] == score, id
        assert words in found[id][1] if words else not found[id][1], (id, found[id])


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
    for words in ("in no commit", "it has no commit"):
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


def test_merges_branches_and_commits_that_change_no_work(tmp_path):
    def pull(ada, bo, merged):
        """Both commit on time, and Bo merges late."""
        start = [(FIRST, README), (SECOND, ada, "ada", 1), (EARLY, bo, "main", 1)]
        return [*start, (LATE, merged, "main", 3, 2)]

    one, rest = {"one.txt": "7"}, {"two.txt": "14", "three.txt": "21"}
    histories = {
        "late-pull": pull(work(), PLOT, work() | PLOT),
        "halves": pull(one, rest, work()),
        "mends-in-the-merge": pull(one, {"two.txt": "14", "three.txt": "0"}, work()),
        "later-pull": [
            (FIRST, README),
            (LATE, one, "ada", 1),
            (LATE, rest, "main", 1),
            (NEXT_DAY, work(), "main", 3, 2),
        ],
        "other-branch": [(FIRST, README), (EARLY, work(), "dev", 1)],
        "no-main": [(EARLY, work(), "dev")],
        "better-branch": [(FIRST, work((1,))), (EARLY, work(), "dev", 1)],
        "squashed": [(FIRST, README), (SECOND, work((1,)), "dev", 1), (EARLY, work((1,)))],
        "bot": [(LATE, work()), (NEXT_DAY, work() | README | {".github/grade.yml": "on: push"})],
        "perhaps-work": [(LATE, work()), (NEXT_DAY, work() | PLOT)],
        "works-on": [(LATE, work((1,))), (NEXT_DAY, work())],
    }
    for name, commits in histories.items():
        repository(set_up(tmp_path, SETTINGS) / "up" / name, commits)
    expected = {
        "late-pull": (100, ""),
        "halves": (100, ""),
        "mends-in-the-merge": (30, "merged later"),
        "later-pull": (90, ""),
        "other-branch": (100, ""),
        "no-main": (100, ""),
        "better-branch": (50, "The branch dev has work"),
        "squashed": (50, ""),
        "bot": (90, ""),
        "perhaps-work": (80, "a change to plot.py costs late days"),
        "works-on": (80, ""),
    }
    check(marks(tmp_path), expected)
    assert entries(tmp_path / "marks")["bot"]["commit"] == git(
        tmp_path / "up/bot", "rev-parse", "HEAD"
    )


def test_clones_that_are_stored_otherwise_or_lack_a_part(tmp_path):
    up, hash = set_up(tmp_path, SETTINGS) / "up", hashlib.sha256(b"7").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{hash}\nsize 1\n"
    for name, stored in (("lfs", "7"), ("pointer", "another file")):
        clone = repository(up / name, [(EARLY, work() | {"one.txt": pointer})])
        lay_out(clone, {f".git/lfs/objects/{hash[:2]}/{hash[2:4]}/{hash}": stored})
    lay_out(up, {"lfs/one.txt": "7"})
    for name, last in (("shallow", EARLY), ("cut", LATE)):
        whole = repository(tmp_path / name, [(FIRST, work()), (last, work() | README)])
        git(up, "clone", "--depth=1", whole.as_uri())
    git(up, "init", "--object-format=sha256", "sha256")
    repository(up / "sha256", [(EARLY, work())])
    inner = git(repository(tmp_path / "inner", [(FIRST, work())]), "rev-parse", "HEAD")
    stream = f"commit refs/heads/main\ncommitter a <a@x> {EARLY.timestamp():.0f} +0000\ndata 0\n"
    for name in ("submodule", "not-cloned"):
        given = f"{stream}M 160000 {inner} lab\n".encode()
        git(repository(up / name, []), "fast-import", "--quiet", given=given)
    git(up, "clone", "--bare", tmp_path / "inner", "submodule/.git/modules/lab")
    expected = dict.fromkeys(("lfs", "shallow", "sha256", "submodule"), (100, ""))
    expected |= {"pointer": (50, "one.txt is in Git LFS"), "cut": (90, "is shallow")}
    check(marks(tmp_path), expected | {"not-cloned": (0, "The submodule lab")})


def test_commit_dates_count_only_if_they_are_trusted(tmp_path):
    up, course = set_up(tmp_path, UNTRUSTED) / "up", tmp_path / "course/course.yaml"
    repository(up / "ada", [(EARLY, work())])
    repository(up / "bo", [(FIRST, work((1,))), (EARLY, work())])
    found = marks(tmp_path)
    assert found["ada"] == found["bo"]
    assert "--times, or set `trust_commit_dates: true`" in found["ada"][1]
    said = grade(tmp_path)
    assert (said.count("trust_commit_dates"), "wait for a time: 2." in said) == (1, True)

    # Without a penalty, a date only chooses among versions of the work.
    edit(course, POLICY, "")
    check(marks(tmp_path), {"ada": (100, ""), "bo": (100, "trust_commit_dates")})
    edit(course, "labs:", "trust_commit_dates: true\nlabs:")
    assert "since it was graded" in run(tmp_path, "export", "canvas", "marks", "--out=g", expect=2)


def test_a_time_holds_until_the_work_in_the_repository_changes(tmp_path):
    def push(*commits):
        (tmp_path / "up/ada/.git/refs/heads/main").unlink(missing_ok=True)
        repository(tmp_path / "up/ada", [(FIRST, work((1,))), *commits])

    push()
    lay_out(set_up(tmp_path, SETTINGS), {"t.csv": "id,time\nada,2027-02-01 13:00Z"})
    assert marks(tmp_path, "--times=t.csv") == {"ada": (40, "")}
    push((TOO_LATE, work((1,)) | README))
    assert marks(tmp_path) == {"ada": (40, "")}
    push((EARLY, work()))
    check(marks(tmp_path), {"ada": (100, "given for earlier work")})
