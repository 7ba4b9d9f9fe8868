"""The `moe-decode` lab: why does a GPU at full utilisation draw a fraction of its power?

`asks` holds an answer to the case's figures: a count exactly, and any other number within the
rubric's `answer` tolerance. `replays` holds admission.py to the reference on 4 visible scenarios,
and on 24 or more hidden ones. `claims` holds an answer to the candidate's own data.
"""

from batchlab import kit
from batchlab.labs.moe_decode import MoeDecode, build, measure
from batchlab.measurements import probes
from batchlab_reference.solutions.moe_decode.model import DecodeCase

Work = kit.Work[DecodeCase]
LAB = MoeDecode()


@LAB.step(1, "Tokens an expert")
class TestExpertTokens:
    test_answers = LAB.asks("expert_tokens_before", "expert_tokens_after")


@LAB.step(2, "The KV ceiling")
class TestKvCeiling:
    test_answer = LAB.asks("kv_ceiling")


@LAB.step(3, "The gain")
class TestGain:
    test_answer = LAB.asks("gain")


@LAB.step(4, "Power and peak")
class TestPower:
    test_answers = LAB.asks("power_share", "peak_share_low", "peak_share_high")


@LAB.step(5, "What earned the gain")
class TestCredit:
    test_answer = LAB.asks("credit")


@LAB.step(6, "The next experiment")
class TestNextExperiment:
    test_answer = LAB.asks("next_experiment")


@LAB.step(7, "Admission every k steps")
class TestAdmission:
    test_script = LAB.replays(build.SLOTS)


@LAB.step(8, "Under a KV limit")
class TestKvLimit:
    test_script = LAB.replays(build.KV_LIMIT)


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


@LAB.step(11, "Is more always better")
class TestMoreSteps:
    test_answer = LAB.asks("more_steps")


@LAB.step(12, "What late admission costs")
class TestLateAdmission:
    test_answer = LAB.asks("late_admission")


@LAB.step(13, "What utilisation means")
class TestUtilisation:
    test_answer = LAB.asks("utilisation")


@LAB.step(14, "The plateau")
class TestPlateau:
    test_answer = LAB.asks("plateau_cause")


@LAB.step(15, "Pipeline parallelism")
class TestPipeline:
    test_answer = LAB.asks("pipeline")


@LAB.step(16, "Is the flag in effect")
class TestFlag:
    test_answer = LAB.asks("flag_in_effect")
