"""`batchlab solve`."""

from batchlab.cli._options import CourseFolder, Destination, Force, LabName, Student, WorkloadFile


def command(
    name: LabName,
    folder: Destination,
    student: Student = None,
    workload: WorkloadFile = None,
    course: CourseFolder = None,
    force: Force = False,
) -> None:
    """Write a complete submission, by running the reference solution."""
    from batchlab import catalog
    from batchlab.authoring import materials
    from batchlab.core.storage import write_folder
    from batchlab.course.assignment import choose_workload, open_course
    from batchlab.readers import record

    lab, chosen = catalog.load(name), open_course(course)
    used = choose_workload(lab, chosen, student, workload)
    note = {record.NAME: record.Record(lab.name, chosen.name, student).dump()}
    files = {**lab.inputs(used.data), **materials.solution(lab, used.data), **note}
    write_folder(folder, files, replace=force)
    print(f"Solved {lab.name} in {folder}, on {used.source}.")
