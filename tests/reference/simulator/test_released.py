"""released/ holds a sweep that the first release made. It must open, and is never called edited."""

import json
import shutil
from pathlib import Path

import pytest

from batchlab.core.rules import Failed
from batchlab.core.work import Submission
from batchlab.kit.measurements import soundness, sweeps
from batchlab.readers import manifest, manifest_folder
from batchlab_reference.errors import InputError
from batchlab_reference.formats.simulated_results import read_point
from batchlab_reference.formats.source import Source
from batchlab_reference.simulator.settings import VLLM_VERSION
from interview_labs import variant_for
from support import batchlab, conforms

RELEASED = Path(__file__).parent / "released"
NAMES = sorted(path.name for path in RELEASED.glob("*.json"))
OTHER_RULES = [name for name in NAMES if "threshold" in name or "kv-tokens" in name]


def provenance(name, change=lambda result: None, beside=()):
    """Of the released sweep's runs with these names, the first of which may be changed."""
    listed = [one for one in manifest_folder.read(RELEASED) if one.file in (name, *beside)]
    files = {f"sweep/{one.file}": (RELEASED / one.file).read_bytes() for one in listed}
    change(result := json.loads(files[f"sweep/{name}"]))
    files |= {f"sweep/{name}": json.dumps(result).encode()}
    files["sweep/manifest.yaml"] = manifest.dump(listed)
    work = Submission(variant_for("concurrency").case, files)
    return soundness.provenance(sweeps.read_sweep(work, "sweep"))


@pytest.mark.parametrize("name", NAMES)
def test_an_honest_result_is_repeated_or_unverified(name):
    assert conforms(json.loads((RELEASED / name).read_text()), "simulation")
    finding = provenance(name)
    assert finding.evidence == ("unverified" if "threshold" in name else "recomputed")
    assert ("older batchlab" in finding.note) == ("threshold" in name)


@pytest.mark.parametrize("name", sorted(set(NAMES) - set(OTHER_RULES)))
def test_an_edit_is_caught_where_the_rules_are_the_same(name):
    with pytest.raises(Failed, match="does not give this TTFT"):
        provenance(name, lambda result: result.update(mean_ttft_ms=1), beside=NAMES)


@pytest.mark.parametrize("name", OTHER_RULES)
def test_where_the_rules_changed_only_a_result_that_names_todays_is_held_to_them(name):
    def differ(result, **inputs):
        result["mean_ttft_ms"] *= 1.01
        result["batchlab"] |= inputs

    assert provenance(name, differ).evidence == "unverified"
    with pytest.raises(Failed, match="does not give this"):
        provenance(name, lambda result: differ(result, vllm=VLLM_VERSION))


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
