"""Grading the labs `engine` and `repair`, whole or a step at a time."""

import json
import tempfile
from functools import cache, partial
from pathlib import Path

from batchlab import kit
from batchlab.core.grading import Grading
from batchlab.core.task import Sandbox, Workload
from batchlab.course.assignment import Assignment
from batchlab.course.settings import load_course
from batchlab_reference.solutions.engine import sources
from batchlab_reference.solutions.engine.suite import Suite, in_process
from support import lay_out


def variant(lab, student):
    return load_course().workload(lab, student).data


def exam_variant(lab, student):
    return json.dumps(lab.exam_workload(kit.Draw(student))).encode()


def judged(lab, workload, files, steps=None, student="ada"):
    """The results of those steps, or of all, by number. The student decides the hidden cases."""
    course = load_course()
    settings = (course.rubric(lab), Workload(workload, "a test"), Sandbox.REDIRECT)
    with tempfile.TemporaryDirectory() as folder:
        task = Assignment(lab.name, course, *settings).task(
            "t", lay_out(Path(folder), files), student
        )
        grading = Grading(lab, task)
        results = {n: grading.step(n) for n in steps or [step.number for step in lab.steps]}
    assert not [step.message for step in results.values() if step.status == "error"]
    return results


@cache
def suite_of(seed=0, rules=None):
    return Suite(partial(kit.Draw, seed), rules)


def failure_in_process(files, step, seed=0, rules=None):
    """Quicker than `judged`, for files that we trust. No earlier step is borrowed."""
    suite = suite_of(seed, rules)
    ours = sources.files((part.file for part in sources.PARTS.values()), suite.changes)
    modules = sources.Modules(ours | files | suite.supplied())
    return suite.failure(step, in_process(modules, suite.job(step)))


def failures(results):
    return {number: step.message for number, step in results.items() if step.status != "passed"}
