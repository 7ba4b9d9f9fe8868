"""`kit.call`: a student's function, called in the sandbox."""

import pytest

from batchlab import kit
from batchlab.core.task import Sandbox
from batchlab.course.assignment import Assignment
from batchlab.course.settings import load_course
from batchlab_reference.errors import InputError
from support import BATCHING, lay_out


@pytest.fixture
def call(tmp_path):
    def call(own, *arguments, sandbox="redirect", **options):
        course = load_course()
        settings = (course.rubric(BATCHING), course.own_workload(BATCHING), Sandbox(sandbox))
        task = Assignment("batching", course, *settings).task("t", lay_out(tmp_path, own), None)
        return kit.call(kit.Work(BATCHING, task), "blocks.count", *arguments, **options)

    return call


def test_arguments_and_value_travel_and_our_files_win(call, sandbox):
    files = {
        "blocks.py": "from size import SIZE\ndef count(a, b):\n    return [a // SIZE, b]",
        "size.py": "SIZE = 1",
        "run.sh": "exit 1",
    }
    ours = {"size.py": b"SIZE = 16"}
    assert call(files, 64, 3, returns=list[int], files=ours, sandbox=sandbox) == [4, 3]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return 1 / 0", "blocks.py crashed at line 2: ZeroDivisionError"),
        ("return 'four'", "wrong kind of value"),
        ("return {4}", "JSON"),
        ("raise SystemExit", "blocks.py crashed at line 2: .*sys.exit.*exited before it returned"),
        ("return 'x' * 10**7", "too much to read"),
    ],
)
def test_a_call_that_goes_wrong_fails_with_its_cause(call, body, words):
    with pytest.raises(kit.Failed, match=words):
        call({"blocks.py": f"def count():\n    {body}"}, returns=int)


def test_a_value_may_be_larger_than_one_file_of_a_replay(call):
    code = "import random\ndef count():\n    return random.Random(1).randbytes(400_000).hex()"
    assert len(call({"blocks.py": code}, returns=str)) == 800_000


def test_a_scratch_file_that_hides_a_module_is_set_aside_or_named(call):
    files = {"blocks.py": "import colorsys\ncount = colorsys.rgb_to_yiq", "colorsys.py": ""}
    assert call(files, 0, 0, 0, returns=list[float]) == [0, 0, 0]
    with pytest.raises(kit.Failed, match=r"colorsys\.py hides Python's module colorsys, so rename"):
        call(files, returns=list[float])


def test_a_missing_file_is_named(call):
    with pytest.raises(InputError, match=r"blocks\.py: the file is missing"):
        call({}, returns=int)
