"""A mended engine on hidden cases, and a student's test on the engine before and after."""

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from batchlab import kit
from batchlab_reference.errors import InputError
from batchlab_reference.solutions.engine import sources, workload
from batchlab_reference.solutions.engine.trace import Fault, Reply, Trace
from batchlab_reference.solutions.engine.workload import Workload
from batchlab_reference.solutions.repair import defects, lookalikes

if TYPE_CHECKING:
    from batchlab_reference.solutions.engine.suite import Suite
    from batchlab_reference.solutions.repair.complaints import Complaints
    from batchlab_reference.solutions.repair.offloading import Offloading, Traffic

TESTS = "test_complaints.py"
BATCHING, CHUNKING, PREEMPTION, PREFIXES = TRAFFIC = (3, 4, 5, 6)
"""The kinds of hidden traffic, which are those of these steps of `engine`."""
_PAGED, _OFFLOADED = 2, 7
_DRIVER = "run_tests.py"
T = TypeVar("T")


class OnRightEngines(NamedTuple):
    any_passed: bool
    engine: str
    failure: str


class OnWrongEngines(NamedTuple):
    caught: bool
    only_on_the_given: str
    """A test that fails on the engine that was given, and passes on a worse one."""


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

    def tested_on_right_engines(self) -> OnRightEngines:
        engines = lookalikes.right(self.workload)
        ran, index, failure = self._tested("right", engines.values(), tuple[bool, int, str])
        engine = dict(enumerate(engines)).get(index, "")
        return OnRightEngines(ran, f"a right engine{engine}", kit.printable(failure[:300]))

    def tested_on_wrong_engines(self) -> OnWrongEngines:
        caught, test = self._tested("wrong", lookalikes.wrong(self.workload), tuple[bool, str])
        return OnWrongEngines(caught, kit.printable(test[:100]))

    def replay(self, files: Mapping[str, bytes], workload: bytes, **options: Any) -> list[Any]:
        """The rubric's time is for one run of the tests, and a replay makes up to three."""
        if _DRIVER in files:
            limits = self.task.rubric.limits
            options["limits"] = limits._replace(seconds=3 * limits.seconds)
        return super().replay(files, workload, **options)

    def _tested(self, kind: str, engines: Iterable[kit.Files], returns: type[T]) -> T:
        """The student's tests, on our engines. Their own engine plays no part."""
        self.read(TESTS)
        files = sources.files((*defects.GIVEN, _DRIVER), self.workload.changes)
        if not self.find("complaint-1.json"):  # Some hand in only their code.
            files |= complaints(self.task.workload.data).files()
        texts = [{name: text.decode() for name, text in engine.items()} for engine in engines]
        files |= dict.fromkeys(texts[0], b"")
        function = f"run_tests.on_{kind}_engines"
        return kit.call(self, function, TESTS, texts, returns=returns, files=files)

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
