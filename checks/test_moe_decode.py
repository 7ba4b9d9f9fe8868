"""The `moe-decode` lab: why does a GPU at full utilisation draw a fraction of its power?

`asks` holds an answer to the case's figures: a count exactly, and any other number within the
rubric's `answer` tolerance. `replays` holds admission.py to the reference on 4 visible scenarios,
and on 24 or more hidden ones. `claims` holds an answer to the candidate's own data.
"""

from batchlab import kit
from batchlab.kit import probes
from batchlab.labs.moe_decode import MoeDecode, build, measure
from batchlab_reference.solutions.moe_decode.model import DecodeCase

Work = kit.Work[DecodeCase]
LAB = MoeDecode()

LAB.add_step(1, "Tokens an expert", LAB.asks("expert_tokens_before", "expert_tokens_after"))
LAB.add_step(2, "The KV ceiling", LAB.asks("kv_ceiling"))
LAB.add_step(3, "The gain", LAB.asks("gain"))
LAB.add_step(4, "Power and peak", LAB.asks("power_share", "peak_share_low", "peak_share_high"))
LAB.add_step(5, "What earned the gain", LAB.asks("credit"))
LAB.add_step(6, "The next experiment", LAB.asks("next_experiment"))
LAB.add_step(7, "Admission every k steps", LAB.replays(build.SLOTS))
LAB.add_step(8, "Under a KV limit", LAB.replays(build.KV_LIMIT))


@LAB.step(9, "A measured curve")
class TestCurve:
    def test_possible(self, work: Work) -> None:
        """every figure is possible"""
        probes.believable(work, "matmul")

    def test_rows(self, work: Work) -> None:
        """from 1 to 2,048 rows"""
        curve = measure.curve(work)
        for rows in (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048):
            assert rows in curve.tflops, measure.missing_row(curve, rows)

    def test_device(self, work: Work) -> kit.Finding:
        """the device is named"""
        return probes.provenance(work, "matmul")


@LAB.step(10, "Reading your curve")
class TestReadingTheCurve:
    test_claims = LAB.claims(
        measure.PLATEAU, measure.KNEE, measure.EXPERT_SHARE, needs=[TestCurve.test_rows]
    )

    def test_steady(self, work: Work) -> kit.Finding | None:
        """the curve is steady enough to read"""
        return measure.steadiness(work, most_spread=0.25)


LAB.add_step(11, "Is more always better", LAB.asks("more_steps"))
LAB.add_step(12, "What late admission costs", LAB.asks("late_admission"))
LAB.add_step(13, "What utilisation means", LAB.asks("utilisation"))
LAB.add_step(14, "The plateau", LAB.asks("plateau_cause"))
LAB.add_step(15, "Pipeline parallelism", LAB.asks("pipeline"))
LAB.add_step(16, "Is the flag in effect", LAB.asks("flag_in_effect"))
