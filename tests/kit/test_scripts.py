"""A build step: honest scripts pass however they were written, and wrong ones are told why."""

import pytest

from batchlab.core.task import RubricName
from interview_labs import result_of, solved

LAB, SCRIPT = "token-budget", "planner.py"
REFERENCE = solved(LAB)[SCRIPT].decode()
SOLVE = REFERENCE.partition("if __name__")[0]
ALL = 'results = {n: solve(s) for n, s in json.load(open("scenarios.json")).items()}\n'


def built(source, **more):
    files = solved(LAB) | {SCRIPT: source if isinstance(source, bytes) else source.encode()}
    files = {name: data for name, data in files.items() if not name.startswith("sweep/")}
    return result_of(LAB, files | more).steps[5:7]


def changed(statement):
    loop = f"for name, r in list(results.items()):\n    {statement}\n"
    return f"{SOLVE}{ALL}{loop}print(json.dumps(results))"


@pytest.mark.parametrize(
    ("source", "more"),
    [
        (
            f"{SOLVE}{ALL}print('{{\"debug\": 1}}'); print(json.dumps(results, indent=2)); "
            "print('ok')",
            {},
        ),
        (f"{SOLVE}{ALL}for name, result in results.items(): print(name, result)", {}),
        (f"{SOLVE}{ALL}print(results)", {}),
        (f"from mine import *\n{ALL}print(json.dumps(results))", {"mine.py": SOLVE.encode()}),
        (REFERENCE.replace("\n", "\r\n").encode("utf-16"), {"sweep.py": b"while True: pass"}),
        (changed("r.update(own=1, longest_stall_ms=round(r['longest_stall_ms'], 1))"), {}),
        (changed("r['step_tokens'] = [float(n) for n in r['step_tokens']]"), {}),
        (f"{REFERENCE}    print(results['plain-1'], results['threshold-2'])", {}),
    ],
    ids=["json", "lines", "repr", "module", "utf-16", "rounded", "floats", "by name"],
)
def test_honest(source, more):
    assert [(step.status, step.evidence) for step in built(source, **more)] == [
        ("passed", "replayed")
    ] * 2


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def solve(:", "crashed at line 1: SyntaxError"),
        (SOLVE, "gives no results"),
        (changed("results[name] = 7"), "its result is 7, but should be an object"),
        (changed("del r['step_tokens']"), "has no step_tokens"),
        (changed("r['step_tokens'] = ['x']"), "should be a list, each item a number"),
        (changed("r['longest_stall_ms'] = float('nan')"), "should be a number"),
        (changed("r['longest_stall_ms'] *= 1.003"), "longest_stall_ms is"),
        (changed("r['step_tokens'].pop()"), "step_tokens has too few items"),
        (changed("r['step_tokens'].append(1)"), "step_tokens has too many items"),
        (changed("r['step_tokens'][0] += 10**6"), "over the budget"),
        (changed("if name.endswith('-2'): del results[name]"), "for plain-2, there is no result"),
        (changed("r['first_token_step'][0] += name.endswith('-9')"), "wrong on 1 of 24"),
    ],
    ids=lambda value: value[:20] if len(value) < 50 else "",
)
def test_wrong(source, words):
    first, second = built(source)
    assert (first.status, second.status) == ("failed", "blocked")
    assert words in first.message


def test_a_results_file_is_not_taken_for_a_replay():
    stored = solved(LAB)["scenarios.json"]
    assert built("pass", **{"results.json": stored})[0].status == "failed"


def test_only_strict_refuses_another_percentile():
    name, files = "moe-decode", solved("moe-decode")
    files["admission.py"] = files["admission.py"].replace(
        b"sorted(values)[math.ceil(len(values) * 99 / 100) - 1]",
        b"__import__('numpy').percentile(values, 99)",
    )
    results = [result_of(name, files, rubric_name=rubric_name) for rubric_name in RubricName]
    lost = [[step.step for step in one.steps if step.status != "passed"] for one in results]
    assert lost == [[], [7, 8]]
