"""The kit's surface: labs use nothing else, the manual describes all of it, and it loads lazily."""

import ast
import re

import pytest

from batchlab import kit
from support import ROOT, python

LABS = ROOT / "graders" / "batchlab" / "labs"
MODULES = ("markdown", "probes", "soundness", "sweeps")
MANUAL = "".join(page.read_text() for page in (ROOT / "docs" / "author").glob("*.md"))
MANUAL += (ROOT / "docs" / "interviewer" / "exams.md").read_text()
QUOTED = " ".join(re.findall(r"`[^`\n]+`", MANUAL))


def is_described(name):
    return bool(re.search(rf"\b{re.escape(name)}\b", QUOTED))


def beyond_the_surface(source):
    """What a lab takes from batchlab that is neither a lab's nor in the manual."""
    used = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                used += [alias.name for alias in node.names]
            case ast.ImportFrom():
                used += [f"{node.module}.{alias.name}" for alias in node.names]
            case ast.Attribute(ast.Name("kit")):
                used.append(f"batchlab.kit.{node.attr}")
            case ast.Attribute(ast.Name(module) | ast.Attribute(attr=module), name):
                if module in MODULES and not is_described(f"{module}.{name}"):
                    used.append(f"batchlab.kit.{module}.{name}")
    public = {"batchlab.kit", *(f"batchlab.kit.{name}" for name in kit.__all__)}
    return [name for name in used if re.match(r"batchlab\.(?!labs\.)", name) and name not in public]


def test_labs_and_their_checks_use_only_the_surface():
    paths = [*LABS.rglob("*.py"), *(ROOT / "checks").glob("*.py")]
    found = {path: beyond_the_surface(path.read_bytes()) for path in paths}
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import batchlab.core.rules",
        "from batchlab import catalog",
        "from batchlab.kit import variant",
        "from batchlab.kit.figures import Figure",
        "kit.variant.Variant",
        "kit.sweeps.posixpath",
    ],
)
def test_a_way_past_the_surface_is_noticed(source):
    assert beyond_the_surface(source)


def test_each_name_is_there_and_described():
    assert [name for name in kit.__all__ if not (hasattr(kit, name) and is_described(name))] == []
    with pytest.raises(AttributeError):
        _ = kit.refuse_doubt


def test_batching_does_not_pay_for_the_interview_labs():
    program = (
        "import sys; from batchlab import catalog; catalog.load('batching'); print(*sys.modules)"
    )
    loaded = python("-c", program).stdout.split()
    assert ("batchlab.kit" in loaded, "batchlab.kit.questions" in loaded) == (True, False)
