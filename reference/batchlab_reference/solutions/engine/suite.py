"""One draw of weights and cases: the jobs for the harness, and the checks of its replies."""

from collections.abc import Callable
from functools import cache
from typing import Any

from batchlab_reference.engine.model import Config, Model, random_model
from batchlab_reference.engine.request import Chunk
from batchlab_reference.engine.runner import Runner
from batchlab_reference.engine.serving import TimedRunner, serve
from batchlab_reference.solutions.engine import cases, kernels, sources
from batchlab_reference.solutions.engine.rules import Draw, Rules
from batchlab_reference.solutions.engine.sources import PARTS
from batchlab_reference.solutions.engine.trace import Fault, Reply, Trace

_CALLS = {1: kernels.cache_calls, 2: kernels.paged_calls, 7: kernels.mixture_calls}

_NO_SLOW_WAY = b"""def _refuse(*arguments, **keywords):
    raise RuntimeError("slow.py is there to compare with, and cannot be called in a check")


attention = mix = logits = generate = _refuse
"""


class Suite:
    def __init__(self, draw_for: Callable[[object], Draw], rules: Rules | None) -> None:
        self.draw_for, self.changes = draw_for, rules.changes() if rules else []
        self.shape = cases.model_shape(draw := draw_for("model"))
        self.mixture = {"experts": draw.pick((8, 12)), "top_k": draw.whole(2, 3)}
        self.seed = draw.whole(0, 2**31)
        self.right = self.modules()
        self.calls, self.cases = cache(self._calls), cache(self._cases)

    def modules(self, *changes: sources.Change) -> sources.Modules:
        names = (*sources.GIVEN, *(part.file for part in PARTS.values()), "harness.py")
        return sources.Modules(sources.files(names, [*self.changes, *changes]))

    def supplied(self, *more: str) -> dict[str, bytes]:
        """The files that replace a student's own while their code is called."""
        files = sources.files((*sources.GIVEN, "harness.py", *more), self.changes)
        return files | {"slow.py": _NO_SLOW_WAY}

    def config(self, step: int) -> dict[str, Any]:
        return self.shape | (self.mixture if step == 7 else {})

    def model(self, step: int) -> Model:
        return random_model(Config(**self.config(step)), self.seed, "float64")

    def job(self, step: int, subject: str = "") -> dict[str, Any]:
        if step in _CALLS:
            given = [call.given for call in self.calls(step)]
        else:
            given = [case.as_json() for case in self.cases(step)]
        model = {"config": self.config(step), "seed": self.seed}
        return model | {
            "subject": subject or PARTS[step].subject,
            "use": PARTS[step].use,
            "cases": given,
        }

    def check_calls(self, step: int, replies: list[Reply], tolerance: float) -> None:
        for call, reply in zip(self.calls(step), _padded(replies, self.calls(step)), strict=False):
            if seen := kernels.difference(call, reply, tolerance):
                raise _in_case(Fault(seen), call.title, reply)

    def traces(self, step: int, replies: list[Reply]) -> list[Trace]:
        traces, model = [], self.model(step)
        for case, reply in zip(self.cases(step), _padded(replies, self.cases(step)), strict=False):
            try:
                traces.append(trace := Trace(case, reply))
                if wrong := kernels.wrong_token(self.right, model, trace):
                    seen = "request {}'s token at position {} is not the slow model's"
                    raise Fault(seen.format(*wrong))
            except Fault as fault:
                raise _in_case(fault, case.in_words(), reply) from None
        return traces

    def _calls(self, step: int) -> list[kernels.Call]:
        return list(_CALLS[step](self.right, self.model(step), self.draw_for(step)))

    def _cases(self, step: int) -> list[cases.Case]:
        return cases.BY_STEP[step](self.draw_for(step))


def in_process(modules: sources.Modules, job: dict[str, Any]) -> list[Reply]:
    """The harness's replies for files of our own."""
    return [Reply(**reply) for reply in modules["harness"].run(job)]


def without_a_model(kind: Any, case: cases.Case) -> Trace:
    """An engine's schedule alone. Without stop tokens, the model has no say in it."""
    runner = _ZerosRunner(random_model(Config(1, 1, 1, 1, 1, 2), 0), case.settings)
    outputs = list(serve(kind(runner, case.settings), runner, case.requests))
    return Trace(case, Reply(runner.steps, runner.next_tokens, outputs))


class _Zeros(Runner):
    def run(self, chunks: list[Chunk]) -> list[int]:
        return [0] * len(chunks)


class _ZerosRunner(TimedRunner, _Zeros):
    pass


def _padded(replies: list[Reply], wanted: list[Any]) -> list[Reply]:
    """A case that has no reply fails as an empty one does."""
    return replies + [Reply()] * (len(wanted) - len(replies))


def _in_case(fault: Fault, title: str, reply: Reply) -> Fault:
    if "NotImplementedError" in reply.error and not reply.steps:
        return Fault(f"The code {reply.error}.", "not-written")
    mistake = "slow-way" if "slow.py is there" in reply.error else fault.mistake
    return Fault(f"On {title}: {fault.seen}.", mistake, fault.hint)
