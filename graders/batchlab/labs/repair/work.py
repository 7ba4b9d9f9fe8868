"""A mended engine on hidden cases, and a student's test on the engine before and after."""

from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

from batchlab import kit
from batchlab_reference.errors import InputError
from batchlab_reference.solutions.engine import sources, workload
from batchlab_reference.solutions.engine.trace import Fault, Reply, Trace
from batchlab_reference.solutions.engine.workload import Workload
from batchlab_reference.solutions.repair import defects

if TYPE_CHECKING:
    from batchlab_reference.solutions.engine.suite import Suite
    from batchlab_reference.solutions.repair.complaints import Complaints
    from batchlab_reference.solutions.repair.offloading import Offloading, Traffic

TESTS = "test_complaints.py"
BATCHING, CHUNKING, PREEMPTION, PREFIXES = TRAFFIC = (3, 4, 5, 6)
"""The kinds of hidden traffic, which are those of these steps of `engine`."""
_PAGED, _OFFLOADED = 2, 7


class Tested(NamedTuple):
    passed: int
    failure: str | None


@lru_cache(maxsize=4)
def complaints(data: bytes) -> "Complaints":
    from batchlab_reference.solutions.repair.complaints import Complaints

    drawn = workload.parse(data)
    return Complaints(drawn, partial(kit.Draw, "complaints", drawn.seed))


def not_mended(seen: str) -> kit.Failed:
    """It says what is seen and not why, since to find the cause is the task."""
    return kit.Failed(f"On a hidden case, {seen}.", "not-mended", evidence=kit.Evidence.REPLAYED)


class RepairWork(kit.Work[Workload]):
    @cached_property
    def suite(self) -> "Suite":
        from batchlab_reference.solutions.engine.suite import Suite

        return Suite(partial(kit.Draw, self.hidden_workload.seed), self.workload.rules)

    @cached_property
    def offloading(self) -> "Offloading":
        from batchlab_reference.solutions.repair.offloading import Offloading

        return Offloading(self.suite)

    def wrong_output(self, tolerance: float) -> kit.Failed | None:
        replies = self.once(RepairWork._replies)
        if errors := [reply.error for some in replies.values() for reply in some if reply.error]:
            return not_mended(f"the engine {kit.printable(errors[0])}")
        try:
            self.suite.check_calls(_PAGED, replies[_PAGED], tolerance)
            for kind in TRAFFIC:
                self.traces(kind)
            if self.offloading.is_right(replies[_OFFLOADED][0]):
                return None
        except Fault:
            pass
        return not_mended("the output is not the slow way's, or a request never ends")

    def traces(self, kind: int) -> list[Trace]:
        return self.once(RepairWork._traces, kind)

    def gpu_traffic(self) -> "Traffic":
        from batchlab_reference.solutions.repair.offloading import Traffic

        return Traffic.of(self.once(RepairWork._replies)[_OFFLOADED][0])

    def is_mended(self) -> bool:
        """Whether step 1 passes. Under `-k`, it may not have been judged."""
        try:
            for rule in self.lab.steps[0].rules:
                rule.check(self)
        except (kit.Failed, InputError):
            return False
        return True

    def tested(self, *, mended: bool) -> Tested:
        """The student's tests, on our engine. Their own engine plays no part."""
        self.read(TESTS)
        changes = self.workload.changes
        files = sources.files((*defects.GIVEN, "run_tests.py"), changes)
        files |= defects.engine(changes, () if mended else self.workload.defects)
        if not self.find("complaint-1.json"):  # Some hand in only their code.
            files |= complaints(self.task.workload.data).files()
        tested = kit.call(self, "run_tests.run", TESTS, defects.ENGINE, returns=Tested, files=files)
        return tested._replace(failure=tested.failure and kit.printable(tested.failure[:300]))

    def _replies(self) -> dict[int, list[Reply]]:
        for name in defects.ENGINE:
            self.read(name)
        jobs = {kind: self.suite.job(kind, "prefix.PrefixEngine") for kind in TRAFFIC}
        jobs |= {_PAGED: self.suite.job(_PAGED), _OFFLOADED: self.offloading.job}
        files = self.suite.supplied("device.py")
        replies = kit.call(
            self, "harness.run_each", [*jobs.values()], returns=list[list[Reply]], files=files
        )
        found = dict(zip(jobs, replies, strict=False))
        return {kind: found.get(kind) or [Reply()] for kind in jobs}

    def _traces(self, kind: int) -> list[Trace]:
        return self.suite.traces(kind, self.once(RepairWork._replies)[kind])
