"""A graded cohort before any person's decision, from which the outputs can be written again."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from batchlab.cohort.grading import Graded
from batchlab.cohort.journal import STATE, Journal
from batchlab.core.storage import digest, write_atomically
from batchlab.marks import overrides
from batchlab.marks.overrides import Decision, Overrides
from batchlab.marks.report import Cohort, Report
from batchlab_reference.errors import InputError, check_format

FORMAT = 1
PATH = Path(STATE, "graded.json")


@dataclass(frozen=True)
class Snapshot:
    title: str
    rules: dict[str, list[str]]
    """Each step's rules, by its number."""
    cohort: Cohort
    graded: dict[str, Graded]

    def save(self, out: Path) -> None:
        graded = {id: replace(one, fingerprints="") for id, one in self.graded.items()}
        stored = {"format": FORMAT, **vars(self), "graded": graded}
        write_atomically(out / PATH, json.dumps(stored, default=vars).encode())

    def decided(self, journal: Journal, decisions: Overrides) -> Report:
        """A decision that names no upload belongs to the one that it first applied to."""
        marks, bindings = [], {}
        for id, one in self.graded.items():
            own = dict(decisions.get(id, {}))
            for key, decision in own.items():
                if not decision.upload:
                    name = binding(id, key, decision)
                    bindings[name] = journal.bindings.get(name) or one.entry.upload
                    own[key] = decision._replace(upload=bindings[name])
            marks.append(overrides.applied(one.entry, own))
        journal.bind(bindings)
        return Report(marks, self.cohort)


def binding(id: str, key: str, decision: Decision) -> str:
    """New points make a new decision. A reworded reason does not."""
    return digest([id, key, str(decision.points)])[:24]


def load(out: Path) -> Snapshot:
    try:
        stored = json.loads((out / PATH).read_bytes())
        check_format(out / PATH, stored["format"], FORMAT)
        return msgspec.convert(stored, Snapshot)
    except (OSError, ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        if isinstance(error, InputError):
            raise
        cause = f"{PATH} is missing or damaged, so there is nothing to review."
        raise InputError(out, f"{cause} Run `batchlab grade` with this folder as --out.") from None
