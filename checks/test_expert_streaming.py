"""The `expert-streaming` lab: why is the GPU not busy?

`asks` holds an answer to the case's figures: a count exactly, and any other number within the
rubric's `answer` tolerance. `replays` holds cache.py to the reference on 4 visible scenarios, and
on 24 or more hidden ones. `claims` holds an answer to the candidate's own data.
"""

from batchlab import kit
from batchlab.labs.expert_streaming import ExpertStreaming, build, measure
from batchlab.measurements import probes
from batchlab_reference.solutions.expert_streaming.model import StreamingCase

Work = kit.Work[StreamingCase]
LAB = ExpertStreaming()


@LAB.step(1, "Speed, and the largest cost")
class TestSpeed:
    test_answers = LAB.asks("tokens_per_s", "largest_cost")


@LAB.step(2, "Who serves the look-ups")
class TestTiers:
    test_answers = LAB.asks("vram_share", "host_share", "disk_share")


@LAB.step(3, "The CPU lane's effect")
class TestLaneEffect:
    test_answers = LAB.asks("lane_effect_1", "lane_effect_2")


@LAB.step(4, "Broken output")
class TestBrokenOutput:
    test_answer = LAB.asks("broken_runs")


@LAB.step(5, "The link's ceiling")
class TestLinkCeiling:
    test_answer = LAB.asks("link_ceiling")


@LAB.step(6, "Which card should stream")
class TestStreamingCard:
    test_answer = LAB.asks("streaming_card")


@LAB.step(7, "A three-tier cache")
class TestCache:
    test_script = LAB.replays(build.TIERS)


@LAB.step(8, "Prefetch and the CPU lane")
class TestPrefetch:
    test_script = LAB.replays(build.LANE)


@LAB.step(9, "A measured copy")
class TestCopy:
    def test_copies(self, work: Work) -> None:
        """every copy is there, and possible"""
        measure.copies(work)

    def test_device(self, work: Work) -> kit.Finding:
        """the device is named"""
        return probes.provenance(work, "transfer")


@LAB.step(10, "What your copy rate allows")
class TestCopyRate:
    test_claims = LAB.claims(measure.COPY_RATE, measure.PINNED_IS_FASTER, measure.OWN_CEILING)


@LAB.step(11, "Is full utilisation the aim")
class TestUtilisation:
    test_answer = LAB.asks("utilisation")


@LAB.step(12, "Wrong output, or speed")
class TestOutputFirst:
    test_answer = LAB.asks("output_first")


@LAB.step(13, "Drift against a fault")
class TestDrift:
    test_answer = LAB.asks("drift")


@LAB.step(14, "The profile's parts")
class TestProfile:
    test_answer = LAB.asks("profile_parts")


@LAB.step(15, "The cause of the loops")
class TestLoops:
    test_answer = LAB.asks("loop_cause")


@LAB.step(16, "The run that changed everything")
class TestManyChanges:
    test_answer = LAB.asks("many_changes")
