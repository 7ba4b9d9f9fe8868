"""Downloads as platforms give them, and uploads as students pack them."""

import gzip
import io
import stat
import tarfile
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchlab.cohort.grading import expected_files
from batchlab.core.folder import Folder
from batchlab.intake import archives
from batchlab.intake.downloads import find_uploads
from batchlab.intake.uploads import Upload, opened
from batchlab_reference.errors import InputError
from support import BATCHING, lay_out, light_files, zipped

WORK = light_files()
JUNK = {"__MACOSX/lab/._static.py": b"\0", ".DS_Store": b"\0"}


def tarred(files, mode="w:gz", links=()):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, kind, target in links:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, target
            archive.addfile(info)
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


def work_in(upload):
    with opened(upload, expected_files(BATCHING.name)) as (folder, notes):
        return Folder(folder).contents, notes


def found(folder, files):
    download = find_uploads(lay_out(folder, files), BATCHING.files, folder / "out")
    return download.layout, {upload.id: upload for upload in download.uploads}


def one(tmp_path, name, data):
    return Upload("ada", ((name, lay_out(tmp_path / "in", {name: data}) / name),), "ada")


@pytest.mark.parametrize(
    "files",
    [
        light_files("ada/"),
        light_files("ada/Desktop/lb2/"),
        light_files("ada/") | {"ada/old/static.py": b"1", "notes.txt": b"x"},
        {"ada.zip": zipped(light_files("lab/") | JUNK)},
        {"ada.ZIP": zipped(light_files("lab\\"))},
        {"ada.zip": tarred(WORK)},
        {"ada.tar.gz": tarred(light_files("./root/lb2/"))},
        {"ada.tar": tarred(WORK, "w")},
        {"ada.tar.xz": tarred(WORK, "w:xz")},
        {"ada.tbz2": tarred(WORK, "w:bz2")},
        {"ada/work.zip": zipped({"again.tgz": tarred(WORK)})},
        {f"ada/{name.replace('.', ' (1).')}": data for name, data in WORK.items()},
    ],
)
def test_the_work_is_found(tmp_path, files):
    layout, uploads = found(tmp_path, files)
    assert (layout, list(uploads)) == ("folders", ["ada"])
    assert work_in(uploads["ada"])[0].items() >= WORK.items()


ENVIRONMENTS = {
    "venv": ("myenv/pyvenv.cfg", "myenv/lib/python3.11/site-packages/p/{}.py", "myenv/bin/{}"),
    "Windows": ("env\\pyvenv.cfg", "env\\Lib\\site-packages\\{}.py", "env\\Scripts\\{}.exe"),
    "conda": ("c/conda-meta/history", "c/lib/python3.11/{}.py", "c/include/{}.h"),
    "no mark": ("old/lib/python3.8/site-packages/{}.py",),
    "cache": ("build/CACHEDIR.TAG", "build/any/{}"),
}


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize("kind", ENVIRONMENTS)
def test_environments_and_caches_count_towards_no_limit(tmp_path, kind, pack):
    names = [name.format(n) for name in reversed(ENVIRONMENTS[kind]) for n in range(30)]
    files = {f"lab/{name}": b"x" for name in names} | light_files("lab/")
    allowed = archives.UPLOAD._replace(files=len(WORK))
    lay_out(tmp_path, {"a": pack(files)})
    assert archives.unpack(tmp_path / "a", tmp_path / "out", allowed, "a") == []
    assert Folder(tmp_path / "out" / "lab").contents == WORK
    lay_out(tmp_path / "plain", {name.replace("\\", "/"): data for name, data in files.items()})
    assert Folder(tmp_path / "plain" / "lab").contents == WORK


@pytest.mark.parametrize("place", ["ada/", "ada/lab/"])
def test_work_inside_an_environment_is_kept(tmp_path, place):
    files = light_files(place) | {f"{place}lib/own.py": b"", "ada/pyvenv.cfg": b""}
    contents, _ = work_in(one(tmp_path, "a.zip", zipped(files | {"ada/lib/site-packages/p": b""})))
    assert contents.keys() - {"pyvenv.cfg"} == {*WORK, "lib/own.py"}


@pytest.mark.parametrize("name", ["ada.tar", "ada/lab.tar", "A_7_assignsubmission_file/lab.tar"])
def test_an_archive_that_is_large_for_its_environment_is_opened(tmp_path, name):
    with open(lay_out(tmp_path, {name: b""}) / name, "wb") as file:
        (info := tarfile.TarInfo("v/lib/site-packages/big.so")).size = 130 << 20
        file.write(info.tobuf())
        start = file.seek(info.size, io.SEEK_CUR)
        file.write(tarred(WORK, "w"))
    (upload,) = found(tmp_path, {})[1].values()
    assert work_in(upload) == (WORK, [])
    before = upload.digest()
    with open(tmp_path / name, "r+b") as file:
        file.seek(start + tarfile.BLOCKSIZE)
        file.write(b"!")
    assert upload.digest() != before


def test_what_is_left_out_of_an_archive_is_named(tmp_path):
    extra = {"old/big.zip": bytes(17 << 20)} | {f"out/{n:04}": b"" for n in range(2000)}
    contents, (large, many) = work_in(one(tmp_path, "a.zip", zipped(WORK | extra)))
    assert contents.items() >= WORK.items()
    assert large.endswith("16 MiB a file, and 32 MiB in all): old/big.zip.")
    assert f"limit of 2,000 files: out/{1999 - len(WORK)}," in many


def test_parent_folders_of_a_cohort_are_passed(tmp_path):
    files = light_files("Downloads/lab2/ada/") | light_files("Downloads/lab2/bo/") | JUNK
    assert list(found(tmp_path, files)[1]) == ["ada", "bo"]


def test_two_uploads_of_one_student_are_both_kept(tmp_path):
    _, uploads = found(tmp_path, light_files("ada/") | {"ada.zip": zipped(WORK)})
    assert {id: upload.variant for id, upload in uploads.items()} == {"ada": "ada", "ada #2": "ada"}


def test_gradescope(tmp_path):
    metadata = (
        "---\nsubmission_11:\n  :submitters:\n  - :name: Zoë Ångström\n    :sid: 007\n"
        "    :email: z@x.example\n  :created_at: 2026-01-01 10:00:00.000000000 Z\n"
        "  :results:\n    output: !binary |-\n      AA==\n...\n"
        "submission_12:\n  :submitters:\n  - :name: Bo\n    :sid:\n    :email: bo@x.example\n"
        "  - :name: Al\n    :sid: '42'\n  :score: 0.0\n"
    )
    top = "assignment_9_export/"
    files = light_files(f"{top}submission_11/") | light_files(f"{top}submission_12/lab/")
    layout, uploads = found(tmp_path, files | {f"{top}submission_metadata.yml": metadata})
    assert (layout, list(uploads)) == ("gradescope", ["007", "42", "bo@x.example"])
    assert (uploads["007"].name, uploads["bo@x.example"].variant) == ("Zoë Ångström", "42")
    assert all(work_in(upload)[0] == WORK for upload in uploads.values())


def test_gradescopes_past_results_may_hold_any_yaml(tmp_path):
    metadata = (
        "submission_1:\n  :history:\n  - :submitters: &1\n    - :sid: '7'\n"
        f"    :results: !ruby/hash:Hash {{Key: 1, key: {'[' * 50}{']' * 50}}}\n"
        "  :submitters: *1\n  :created_at: '2026-01-01T10:00:00Z'\n"
    )
    _, uploads = found(tmp_path, {"submission_metadata.yml": metadata})
    assert {id: upload.details.time.hour for id, upload in uploads.items()} == {"7": 10}


@pytest.mark.parametrize(
    ("record", "words"),
    [("[" * 500, "nested too deeply"), ("[a}", "not valid YAML")],
    ids=["deep", "torn"],
)
def test_gradescopes_damaged_metadata_is_refused_at_its_line(tmp_path, record, words):
    with pytest.raises(InputError, match=f"metadata.yml, line 2: .*{words}"):
        found(tmp_path, {"submission_metadata.yml": f"submission_1:\n  :results: {record}\n"})


def test_canvas(tmp_path):
    own = {"sim-2.py": b"x = 1", "step-5.py": b"import sim", "step-6.py": b"step = 6"}
    resent = {name.replace(".py", "-1.py"): data for name, data in WORK.items()} | own
    files = {f"o_neilada_LATE_101_{n}_{name}": d for n, (name, d) in enumerate(resent.items(), 50)}
    files |= {"o_neilada_101_9_cost.py": b"old", "bo_202_70_lab-1.zip": zipped(WORK)}
    layout, uploads = found(tmp_path, files | {"cy_303_text.html": b"<p>sorry"})
    assert (layout, list(uploads)) == ("canvas", ["101", "202", "303"])
    contents, notes = work_in(uploads["101"])
    assert contents == WORK | {
        "sim.py": b"x = 1",
        "step-5.py": b"import sim",
        "step-6.py": b"step = 6",
    }
    assert "Canvas marks it late." in notes
    assert work_in(uploads["202"])[0] == WORK
    with pytest.raises(InputError, match="none of the lab's files"):
        work_in(uploads["303"])


def test_canvas_names_a_group_with_a_number_and_a_file_with_a_uuid(tmp_path):
    uuid = "0b9f3c1e-7a52-4d08-9c6b-2f1e8d4a7c30"
    files = {
        f"team_1_4711_{n}_{name.replace('.', f'-{uuid}.')}": data
        for n, (name, data) in enumerate(WORK.items(), 900)
    }
    uploads = found(tmp_path, files | {"bo_4712_800_2027_lab.zip": zipped(WORK)})[1]
    assert {id: work_in(upload)[0] for id, upload in uploads.items()} == {
        "4711": WORK,
        "4712": WORK,
    }


def test_one_attachment_is_not_two_different_files(tmp_path):
    files = {"ada_101_1_lab.zip": zipped(WORK), "bo_102_1_lab.zip": zipped(WORK | {"a": b""})}
    assert found(tmp_path, files)[0] == "folders"


def test_names_that_only_look_like_canvas(tmp_path):
    files = {f"{name}_2026_01_lab.zip": zipped(WORK) for name in ("ada", "bo")}
    assert list(found(tmp_path, files)[1]) == ["ada_2026_01_lab", "bo_2026_01_lab"]


def test_moodle(tmp_path):
    files = light_files("Ada L_7_assignsubmission_file_/")
    files |= {"김 민준_8_assignsubmission_file/lab.zip": zipped(WORK)}
    files |= {"김 민준_8_assignsubmission_onlinetext/onlinetext.html": b"hi"}
    files |= light_files("Cy_9_assignsubmission_file_")
    layout, uploads = found(tmp_path, files)
    assert (layout, list(uploads), uploads["8"].name) == ("moodle", ["7", "8", "9"], "김 민준")
    assert all(work_in(upload)[0] == WORK for upload in uploads.values())


def test_links_and_dots_lead_nowhere(tmp_path):
    outside = lay_out(tmp_path / "outside", {"answer.txt": "x"})
    links = [
        ("out", tarfile.SYMTYPE, str(outside)),
        ("h", tarfile.LNKTYPE, f"{outside}/answer.txt"),
    ]
    escapes = {"../../../up.txt": b"x", f"{outside}/absolute.txt": b"x"}
    link = zipfile.ZipInfo("link.txt")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    for name, data in (
        ("a.tgz", tarred(WORK | escapes | {"out/through.txt": b"x"}, links=links)),
        ("a.zip", zipped(WORK | escapes | {link: str(outside / "answer.txt")})),
    ):
        contents, notes = work_in(one(tmp_path, name, data))
        assert contents.keys() - WORK.keys() <= {"out/through.txt"}
        assert "up.txt" in notes[0]
    assert [path.name for path in outside.iterdir()] == ["answer.txt"]


def test_upload_that_is_a_link_to_another(tmp_path):
    (lay_out(tmp_path, light_files("ada/")) / "eve").symlink_to("ada")
    with pytest.raises(InputError, match="link"):
        work_in(found(tmp_path, {})[1]["eve"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: zipped(WORK)[:900], "damaged"),
        (lambda: tarred(WORK)[:-6], "damaged"),
        (lambda: tarred(WORK, "w")[:1024], "damaged"),
        (lambda: b"", "damaged"),
        (lambda: b"Rar!\x1a\x07", "RAR"),
        (lambda: zipped({"lab.ipynb": b"{}"}), "lab.ipynb is a notebook"),
        (lambda: zipped({"essay.pdf": b"x"}), "holds essay.pdf"),
        (lambda: zipped({f"{n}": bytes(15 << 20) for n in range(9)}), "more than 128 MiB"),
        (lambda: zipped({f"{n}": b"" for n in range(10_001)}), "10,000 files"),
        (lambda: gzip.compress(bytes(129 << 20), 1), "more than 128 MiB"),
    ],
)
def test_broken_upload_says_why(tmp_path, make, message):
    with pytest.raises(InputError, match=message):
        work_in(one(tmp_path, "ada.zip", make()))


@settings(max_examples=150)
@given(st.booleans(), st.integers(0, 2500), st.binary(min_size=1, max_size=4))
def test_any_damage_gives_files_or_a_message(tmp_path_factory, is_zip, place, noise):
    data = bytearray(zipped(WORK) if is_zip else tarred(WORK, "w"))
    data[place : place + len(noise)] = noise
    folder = lay_out(tmp_path_factory.mktemp("damage"), {"a": bytes(data)})
    with suppress(InputError):
        archives.unpack(folder / "a", folder / "out", archives.UPLOAD, "a")
    assert {path.name for path in folder.iterdir()} <= {"a", "out"}
