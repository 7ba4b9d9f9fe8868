"""What the tests of the four interview labs share."""

from functools import cache

from batchlab import catalog
from batchlab.authoring import materials
from batchlab.core.task import RubricName
from batchlab.course.settings import load_course
from batchlab.kit.interview_lab import set_answer
from batchlab.kit.variant import variant_of
from support import graded_files

COURSE = load_course(None)
NAMES = ["token-budget", "concurrency", "moe-decode", "expert-streaming"]


def workload_of(name, student=None):
    lab = catalog.load(name)
    return COURSE.workload(lab, student) if student else COURSE.own_workload(lab)


def variant_for(name, student=None):
    return variant_of(catalog.load(name), workload_of(name, student).data)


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


def result_of(name, files, student=None, rubric_name=RubricName.LAB, replayer=None):
    lab, workload = catalog.load(name), workload_of(name, student)
    result = graded_files(lab, files, workload, rubric_name, student, replayer)
    assert not [step.message for step in result.steps if step.status == "error"]
    return result


def losses(name, files, student=None):
    """The message of each step that does not pass. The script is left out, to save its replays."""
    script = catalog.load(name).files[0]
    steps = result_of(name, without(files, script), student).steps
    return {s.step: s.message for s in steps if s.status != "passed" and script not in s.rule}
