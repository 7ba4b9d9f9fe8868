"""Work whose folders a platform dropped, whose files it numbered, or that came in several parts."""

import pytest

from batchlab.cohort.grading import expected_files
from batchlab.core.folder import Folder
from batchlab.intake.downloads import find_uploads
from batchlab.intake.uploads import opened
from batchlab.readers import manifest
from support import lay_out, zipped


def sweep(folder, *names):
    listing = manifest.dump([manifest.Entry(name, 1, concurrency=1) for name in names])
    return {f"{folder}/manifest.yaml": listing} | {f"{folder}/{n}": n.encode() for n in names}


TOP = {"capacity.py": b"import sim", "sim.py": b"1", "answers.yaml": b"a: 1", "own.log": b"log"}
STEPS = sweep("steps", "budget-8_graph-max-tokens-0_concurrency-1_seed-1.json")
SWEEP = sweep("sweep", "run.json", "run-1.json", "max-num-seqs-64_concurrency-8_seed-1.json")
WORK = TOP | STEPS | SWEEP


def flat(files):
    return {path.rpartition("/")[2]: data for path, data in files.items()}


def canvas(files, attempts=1):
    """Only the last attempt is downloaded, but every earlier name stays taken."""
    taken = set()
    for _ in range(attempts):
        sent = {}
        for path, data in files.items():
            stem, _, suffix = (name := path.rpartition("/")[2]).rpartition(".")
            copy = 0
            while name in taken:
                copy += 1
                name = f"{stem}-{copy}.{suffix}"
            taken.add(name)
            sent[f"ada_7_{len(taken)}_{name}"] = data
    return sent


def prefixed(prefix, files):
    return {prefix + path: data for path, data in files.items()}


def work_in(folder, files, lab="concurrency"):
    expected = expected_files(lab)
    (upload,) = find_uploads(lay_out(folder, files), expected.required, folder / "out").uploads
    with opened(upload, expected) as (work, notes):
        return Folder(work).contents, " ".join(notes)


@pytest.mark.parametrize(
    "files",
    [
        canvas(WORK),
        canvas(TOP | SWEEP | STEPS),
        canvas(WORK, attempts=2),
        canvas(WORK, attempts=3),
        canvas(TOP | {"sweep.zip": zipped(SWEEP), "steps.zip": zipped(flat(STEPS))}, attempts=2),
        canvas({"code.zip": zipped(TOP), "data.zip": zipped(prefixed("lab/", STEPS | SWEEP))}),
        canvas({"data.zip": zipped(STEPS | SWEEP), "code.zip": zipped(TOP)}),
        canvas({"capacity.py": TOP["capacity.py"], "all.zip": zipped(prefixed("lab/", WORK))}),
        prefixed("Ada_7_assignsubmission_file_", WORK),
        prefixed("ada/", TOP | STEPS | {"sweep.zip": zipped(SWEEP)}),
        {"ada.zip": zipped(TOP | STEPS | {"sweep.zip": zipped(SWEEP)})},
    ],
)
def test_the_work_is_put_together_again(tmp_path, files):
    assert work_in(tmp_path, files)[0].items() >= WORK.items()


def test_a_lone_sweep_stays_at_the_top_under_its_listed_names(tmp_path):
    own = {"planner.py": b"1", "answers.yml": b"a: 1"} | SWEEP
    found, _ = work_in(tmp_path, canvas(own, attempts=2), "token-budget")
    assert found.items() >= flat(own).items()


def test_a_numbered_script_is_no_copy_of_another(tmp_path):
    own = TOP | {"step.py": b"first", "step-5.py": b"fifth"}
    assert work_in(tmp_path, canvas(own))[0] == own


def test_a_backup_adds_nothing_to_whole_work(tmp_path):
    found, _ = work_in(tmp_path, prefixed("ada/", TOP | SWEEP | {"old.zip": zipped(WORK)}))
    assert found.keys() == {*TOP, *SWEEP, "old.zip"}


def test_a_torn_archive_beside_the_work_costs_only_itself(tmp_path):
    found, notes = work_in(tmp_path, canvas(TOP | {"sweep.zip": zipped(SWEEP)[:60]}))
    assert found == TOP
    assert "sweep.zip: the archive is damaged" in notes
