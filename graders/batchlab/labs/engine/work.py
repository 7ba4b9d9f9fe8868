"""Calling a student's part, on their own earlier parts or, where those are broken, on ours."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from batchlab import kit
from batchlab.labs.engine import mistakes
from batchlab_reference.errors import InputError
from batchlab_reference.solutions.engine.sources import PARTS
from batchlab_reference.solutions.engine.trace import Fault, Reply, Trace
from batchlab_reference.solutions.engine.workload import Workload

if TYPE_CHECKING:
    from batchlab_reference.solutions.engine.suite import Suite

_BUILDS_ON = {2: (1,), 4: (3,), 5: (3, 4), 6: (3, 4, 5), 8: (3, 4, 5, 6)}
_RUNNER_NEEDS = (1, 2, 7)


class EngineWork(kit.Work[Workload]):
    @cached_property
    def suite(self) -> "Suite":
        from batchlab_reference.solutions.engine.suite import Suite

        return Suite(partial(kit.Draw, self.hidden_workload.seed), self.workload.rules)

    @cached_property
    def _on_ours(self) -> dict[int, bool]:
        """Whether each step runs on the reference's earlier files."""
        return {}

    def replies(self, step: int) -> list[Reply]:
        return self.once(EngineWork._replies, step, self._choose(step))

    def difference(self, step: int, tolerance: float) -> kit.Failed | None:
        """Where attention or the experts first part from the slow way."""
        try:
            self.suite.check_calls(step, self.replies(step), tolerance)
        except Fault as fault:
            if slip := mistakes.recognise(self.suite, step, self.replies(step)):
                fault.mistake, fault.hint = slip.name, slip.hint
            return self.failed(step, f"{fault.seen} {fault.hint}", fault.mistake)
        return None

    def traces(self, step: int) -> list[Trace]:
        """One for each case, from the smallest up. It fails unless all the tokens are right."""
        return self.once(EngineWork._traces, step, self._choose(step))

    def largest(self, step: int) -> Trace:
        return self.traces(step)[-1]

    def failed(self, step: int, message: str, mistake: str | None = None) -> kit.Failed:
        borrowed = "" if mistake == "not-written" else self._borrowed(step)
        message = f"{PARTS[step].file}: {kit.printable(message.strip())} {borrowed}"
        return kit.Failed(message.strip(), mistake, evidence=kit.Evidence.REPLAYED)

    def finding(self, step: int, note: str = "") -> kit.Finding:
        return kit.Finding(kit.Evidence.REPLAYED, f"{note} {self._borrowed(step)}".strip())

    def _borrowed(self, step: int) -> str:
        if not self._on_ours[step]:
            return ""
        files = ", ".join(PARTS[earlier].file for earlier in _BUILDS_ON[step])
        return f"An earlier step does not pass, so this one ran on the reference's {files}."

    def _choose(self, step: int) -> bool:
        """Our files stand in only where a step has lost its points, or a fault could hide."""
        if step not in self._on_ours:
            self._on_ours[step] = False
            if step in _BUILDS_ON and (own := self._complaint(step)):
                self._on_ours[step] = True
                # The same fault on both is this step's own, whatever the earlier ones do.
                same = (self._complaint(step) or "").startswith(own)
                self._on_ours[step] = not same and any(
                    self._choose(earlier) or self._complaint(earlier)
                    for earlier in _BUILDS_ON[step]
                )
        return self._on_ours[step]

    def _complaint(self, step: int) -> str | None:
        try:
            for rule in self.lab.steps[step - 1].rules:
                rule.check(self)
        except (kit.Failed, InputError) as failure:
            return str(failure)
        return None

    def _replies(self, step: int, on_ours: bool) -> list[Reply]:
        self.read(PARTS[step].file)
        borrowed = [*_BUILDS_ON[step]] if on_ours else []
        borrowed += _RUNNER_NEEDS if PARTS[step].use == "traffic" else ()
        files = self.suite.supplied(*(PARTS[number].file for number in borrowed))
        job: dict[str, Any] = self.suite.job(step)
        return kit.call(self, "harness.run", job, returns=list[Reply], files=files)

    def _traces(self, step: int, on_ours: bool) -> list[Trace]:
        try:
            return self.suite.traces(step, self.replies(step))
        except Fault as fault:
            raise self.failed(step, f"{fault.seen} {fault.hint}", fault.mistake) from None
