"""Two things that any lab may use: calling a student's function, and a mark from a person."""

import json
import zlib
from collections.abc import Mapping
from typing import Any, TypeVar

from batchlab.core.rules import Evidence, Failed, Finding, Rule
from batchlab.core.script_run import SHELL_SCRIPT
from batchlab.core.work import Work
from batchlab_reference.formats.text import MIB

T = TypeVar("T")

_MAX_REPLY_BYTES = 8 * MIB
_SCRIPT, _CALL, _REPLY = "batchlab_call.py", "batchlab_call.json", "batchlab_reply.bin"
_SOURCE = f"""import importlib, json, os, zlib
folder = os.getcwd()
with open({_CALL!r}) as file:
    module, name, arguments = json.load(file)
os.remove({_CALL!r})
value = getattr(importlib.import_module(module), name)(*arguments)
def plain(array):
    return array.tolist() if hasattr(array, "tolist") else json.JSONEncoder().default(array)
text = json.dumps(value, separators=(",", ":"), default=plain)
with open(os.path.join(folder, {_REPLY!r}), "wb") as file:
    file.write(zlib.compress(text.encode()))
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
    left_out = {SHELL_SCRIPT, _REPLY, *map(str.lower, ours)}
    own = {path: data for path, data in work.files.items() if path.lower() not in left_out}
    if script not in files:
        own[script] = work.read(script)
    others = [path for path in own | ours if path.endswith(".py") and path != _SCRIPT]
    run = work.replay(own | ours, b"", first=[_SCRIPT], results={_REPLY: ()}, skip=others)[0]
    if run.failed:
        place = run.stopped_in(own)
        raise work.crash(run._replace(script=place[0] if place else "The code"))
    try:
        text = zlib.decompressobj().decompress(run.files.get(_REPLY, b""), _MAX_REPLY_BYTES)
        return msgspec.convert(json.loads(text), returns)
    except msgspec.ValidationError as error:
        cause = f"returned the wrong kind of value ({str(error)[:200]})"
    except (ValueError, RecursionError, zlib.error):
        cause = "returned too much to read" if _REPLY in run.files else "exited before it returned"
    raise Failed(f"The call of {function} {cause}.", "script-failed", evidence=Evidence.REPLAYED)


def marked_by_a_person(name: str) -> Rule[Work[Any]]:
    """The file must hold some text. Then the step's points wait for `batchlab review`."""

    def check(work: Work[Any]) -> Finding:
        work.text(name)
        return Finding(Evidence.UNVERIFIED, f"Your instructor will read {name}.", withhold=True)

    return Rule(f"{name} is handed in", check)
