"""Make a course folder, with its rubrics and its secret."""

from typing import Annotated

from batchlab import catalog
from batchlab.authoring import materials, regenerate
from batchlab.cli._options import Destination, LabFilter, option
from batchlab.course.settings import RUBRIC, SECRET, load_course
from batchlab.sandbox.choice import choose_sandbox


def command(
    folder: Destination,
    name: Annotated[
        str | None, option("TEXT", "Students' variants follow from it. The default is DIR's name.")
    ] = None,
    lab: LabFilter = None,
) -> None:
    labs = catalog.load_all(lab)
    materials.create_course(folder, folder.resolve().name if name is None else name, labs)
    course = load_course(folder)
    for one in labs:
        regenerate.plan(one, course, choose_sandbox(None)).apply()
    print(f"Made the course {course.name} in {folder}. Keep {SECRET} from students.")
    print(f"After you change a lab's workload or {RUBRIC}:")
    print(f"  batchlab regenerate --course {folder}\n  batchlab audit --course {folder}")
