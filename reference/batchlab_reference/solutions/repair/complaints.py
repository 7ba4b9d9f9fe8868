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
_NEAR_TIE, _PLAINLY_WRONG = 0.05, 0.3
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
            if all(seen) and self._worst(right)[0] < _NEAR_TIE:
                return Complaint(f'"{defect.story}"\n{seen[0]}', traffic, right.figures())
        raise RuntimeError(f"the defect {name} does not show in {_TRIES} draws of traffic.")

    def _symptom(self, symptom: str, run: Any, right: Any) -> str | None:
        if symptom == "stuck":
            lost = [str(request.id) for request in run.requests if request.id not in run.outputs]
            return f"These requests never got a reply: {', '.join(lost)}." if lost else None
        if symptom == "wrong":
            short, id, at, best = self._worst(run)
            if short < _PLAINLY_WRONG:
                return None
            return (
                f"One example is request {id}. At index {at} of its reply the server chose "
                f"{run.outputs[id][at]}, where the slow way scores {best} higher, by {short:.3f}."
            )
        now, before = run.figures()[symptom], right.figures()[symptom]
        if now < 1.3 * before:
            return None
        return f"The log shows {now:g} {_FIGURES[symptom]}. The last release had {before:g}."

    def _worst(self, run: Any) -> tuple[float, int, int, int]:
        """The token that the slow way likes least: by how much, its place, and the better one."""
        found = [(0.0, 0, 0, 0)]
        for request in run.requests:
            if output := run.outputs.get(request.id):
                scores = self.right["slow"].logits(run.model, request.prompt + output[:-1])
                for at, (row, token) in enumerate(zip(scores[-len(output) :], output, strict=True)):
                    found.append((float(row.max() - row[token]), request.id, at, int(row.argmax())))
        return max(found)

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
            if on == off or max(self._worst(run)[0] for run in runs) > _NEAR_TIE:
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
