"""Write a lab's handout, input and starter files."""

import shlex

from batchlab import catalog
from batchlab.authoring import materials
from batchlab.authoring.sealing import handed_out
from batchlab.cli._options import CourseFolder, Destination, Force, LabName, Student
from batchlab.core.storage import write_folder
from batchlab.course.roster import folded
from batchlab.course.roster_file import load_roster
from batchlab.course.settings import load_course
from batchlab.course.term import load_term
from batchlab.readers import record
from batchlab_reference.errors import InputError


def command(
    name: LabName,
    folder: Destination,
    student: Student = None,
    course: CourseFolder = None,
    force: Force = False,
) -> None:
    lab, chosen = catalog.load(name), load_course(course)
    workload = chosen.workload(lab, student)
    if chosen.variants and not student:
        raise InputError(chosen.folder, "each student has a variant here. Pass --student=ID.")
    roster = load_roster(chosen)
    known = [one.id for one in roster.find(student)] if roster and student else [student or ""]
    deadline = load_term(chosen, roster).deadline(lab.name, known)
    note = {record.NAME: record.Record(lab.name, chosen.name, student).dump()}
    write_folder(folder, handed_out(lab, chosen, workload.data, deadline) | note, force=force)
    option = f" --course {shlex.quote(str(course))}" if course and not chosen.is_exam else ""
    print(
        f"{'Sealed' if chosen.is_exam else 'Started'} {lab.name} in {folder}, on {workload.source}."
    )
    if student and len(known) == 1 and folded(known[0]) != folded(student):
        print(f"  Warning: `handout` and `serve` use another variant, that of the id {known[0]}.")
    print(f"  Read:   {folder / materials.HANDOUT}")
    print(f"  Run:    batchlab run{option} {shlex.quote(str(folder / lab.files[0]))}")
    print(f"  Check:  batchlab check{option} {shlex.quote(str(folder))}")
