"""Two things that any lab may use: calling a student's function, and a mark from a person."""

import json
import sys
import zlib
from collections.abc import Mapping
from typing import Any, TypeVar

from batchlab.core.rules import Evidence, Failed, Finding, Rule
from batchlab.core.script_run import SHELL_SCRIPT, ScriptRun
from batchlab.core.work import Work
from batchlab_reference.formats.text import MIB

T = TypeVar("T")

_MAX_REPLY_BYTES = 8 * MIB
_SCRIPT, _CALL = "batchlab_call.py", "batchlab_call.json"
_PART_BYTES, _REPLY = 250_000, [f"batchlab_reply{n}.bin" for n in range(8)]
"""A replay brings back only files of up to this size."""
_LIBRARIES = {f"{name}.py" for name in (*sys.stdlib_module_names, "numpy")}
_SOURCE = f"""import importlib, json, os, zlib
folder = os.getcwd()
with open({_CALL!r}) as file:
    module, name, arguments = json.load(file)
os.remove({_CALL!r})
try:
    value = getattr(importlib.import_module(module), name)(*arguments)
except SystemExit as stop:
    cause = RuntimeError("sys.exit was called, so it exited before it returned")
    raise cause.with_traceback(stop.__traceback__) from None
def plain(array):
    return array.tolist() if hasattr(array, "tolist") else json.JSONEncoder().default(array)
text = json.dumps(value, separators=(",", ":"), default=plain)
data = zlib.compress(text.encode(), 3)
for part, start in zip({_REPLY!r}, range(0, len(data), {_PART_BYTES})):
    with open(os.path.join(folder, part), "wb") as file:
        file.write(data[start : start + {_PART_BYTES}])
""".encode()


def call(
    work: Work[Any],
    function: str,
    *arguments: object,
    returns: type[T],
    files: Mapping[str, bytes] = {},
) -> T:
    """`function` is "module.name". The arguments and the value travel as JSON.

    `files` replace the student's of the same names. A crash fails the rule, as does a value that
    is not of the type `returns`.
    """
    import msgspec

    module, _, name = function.rpartition(".")
    script = f"{module.replace('.', '/')}.py"
    ours = {**files, _SCRIPT: _SOURCE, _CALL: json.dumps([module, name, arguments]).encode()}
    left_out = {SHELL_SCRIPT, *_REPLY, *map(str.lower, ours)}
    own = {path: data for path, data in work.files.items() if path.lower() not in left_out}
    if script not in files:
        own[script] = work.read(script)
    run = _replay(work, own | ours)
    # A scratch file called numpy.py or random.py breaks the imports of code that is right.
    hiding = sorted(own.keys() & _LIBRARIES - {script}) if run.failed and not run.limit else []
    if hiding:
        without = _replay(work, {path: own[path] for path in own if path not in hiding} | ours)
        run = run if without.failed else without
    if run.failed:
        place = run.stopped_in(own)
        crash = work.crash(run._replace(script=place[0] if place else "The code"))
        notes = (f"{path} hides Python's module {path[:-3]}, so rename it." for path in hiding)
        raise Failed(" ".join([str(crash), *notes]), crash.mistake, evidence=crash.evidence)
    data = b"".join(run.files.get(part, b"") for part in _REPLY)
    try:
        text = zlib.decompressobj().decompress(data, _MAX_REPLY_BYTES)
        return msgspec.convert(json.loads(text), returns)
    except msgspec.ValidationError as error:
        cause = f"returned the wrong kind of value ({str(error)[:200]})"
    except (ValueError, RecursionError, zlib.error):
        cause = "returned too much to read" if data else "exited before it returned"
    raise Failed(f"The call of {function} {cause}.", "script-failed", evidence=Evidence.REPLAYED)


def _replay(work: Work[Any], files: Mapping[str, bytes]) -> ScriptRun:
    others = [path for path in files if path.endswith(".py") and path != _SCRIPT]
    results = dict.fromkeys(_REPLY, ())
    return work.replay(files, b"", first=[_SCRIPT], results=results, skip=others)[0]


def marked_by_a_person(name: str) -> Rule[Work[Any]]:
    """The file must hold some text. Then the step's points wait for `batchlab review`."""

    def check(work: Work[Any]) -> Finding:
        work.text(name)
        return Finding(Evidence.UNVERIFIED, f"Your instructor will read {name}.", withhold=True)

    return Rule(f"{name} is handed in", check)
