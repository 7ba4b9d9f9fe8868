"""A course's secret stays out of feedback, and out of the reach of the code that is checked."""

import json
from dataclasses import replace

import pytest

from batchlab import kit
from batchlab.core.grading import Grading, grade
from batchlab.core.script_run import ScriptRun
from batchlab.core.task import Sandbox
from batchlab.course.assignment import Assignment
from batchlab.course.self_check import Options, resolve
from batchlab.course.settings import load_course
from batchlab.sandbox import bubblewrap
from batchlab_reference.errors import InputError
from interview_labs import solved
from support import batchlab, lay_out
from terms import set_up

OWN = "one\ntwo\n"
WRONG = b"""seen = []
def solve(scenario):
    seen.append(scenario)
    return right(scenario) | ({} if len(seen) <= 4 else dict.fromkeys(right(scenario), len(seen)))
"""


class Echo(kit.Lab):
    """Wherever it can speak, it quotes the hidden workload."""

    name, title, files = "echo", "Echo", ("echo.py",)

    def draw(self, draw):
        return draw.whole(10**8, 10**9)

    def explain(self, mistake):
        return "It echoes."

    def notes(self, work):
        return [str(work.hidden_workload)]

    def charts(self, work):
        return [kit.Chart(str(work.hidden_workload), "", "", ())]


def outcome(folder, on_secret, on_public, verdict=lambda said: kit.Finding("replayed", said)):
    """The step, and the jobs. Each of the two gives a script's run from its input."""
    lab, course, jobs = Echo(), load_course(set_up(folder) / "course"), []
    lab.add_step(
        1,
        "",
        [
            kit.Rule(
                "runs", lambda work: verdict(work.run("echo.py", work.hidden_workload).text("out"))
            )
        ],
    )
    bundled, work = (
        resolve(Options(folder, "moe-decode"))[1],
        lay_out(folder / "up", {"echo.py": OWN}),
    )
    seeds = course.hidden_seed(lab, None), course.public_seed(lab, None)
    secret, public = (str(json.loads(lab.draw_variant(seed))) for seed in seeds)

    def replayer(job):
        jobs.append(job)
        return [(on_secret if job.input.decode() == secret else on_public)(job.input.decode())]

    task = replace(
        bundled, folder=work, hidden_seed=seeds[0], public_seed=seeds[1], replayer=replayer
    )
    grading = Grading(lab, replace(task, workload=task.workload._replace(data=b"1")))
    result = grading.result()
    [step] = result.steps
    assert secret not in repr((step.message, result.notes, grading.charts()))
    return replace(
        step,
        message=step.message.replace(public, "PUBLIC"),
        detail=step.detail and step.detail.replace(secret, "SECRET"),
    ), jobs


def prints(given):
    return ScriptRun("echo.py", 0, stdout=given.encode())


def crashes(line="2", kind="ValueError"):
    said = f'File "echo.py", line {line}\n{kind}: @'
    return lambda given: ScriptRun("echo.py", 1, stderr=said.replace("@", given))


@pytest.mark.parametrize(
    ("on_secret", "on_public", "ending"),
    [
        (prints, prints, "PUBLIC"),
        (prints, crashes(), "has a note on this step."),
        (
            crashes(),
            crashes(),
            "crashed at line 2: ValueError.",
        ),
        (crashes(), prints, "shown. echo.py crashed at line 2 with ValueError."),
        (crashes(kind="E@"), prints, "shown. echo.py crashed at line 2."),
        (crashes(line="@"), prints, "shown. The mistake is script-failed. It echoes."),
    ],
)
def test_the_student_reads_what_their_own_check_would_say(tmp_path, on_secret, on_public, ending):
    step, _ = outcome(tmp_path, on_secret, on_public)
    assert (step.message.endswith(ending), "SECRET" in step.detail) == (True, True)
    assert step.points == step.max_points * (on_secret is prints)


def test_an_error_that_does_not_depend_on_the_input_is_given_whole(tmp_path):
    step, _ = outcome(tmp_path, *[lambda _: crashes()("no such key")] * 2)
    assert (step.message.endswith("ValueError: no such key."), step.detail) == (True, None)


def test_a_bug_in_the_lab_quotes_nothing_either(tmp_path):
    step, _ = outcome(tmp_path, prints, prints, lambda said: {}[said])
    assert (step.status, "KeyError: 'PUBLIC'" in step.message) == ("error", True)


def test_a_silent_pass_is_not_replayed_again_and_an_endless_loop_only_briefly(tmp_path):
    assert len(outcome(tmp_path, prints, prints, lambda _: kit.REPLAYED)[1]) == 1
    hangs = [lambda _: ScriptRun("echo.py", -9, "time")] * 2
    step, jobs = outcome(tmp_path, *hangs)
    assert ([job.limits.seconds for job in jobs], step.detail) == ([60, 6], None)


def test_a_course_gives_the_words_of_the_students_own_check(tmp_path):
    course = load_course(set_up(tmp_path) / "course")
    script = (files := solved("moe-decode"))["admission.py"]
    script = script.replace(b"def solve(", b"def right(").replace(
        b"if __name__", WRONG + b"if __name__"
    )
    lab, task = resolve(
        Options(lay_out(tmp_path / "up", files | {"admission.py": script}), "moe-decode")
    )
    settings = (task.rubric, task.workload, Sandbox.REDIRECT)
    marked, own = (
        grade(lab, Assignment(lab.name, one, *settings).task("", task.folder, None)).steps[6]
        for one in (course, course._replace(secret=""))
    )
    assert marked.message == own.message != marked.detail
    assert ("has not seen. For {" in marked.detail, own.detail) == (True, None)


@pytest.mark.parametrize("more", [{}, {"checks/sealed.json": "{}"}])
def test_a_check_beside_a_secret_needs_isolation(tmp_path, monkeypatch, more):
    monkeypatch.setattr(bubblewrap, "obstacle", lambda: "bubblewrap is not installed")
    work = lay_out(set_up(tmp_path) / "up", {"static.py": ""} | more)
    with pytest.raises(InputError, match="--allow-unisolated"):
        resolve(Options(work, course=tmp_path / "course"))


@pytest.mark.parametrize("command", [["check", "up"], ["check", "up", "-k", "step1"]])
def test_it_goes_on_when_allowed_or_with_no_secret(tmp_path, command):
    lay_out(set_up(tmp_path), {"up/one.txt": "7", "up/two.txt": "14", "up/three.txt": "21"})

    def code(*more):
        options = ("--lab=first", "--course=course", "--sandbox=redirect", *more)
        return batchlab(*command, *options, cwd=tmp_path, BATCHLAB_LABS="labs").returncode

    assert (code() > 1, code("--allow-unisolated")) == (True, 0)
    (tmp_path / "course/secret.txt").unlink()
    assert code() == 0
