"""What share of the mutants of right engines that break a rule does the `engine` check catch?

    python benchmarks/engine_mutants.py --seed 1 --sample 200
    python benchmarks/engine_mutants.py right-helpers/prefix.py:7    # a mutant, by its name

A mutant has one mechanical change in one of the learner's files. The check judges the steps that
import that file, up to the first that fails. A mutant that passes gets the long run: the check on
other variants, and engine_second_opinion.py. If it fails there, it is a survivor.

The learner's code runs in a forked process with no sandbox, so this is only for our own engines.
"""

import argparse
import ast
import json
import os
import resource
import signal
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from random import Random
from typing import NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import msgspec
from engine_second_opinion import try_step

from batchlab import catalog, kit
from batchlab.core.grading import Grading
from batchlab.core.storage import write_folder
from batchlab.core.task import Sandbox
from batchlab.course.assignment import Assignment
from batchlab.course.settings import load_course
from batchlab_reference.solutions.engine import sources
from batchlab_reference.solutions.engine.sources import PARTS

SUBMISSIONS = Path(__file__).parents[1] / "tests/labs/engine/submissions"
ENGINES = ("right-subclasses", "right-own-class", "right-helpers")
LAB, COURSE = catalog.load("engine"), load_course()
CPU_SECONDS, MEMORY_BYTES = 6, 2**31

OPERATORS = {
    ast.Lt: (ast.LtE, ast.GtE),
    ast.LtE: (ast.Lt, ast.Gt),
    ast.Gt: (ast.GtE, ast.LtE),
    ast.GtE: (ast.Gt, ast.Lt),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
    ast.Add: (ast.Sub,),
    ast.Sub: (ast.Add,),
    ast.Mult: (ast.Add,),
    ast.Div: (ast.Mult,),
    ast.FloorDiv: (ast.Mod,),
    ast.Mod: (ast.FloorDiv,),
    ast.And: (ast.Or,),
    ast.Or: (ast.And,),
}
NAMES = {
    "min": "max",
    "max": "min",
    "any": "all",
    "all": "any",
    "reversed": "list",
    "popleft": "pop",
    "appendleft": "append",
}


class Mutant(NamedTuple):
    engine: str
    file: str
    number: int
    tree: ast.AST
    old: ast.AST
    new: ast.AST

    def name(self):
        return f"{self.engine}/{self.file}:{self.number}"

    def source(self):
        return ast.unparse(ast.fix_missing_locations(with_replaced(self.tree, self.old, self.new)))

    def change(self):
        lines = zip(ast.unparse(self.tree).splitlines(), self.source().splitlines(), strict=False)
        return next(f"{old.strip()}  =>  {new.strip()}" for old, new in lines if old != new)


def replacements(node):
    def but(**fields):
        return type(node)(**dict(ast.iter_fields(node)) | fields)

    def off_by_one(value):
        return [ast.BinOp(value, op(), ast.Constant(1)) for op in (ast.Add, ast.Sub)]

    match node:
        case ast.Compare(ops=[op]):
            yield from (but(ops=[other()]) for other in OPERATORS[type(op)])
            if isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                yield from (but(left=left) for left in off_by_one(node.left))
        case ast.BinOp(op=op) | ast.AugAssign(op=op) | ast.BoolOp(op=op):
            yield from (but(op=other()) for other in OPERATORS.get(type(op), ()))
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Name(id=name) if name in NAMES:
            yield but(id=NAMES[name])
        case ast.Attribute(attr=name) if name in NAMES:
            yield but(attr=NAMES[name])
        case ast.If() | ast.IfExp():
            yield from (but(test=ast.Constant(value)) for value in (True, False))
        case ast.Slice():
            for side in ("lower", "upper"):
                if bound := getattr(node, side):
                    yield from (but(**{side: new}) for new in (None, *off_by_one(bound)))
        case ast.comprehension(ifs=[_, *_]):
            yield but(ifs=[])
        case ast.Break():
            yield ast.Continue()
    # Leave out a statement, or a part of an expression.
    match node:
        case ast.Expr(value=ast.Call()) | ast.AugAssign() | ast.Delete() | ast.Continue():
            yield ast.Pass()
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript()]):
            yield ast.Pass()
        case (
            ast.BoolOp(values=parts) | ast.Call(func=ast.Name("min" | "max"), args=[_, _] as parts)
        ):
            yield from parts
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            yield from (node.left, node.right)
        case ast.UnaryOp():
            yield node.operand


def with_replaced(tree, old, new):
    if tree is old:
        return new
    if isinstance(tree, list):
        return [with_replaced(item, old, new) for item in tree]
    if not isinstance(tree, ast.AST):
        return tree
    fields = {name: with_replaced(value, old, new) for name, value in ast.iter_fields(tree)}
    return type(tree)(**fields)


@cache
def files_of(engine):
    return {path.name: path.read_bytes() for path in sorted((SUBMISSIONS / engine).glob("*.py"))}


def mutants_of(engine):
    for file, data in files_of(engine).items():
        tree = ast.parse(data)
        pairs = ((old, new) for old in ast.walk(tree) for new in replacements(old))
        yield from (Mutant(engine, file, number, tree, *pair) for number, pair in enumerate(pairs))


def steps_that_import(files, file):
    def reaches(name):
        imports = (n for n in ast.walk(ast.parse(files[name])) if isinstance(n, ast.ImportFrom))
        return name == file or any(map(reaches, {f"{n.module}.py" for n in imports} & set(files)))

    return [step for step, part in PARTS.items() if reaches(part.file)]


def call_here(work, function, *arguments, returns, files):
    """`kit.call`, without the cost of starting Python and NumPy."""
    module, _, name = function.rpartition(".")
    modules = sources.Modules({**work.files, **files})
    try:
        value = getattr(modules[module], name)(*json.loads(json.dumps(arguments)))
        text = json.dumps(value, default=lambda array: array.tolist())
        return msgspec.convert(json.loads(text), returns)
    except Exception as error:
        raise kit.Failed(repr(error)) from None


def check(files, step, student):
    with tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder), files)
        settings = (COURSE.rubric(LAB), COURSE.workload(LAB, student), Sandbox.REDIRECT)
        task = Assignment(LAB.name, COURSE, *settings).task(student, Path(folder), student)
        result = Grading(LAB, task).step(step)
    if result.status == "error":
        sys.exit(result.message)
    assert result.status == "passed", result.message


def second_opinion(files, step, seed, cases):
    module, name = PARTS[step].subject.split(".")
    subject = getattr(sources.Modules(sources.files(sources.GIVEN) | files)[module], name)
    try_step(step, subject, seed, cases if PARTS[step].use == "traffic" else cases // 5)


def first_fault(judge, files, steps, *arguments):
    """In a process of its own, since a mutant may loop for ever or fill the memory."""

    def child(step):
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        warnings.simplefilter("ignore")
        try:
            judge(files, step, *arguments)
        except Exception as error:
            faults.put(f"step {step}: {type(error).__name__}: {error}"[:2000])

    faults = get_context("fork").SimpleQueue()
    for step in steps:
        process = get_context("fork").Process(target=child, args=[step])
        process.start()
        process.join()
        if process.exitcode == -signal.SIGKILL:
            return f"step {step}: out of time"
        if process.exitcode:
            sys.exit("The grader itself failed.")
        if not faults.empty():
            return faults.get()
    return None


def long_run(files, steps, options):
    fault = first_fault(second_opinion, files, steps, options.seed, options.cases)
    for variant in range(options.variants):
        fault = fault or first_fault(check, files, steps, f"other {options.seed} {variant}")
    return fault


def verdict_on(mutant, options):
    files = files_of(mutant.engine) | {mutant.file: mutant.source().encode()}
    steps = steps_that_import(files, mutant.file)
    if fault := first_fault(check, files, steps, f"s{options.seed}"):
        # What only the check objects to may be a right engine that fails, so a person reads it.
        agrees = first_fault(second_opinion, files, steps, options.seed, options.cases)
        return "caught" if agrees else "unconfirmed", fault
    fault = long_run(files, steps, options)
    return "survived" if fault else "harmless", fault


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="mutants to judge in place of a sample")
    parser.add_argument("--seed", type=int, default=1, help="of the sample and of all cases")
    parser.add_argument("--sample", type=int, default=200)
    parser.add_argument("--cases", type=int, default=500, help="second opinions for a step")
    parser.add_argument("--variants", type=int, default=1, help="other variants in the long run")
    options = parser.parse_args()
    kit.call = call_here

    for engine in ENGINES:
        files = files_of(engine)
        fault = first_fault(check, files, PARTS, f"s{options.seed}")
        if fault := fault or long_run(files, PARTS, options):
            sys.exit(f"{engine} fails with no change, in {fault}")

    every = [mutant for engine in ENGINES for mutant in mutants_of(engine)]
    named = [mutant for mutant in every if mutant.name() in options.names]
    chosen = named if options.names else Random(options.seed).sample(every, options.sample)
    counts = defaultdict(Counter)
    for mutant in chosen:
        verdict, fault = verdict_on(mutant, options)
        for row in (mutant.engine, "all"):
            counts[row][verdict] += 1
        if verdict != "caught":
            print(f"{verdict} {mutant.name()}  {mutant.change()}", flush=True)
        if verdict in ("survived", "unconfirmed"):
            print(f"    {fault}", flush=True)

    print(f"\n{len(chosen)} of {len(every)} mutants, in {sum(os.times()[:4]):.0f} s of CPU\n")
    print("| Engine | Mutants | Break a rule | Caught | By the check alone | Share caught |")
    print("|---|---|---|---|---|---|")
    for row in (*ENGINES, "all"):
        count = counts[row]
        caught = count["caught"] + count["unconfirmed"]
        if broken := caught + count["survived"]:
            cells = count.total(), broken, caught, count["unconfirmed"], f"{caught / broken:.1%}"
            print("|", " | ".join(map(str, (row, *cells))), "|")


if __name__ == "__main__":
    main()
