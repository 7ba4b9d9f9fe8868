"""Which upload an override was made for, if it does not say: typed ones, and the first release's.

The journal remembers the answer, so the instructor's file is not rewritten.
"""

from collections.abc import Iterator, Mapping

from batchlab.cohort.grading import Graded
from batchlab.cohort.journal import Journal
from batchlab.core.storage import digest
from batchlab.marks.overrides import Decision, Overrides

_UNKNOWN = "unknown"
_ASSUMED = "assumed "


def before_grading(journal: Journal, decisions: Overrides) -> None:
    """A new override was typed with the last result in view, whatever has been uploaded since."""
    found = dict(journal.bindings)
    for name, id, _, _ in _unbound(decisions):
        earlier = journal.results.get(id)
        found.setdefault(name, earlier.entry.upload or _likeness(earlier) if earlier else _UNKNOWN)
    journal.bind(found)


def bound(journal: Journal, decisions: Overrides, graded: Mapping[str, Graded]) -> Overrides:
    """The same decisions, each with an upload."""
    found, result = {}, {id: dict(own) for id, own in decisions.items()}
    for name, id, key, decision in _unbound(decisions):
        now = graded[id].entry.upload or ""
        upload = journal.bindings.get(name, now)
        if upload in (_UNKNOWN, _likeness(graded[id])):
            upload = _ASSUMED + now
        found[name] = upload
        assumed = upload.startswith(_ASSUMED)
        result[id][key] = decision._replace(upload=upload.removeprefix(_ASSUMED), assumed=assumed)
    journal.bind(found)
    return result


def _unbound(decisions: Overrides) -> Iterator[tuple[str, str, str, Decision]]:
    for id, own in decisions.items():
        for key, decision in own.items():
            if not decision.upload:
                # New points make a new decision. A reworded reason does not.
                yield digest([id, key, str(decision.points)])[:24], id, key, decision


def _likeness(graded: Graded) -> str:
    """All that the first release's results tell of their upload."""
    statuses = (step.status for step in graded.entry.steps)
    return _ASSUMED + digest([graded.fingerprints, *statuses])[:24]
