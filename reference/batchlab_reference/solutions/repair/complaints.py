"""Users' complaints. Each is made by running the defective engine until its symptom shows."""

import json
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from batchlab_reference.engine.request import Request, Settings
from batchlab_reference.solutions.engine import cases, sources
from batchlab_reference.solutions.engine.rules import Draw
from batchlab_reference.solutions.engine.workload import Workload
from batchlab_reference.solutions.repair import defects

_TRIES = 100
_NEAR_TIE, _WRONG, _PLAINLY_WRONG = 0.05, 0.1, 0.3
"""How far below the slow way's best a token scores. The handout allows up to the second."""
_FIGURES = {
    "steps": "steps",
    "tokens_computed": "computed tokens",
    "longest_gap_ms": "ms as the longest gap between two tokens of a reply",
}


class Complaint(NamedTuple):
    text: str
    traffic: dict[str, Any]
    last_release: dict[str, float]
    """The figures of the right engine."""


class Token(NamedTuple):
    step: int
    request: int
    at: int
    """Its index in the reply."""
    best: int
    short: float
    """How much higher the slow way scores `best`."""


class Complaints:
    def __init__(self, workload: Workload, draw_for: Callable[[object], Draw]) -> None:
        self.workload, self._draw_for = workload, draw_for
        draw = draw_for("model")
        config = cases.model_shape(draw) | {"experts": 12, "top_k": 2}
        self._model = {"format": 1, "config": config, "seed": draw.whole(0, 2**31)}
        self.right, self.given = self._server(()), self._server(workload.defects)
        found = [self._about(name) for name in workload.defects]
        self.all = draw.shuffled([*found, *(self._drift() if workload.drift else ())])

    def files(self) -> dict[str, bytes]:
        files, page = {}, ["# Complaints"]
        for number, complaint in enumerate(self.all, 1):
            name = f"complaint-{number}"
            files[f"{name}.json"] = json.dumps(complaint.traffic) + "\n"
            files[f"{name}.log"] = "\n".join(self.given["reproduce"].log(complaint.traffic)) + "\n"
            paragraphs = [*complaint.text.split("\n"), f"The log is `{name}.log`."]
            page += [f"## Complaint {number}", *(textwrap.fill(text, 100) for text in paragraphs)]
        files["complaints.md"] = "\n\n".join(page) + "\n"
        return {name: text.encode() for name, text in files.items()}

    def _server(self, planted: Iterable[str]) -> sources.Modules:
        changes = self.workload.changes
        return sources.Modules(
            sources.files(defects.GIVEN, changes) | defects.engine(changes, planted)
        )

    def _traffic(self, case: cases.Case, lanes: list[bool]) -> dict[str, Any]:
        given = case.as_json()
        return (
            self._model | {"lanes": lanes} | {key: given[key] for key in ("settings", "requests")}
        )

    def _about(self, name: str) -> Complaint:
        defect, draw = defects.DEFECTS[name], self._draw_for(name)
        # It must show with this defect alone too, so that mending the other cannot make it go.
        servers = [self.given, *[self._server([name])] * (len(self.workload.defects) > 1)]
        for _ in range(_TRIES):
            traffic = self._traffic(defect.traffic[0](draw)[defect.traffic[1]], [True])
            right = self.right["reproduce"].run(traffic)
            runs = (server["reproduce"].run(traffic) for server in servers)
            seen = [self._symptom(defect.symptom, run, right) for run in runs]
            if all(seen) and self._worst(right) < _NEAR_TIE:
                return Complaint(f'"{defect.story}"\n{seen[0]}', traffic, right.figures())
        raise RuntimeError(f"the defect {name} does not show in {_TRIES} draws of traffic.")

    def _symptom(self, symptom: str, run: Any, right: Any) -> str | None:
        if symptom == "stuck":
            lost = [str(request.id) for request in run.requests if request.id not in run.outputs]
            return f"These requests never got a reply: {', '.join(lost)}." if lost else None
        if symptom == "wrong":
            wrong = [token for token in self._tokens(run) if token.short > _WRONG]
            if all(token.short < _PLAINLY_WRONG for token in wrong):
                return None
            _, id, at, best, short = min(wrong)
            return (
                f"The first wrong token is in request {id}. At index {at} of its reply the server "
                f"chose token {run.outputs[id][at]}, but the slow way scores token {best} higher, "
                f"by {short:.3f}."
            )
        now, before = run.figures()[symptom], right.figures()[symptom]
        if now < 1.3 * before:
            return None
        return f"The log shows {now:g} {_FIGURES[symptom]}. The last release had {before:g}."

    def _worst(self, run: Any) -> float:
        return max((token.short for token in self._tokens(run)), default=0)

    def _tokens(self, run: Any) -> Iterator[Token]:
        made: dict[tuple[int, int], int] = {}
        for step, chunks in enumerate(run.runner.steps):
            for id, tokens, start, _ in chunks:
                made.setdefault((id, start + len(tokens)), step)
        for id, prompt, *_ in run.requests:
            if output := run.outputs.get(id):
                scores = self.right["slow"].logits(run.model, prompt + output[:-1])
                for at, (row, token) in enumerate(zip(scores[-len(output) :], output, strict=True)):
                    short = float(row.max() - row[token])
                    yield Token(made[id, len(prompt) + at], id, at, int(row.argmax()), short)

    def _drift(self) -> Iterator[Complaint]:
        """A right engine's near tie, which the lane's rounding decides. No defect may touch it."""
        draw = self._draw_for("drift")
        for _ in range(_TRIES):
            request = Request(0, [draw.whole(0, cases.VOCAB - 1) for _ in range(3)], 48)
            traffic = self._traffic(
                cases.Case("", Settings(32, 4, 4, 32), [request]), [True, False]
            )
            runs = [self.right["reproduce"].run(traffic, lane) for lane in (True, False)]
            on, off = (run.outputs[0] for run in runs)
            if on == off or max(self._worst(run) for run in runs) > _NEAR_TIE:
                continue
            given = [self.given["reproduce"].run(traffic, lane).outputs for lane in (True, False)]
            if given == [{0: on}, {0: off}]:
                at = next(n for n, token in enumerate(on) if token != off[n])
                text = (
                    '"The same prompt gets a different reply when I turn the CPU lane off."\n'
                    f"At index {at} of the reply, one run chose {on[at]} and the other {off[at]}."
                )
                yield Complaint(text, traffic, runs[0].figures())
            return
