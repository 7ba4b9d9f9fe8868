"""A worked example whose files change their names with the case."""

from batchlab import catalog
from batchlab.authoring import courses, regenerate
from batchlab.core.storage import write_folder
from batchlab.core.task import Sandbox
from batchlab.course.settings import load_course
from support import edit


def test_old_results_go_unless_someone_edited_them(tmp_path):
    lab = catalog.load("token-budget")
    courses.create_course(tmp_path, "c", exam=False)
    write_folder(tmp_path, courses.lab_files(lab, None))
    regenerate.plan(lab, load_course(tmp_path), Sandbox.REDIRECT).apply()
    sweep = tmp_path / lab.name / "example" / "sweep"
    (edited := min(sweep.glob("budget-16384*"))).write_text("mine")
    edit(tmp_path / lab.name / "case.yaml", "[2048, 16384]", "[2048, 8192]")
    regenerate.plan(lab, load_course(tmp_path), Sandbox.REDIRECT).apply()
    assert list(sweep.glob("budget-16384*")) == [edited]
