"""released/ holds a sweep that the first release made. It must be repeated as it was."""

import json
import shutil
from pathlib import Path

import pytest

from batchlab_reference.errors import InputError
from batchlab_reference.formats.simulated_results import read_point
from batchlab_reference.formats.source import Source
from batchlab_reference.simulator.settings import VLLM_VERSION
from batchlab_reference.simulator.sweep import run_point
from support import batchlab, conforms

RELEASED = Path(__file__).parent / "released"


def figures(result):
    return {key: value for key, value in result.items() if key != "batchlab"}


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.json")), ids=lambda path: path.stem)
def test_a_result_that_names_no_rules_is_repeated_under_the_first(path):
    saved, point = json.loads(path.read_text()), read_point(Source.open(path))
    assert conforms(saved, "simulation")
    assert figures(run_point(point)) == figures(saved)
    today = figures(run_point(point._replace(vllm=VLLM_VERSION)))
    assert (today != figures(saved)) == ("threshold" in path.name or "kv-tokens" in path.name)


def test_rules_that_we_do_not_know_are_refused():
    saved = json.loads(min(RELEASED.glob("*.json")).read_text())
    saved["batchlab"]["vllm"] = "9.1"
    with pytest.raises(InputError, match=r"vllm.* is not 0\.35.*Upgrade batchlab"):
        read_point(Source(json.dumps(saved), "r.json"))


def test_the_same_sweep_replaces_its_earlier_result(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "runs")
    options = ["--seeds=1", "--requests=20", "--rates=0.5", "--long-prefill-token-threshold=256"]
    assert batchlab("sweep", f"--out={folder}", *options).returncode == 0
    (path,) = folder.glob("*threshold*")
    assert read_point(Source.open(path)).vllm == VLLM_VERSION
    assert (folder / "manifest.yaml").read_text().count(path.name) == 1
