"""For `batchlab audit`: every wrong answer, script and data file that an interview lab knows of."""

import re
from collections.abc import Iterator
from functools import partial

from batchlab.core.lab import AuditCase, Edit
from batchlab.core.work import Files
from batchlab.kit.answer_rules import OTHER_VARIANT
from batchlab.kit.questions import Claim
from batchlab.kit.scenarios import SCENARIOS, Scenarios
from batchlab.kit.script_results import RESULTS
from batchlab.kit.variant import Variant
from batchlab.readers import answers


def audit_cases(variant: Variant) -> Iterator[AuditCase]:
    lab, keys, script = variant.lab, variant.reference_keys, variant.lab.script.name
    builds = [step.number for step in lab.steps if step.subjects(Scenarios)]
    for step in lab.steps:
        for scenarios in step.subjects(Scenarios):
            for title, old, new, mistake, _ in scenarios.variations:
                loses = [number for number in builds if mistake and number >= step.number]
                yield AuditCase(f"{script}: {title}", mistake, loses, [Edit(script, old, new)])
        for name in (*step.subjects(str), *(claim.name for claim in step.subjects(Claim))):
            for typed in keys[name].wrong_answers():
                miss = keys[name].judge(typed, 0)
                if miss and miss.mistake:
                    title, change = f"{name}: {typed}"[:50], partial(set_answer, name, typed)
                    yield AuditCase(title, miss.mistake, [step.number], change=change)
        yield from (fault for fault in lab.data_faults if min(fault.loses or [1]) == step.number)
    if builds:
        change = partial(_hard_code, script)
        yield AuditCase(f"{script}: constants", "constants", builds, change=change)
    yield AuditCase("another student's variant", OTHER_VARIANT, None, other_variant=True)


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
