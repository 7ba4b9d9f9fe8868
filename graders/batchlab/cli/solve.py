"""Write a complete submission with the reference solution."""

from batchlab import catalog
from batchlab.authoring import courses, materials
from batchlab.cli._options import CourseFolder, Destination, Force, LabName, Student, WorkloadFile
from batchlab.core.storage import write_folder
from batchlab.course.settings import load_course
from batchlab.readers import record


def command(
    name: LabName,
    folder: Destination,
    student: Student = None,
    workload: WorkloadFile = None,
    course: CourseFolder = None,
    force: Force = False,
) -> None:
    lab, chosen = catalog.load(name), load_course(course)
    used = chosen.workload(lab, student, workload)
    note = {record.NAME: record.Record(lab.name, chosen.name, student).dump()}
    files = {**lab.inputs(used.data), **materials.solution(lab, used.data), **note}
    if chosen.is_exam:
        courses.make_private(folder)
    write_folder(folder, files, force=force)
    print(f"Solved {lab.name} in {folder}, on {used.source}.")
