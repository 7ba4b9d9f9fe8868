"""An exam's course, its sealed folders, and their grades, without a subprocess."""

from batchlab import catalog
from batchlab.authoring import courses, materials
from batchlab.authoring.audit import grade_files
from batchlab.authoring.sealing import handed_out
from batchlab.core.storage import write_folder
from batchlab.core.task import Sandbox
from batchlab.course.assignment import Assignment
from batchlab.course.settings import SECRET, load_course
from batchlab.exam.plan import usual_steps


def exam_in(folder, name, steps=None, secret="a fixed secret"):
    lab = catalog.load(name)
    courses.create_course(folder, "hiring", exam=True)
    (folder / SECRET).write_text(secret)
    write_folder(folder, courses.lab_files(lab, steps or usual_steps(lab)))
    return lab, load_course(folder)


def sealed(lab, course, student="ada"):
    return handed_out(lab, course, course.workload(lab, student).data)


def solved(lab, course, student="ada"):
    workload = course.workload(lab, student).data
    return lab.inputs(workload) | materials.solution(lab, workload)


def marked(lab, course, files, student="ada"):
    assignment = Assignment(lab.name, course, course.rubric(lab), None, Sandbox.REDIRECT)
    return grade_files(assignment, files, student)
