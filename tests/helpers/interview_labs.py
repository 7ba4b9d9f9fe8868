"""What the tests of the four interview labs share."""

from functools import cache

from batchlab import catalog
from batchlab.authoring import materials
from batchlab.authoring.audit import grade_files
from batchlab.core.model import Sandbox, Standard
from batchlab.course.assignment import choose_workload, course_workload
from batchlab.course.settings import load_course
from batchlab.steps.audit import set_answer

COURSE = load_course(None)
NAMES = ["token-budget", "concurrency", "moe-decode", "expert-streaming"]


def workload_of(name, student=None):
    lab = catalog.load(name)
    return choose_workload(lab, COURSE, student) if student else course_workload(lab, COURSE)


def paper_of(name, student=None):
    return catalog.load(name).paper(workload_of(name, student).data)


@cache
def _solution(name, student):
    return materials.solution(catalog.load(name), workload_of(name, student).data)


def solved(name, student=None, **answers):
    files = dict(_solution(name, student))
    for key, typed in answers.items():
        set_answer(key, typed, files)
    return files


def without(files, prefix):
    return {name: data for name, data in files.items() if not name.startswith(prefix)}


def result_of(name, files, student=None, standard=Standard.LAB):
    lab, workload = catalog.load(name), workload_of(name, student)
    result = grade_files(lab, COURSE, files, workload, Sandbox.REDIRECT, standard, student)
    assert not [step.message for step in result.steps if step.status == "error"]
    return result


def losses(name, files, student=None):
    """The message of each step that does not pass. The script is left out, to save its replays."""
    script = catalog.load(name).files[0]
    steps = result_of(name, without(files, script), student).steps
    return {s.step: s.message for s in steps if s.status != "passed" and script not in s.rule}
