"""For `batchlab audit`: every wrong answer, slip and spoilt file that a design knows of."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from batchlab.core.model import AuditCase, Edit
from batchlab.readers import answers
from batchlab.steps.attempt import OTHER_VARIANT
from batchlab.steps.design import Asks, Builds, Design, Files, Measures
from batchlab.steps.paper import SCENARIOS
from batchlab.steps.questions import Key
from batchlab.steps.results import RESULTS


def audit_cases(design: Design[Any], keys: Mapping[str, Key]) -> Iterator[AuditCase]:
    yield AuditCase("the reference solution")
    script = design.script.name
    builds = [n for n, step in enumerate(design.steps, start=1) if isinstance(step, Builds)]
    for number, step in enumerate(design.steps, start=1):
        if isinstance(step, Builds):
            onwards = tuple(n for n in builds if n >= number)
            for title, old, new, mistake, _ in step.variations:
                loses = onwards if mistake else ()
                yield AuditCase(f"{script}: {title}", (Edit(script, old, new),), mistake, loses)
            continue
        for name in step.names if isinstance(step, Asks) else [c.name for c in step.claims]:
            for typed in keys[name].wrong_answers():
                miss = keys[name].judge(typed, 0)
                if miss and miss.mistake:
                    title, change = f"{name}: {typed}"[:50], partial(set_answer, name, typed)
                    yield AuditCase(title, (), miss.mistake, (number,), change=change)
        for fault in step.faults if isinstance(step, Measures) else ():
            loses = (number, *(number + distance for distance in fault.also_loses))
            yield AuditCase(fault.title, (), fault.mistake, loses, change=fault.change)
    if builds:
        change = partial(_hard_code, script)
        yield AuditCase(f"{script}: constants", (), "constants", tuple(builds), change=change)
    yield AuditCase("another student's variant", (), OTHER_VARIANT, None, other_variant=True)


def set_answer(name: str, typed: str, files: Files) -> None:
    line = f"{name}: {typed}".encode()
    files[answers.NAME] = re.sub(
        rb"(?m)^%s:.*" % name.encode(), lambda _: line, files[answers.NAME]
    )


def _hard_code(script: str, files: Files) -> None:
    """The script still solves, but only the scenarios that its author was given."""
    files[script] = (
        files[script].replace(b'"__main__"', b'"never"')
        + f"given = {files[SCENARIOS].decode()!r}\n".encode()
        + b"import json\nresults = {n: solve(s) for n, s in json.loads(given).items()}\n"
        + f"json.dump(results, open({RESULTS!r}, 'w'))\n".encode()
    )
