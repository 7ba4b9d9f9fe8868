"""The engine as a student has it: files side by side, which import each other by bare name."""

import builtins
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

_HERE = Path(__file__).parent
_FOLDERS = (_HERE.parents[1] / "engine", _HERE / "scripts", _HERE.parent / "repair" / "scripts")
_PACKAGES = ("engine", "solutions.engine.scripts", "solutions.repair.scripts")

GIVEN = ("model.py", "slow.py", "request.py", "runner.py", "clock.py", "serving.py")
"""The files that students use and do not change."""

Change = tuple[str, str, str]
"""A file, some text that it holds once, and what replaces that text."""


class Part(NamedTuple):
    """What a step of `engine` asks for."""

    subject: str
    use: str = "traffic"
    """The harness's function that calls it."""

    @property
    def file(self) -> str:
        return self.subject.partition(".")[0] + ".py"


PARTS = {
    1: Part("attention.KVCache", "cache"),
    2: Part("paged.paged_attention", "paged"),
    3: Part("batching.Engine"),
    4: Part("chunked.ChunkedEngine"),
    5: Part("preemption.PreemptingEngine"),
    6: Part("prefix.PrefixEngine"),
    7: Part("experts.mix", "mixture"),
    8: Part("policy.PolicyEngine"),
}


def files(names: Iterable[str], changes: Iterable[Change] = ()) -> dict[str, bytes]:
    texts = {name: _text(name) for name in names}
    for name, old, new in changes:
        if name in texts:
            if texts[name].count(old) != 1:
                raise ValueError(f"{name} should hold {old!r} once.")
            texts[name] = texts[name].replace(old, new)
    return {name: text.encode() for name, text in texts.items()}


@cache
def _text(name: str) -> str:
    text = next(path for folder in _FOLDERS if (path := folder / name).exists()).read_text("utf-8")
    for package in _PACKAGES:
        text = text.replace(f"from batchlab_reference.{package}.", "from ")
    return text


class Modules:
    """Imports such files apart from `sys.modules`, so that several versions can live at once.

    It runs them in this process, so it is only for files of our own.
    """

    def __init__(self, sources: Mapping[str, bytes]) -> None:
        self._sources = sources
        self._loaded: dict[str, ModuleType] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._loaded:
            module = self._loaded[name] = ModuleType(name)
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            exec(_compiled(f"{name}.py", self._sources[f"{name}.py"]), vars(module))
        return self._loaded[name]

    def _import(self, name: str, *arguments: Any) -> Any:
        return self[name] if f"{name}.py" in self._sources else __import__(name, *arguments)


@lru_cache(maxsize=256)
def _compiled(name: str, source: bytes) -> CodeType:
    return compile(source, name, "exec")
