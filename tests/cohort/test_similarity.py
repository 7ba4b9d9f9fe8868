import ast
import builtins

import pytest

from batchlab import catalog
from batchlab.cohort.similarity import clusters, copied, fingerprints, pack
from batchlab.core.folder import Folder
from batchlab.core.storage import FIXTURES, files_in
from support import BATCHING, EXAMPLE, SUBMISSIONS

STARTER = files_in(FIXTURES / "batching" / "starter")


def flagged(submissions, teams=None):
    packed = {id: pack(fingerprints(files)) for id, files in submissions.items()}
    reference = fingerprints(files_in(BATCHING.solution))
    found = clusters(packed, fingerprints(STARTER), reference, teams or {id: id for id in packed})
    return {(*cluster.ids, cluster.reference) for cluster in found}


def disguised(files):
    """Other names, other file names, another layout and no comments."""

    def rewrite(source):
        tree = ast.parse(source)
        for node in ast.walk(tree):
            for field in ("id", "arg", "name"):
                name = getattr(node, field, None)
                if isinstance(name, str) and not hasattr(builtins, name):
                    setattr(node, field, f"my_{name[::-1]}")
        return ast.unparse(tree).encode()

    return {f"x{name}": rewrite(data) for name, data in files.items() if name.endswith(".py")}


def sample(name):
    return Folder(SUBMISSIONS / name).contents


def test_the_reference_is_flagged_in_disguise():
    copy = disguised(files_in(EXAMPLE))
    padded = copy | sample("honest-package")
    assert flagged({"copy": copy, "other": sample("honest-prints-only")}) == {("copy", True)}
    assert flagged({"padded": padded}) == {("padded", True)}


def test_honest_samples_are_flagged_only_where_they_share_whole_files():
    honest = {path.name: sample(path.name) for path in sorted(SUBMISSIONS.glob("honest-*"))}
    twins = {
        ("honest-event-driven", "honest-redirected"): "continuous.py",
        ("honest-own-labels", "honest-reference-model"): "tune.py",
    }
    assert all(honest[one][file] == honest[other][file] for (one, other), file in twins.items())
    assert flagged(honest) == {(*pair, False) for pair in twins}


def test_a_copy_is_flagged_but_not_starter_code_or_a_groups_one_upload():
    work = sample("honest-package")
    assert flagged({"a": work, "b": disguised(work)}) == {("a", "b", False)}
    assert flagged({"a": STARTER, "b": STARTER, "c": {}, "d": {}}) == set()
    assert flagged({"a": work, "b": work}, teams={"a": "a", "b": "a"}) == set()


def test_many_copies_are_one_cluster():
    ids = [f"s{n:03}" for n in range(60)]
    works = [sample("honest-package"), sample("honest-prints-only")]
    found = flagged({id: works[n % 2] for n, id in enumerate(ids)})
    assert found == {(*ids[::2], False), (*ids[1::2], False)}


@pytest.mark.parametrize("name", catalog.bundled())
def test_only_the_solution_is_a_copy_of_it(name):
    lab = catalog.load(name)
    workload = lab.draw_variant("ada")
    reference, starter = lab.scripts(workload), lab.starter(workload)
    respaced = {f"my_{n}": data.replace(b"\n", b" # mine\r\n\r\n") for n, data in reference.items()}
    assert copied(respaced, reference, starter)
    honest = {
        "batching": (Folder(path).contents for path in SUBMISSIONS.glob("honest-*")),
        # The right repair gives the reference's engine.
        "repair": [reference | {"test_complaints.py": b""}],
    }
    assert not any(copied(files, reference, starter) for files in (starter, *honest.get(name, ())))
