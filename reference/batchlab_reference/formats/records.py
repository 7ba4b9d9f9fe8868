"""JSON objects, whose values are checked as they are read, one by one or as a typed record."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

import msgspec

from batchlab_reference.formats.source import Source, is_number, shown

R = TypeVar("R", bound=NamedTuple)


class Fields:
    """A JSON object whose values are checked as they are read. What is absent is None."""

    def __init__(self, values: Any, source: Source, line: int | None, path: str = "") -> None:
        self._source, self._line, self._path = source, line, path
        if not isinstance(values, Mapping):
            raise source.error(f"{path.rstrip('.') or 'a run'} is not a JSON object.", line)
        self.values: Mapping[str, Any] = values

    def error(self, key: str, cause: str) -> Exception:
        return self._source.error(f"{self._path}{key} {cause}.", self._line)

    def inside(self, *keys: str) -> "Fields":
        inner = self.values.get(keys[0])
        path = f"{self._path}{keys[0]}."
        fields = Fields({} if inner is None else inner, self._source, self._line, path)
        return fields.inside(*keys[1:]) if keys[1:] else fields

    def each(self, key: str) -> list["Fields"]:
        path = f"{self._path}{key}[]."
        return [Fields(item, self._source, self._line, path) for item in self.items(key)]

    def items(self, key: str) -> list[Any]:
        items = self.values.get(key)
        if not isinstance(items, list | None):
            raise self.error(key, "is not a list")
        return items or []

    def number(self, *keys: str, scale: float = 1) -> float | None:
        """The first of the keys that has a value. Tools write NaN when nothing succeeded."""
        for key in keys:
            value = self.values.get(key)
            if value is None or value != value:
                continue
            if not is_number(value) or value < 0:
                raise self.error(key, f"is {shown(value)}, which is not a number, 0 or more")
            return float(value * scale)
        return None

    def count(self, *keys: str) -> int | None:
        number = self.number(*keys)
        return None if number is None else round(number)

    def setting(self, key: str) -> float | None:
        """A limit or a rate, which tools also give as `inf`, a word or a list."""
        value = self.values.get(key)
        return value if is_number(value) else None

    def text(self, *keys: str) -> str | None:
        return next((found for key in keys if isinstance(found := self.values.get(key), str)), None)


def whole(least: int, most: int = 10**15) -> Any:
    return Annotated[int, msgspec.Meta(ge=least, le=most)]


def typed(fields: Fields, key: str, kind: Any, default: Any = ...) -> Any:
    """Null and NaN count as missing, which is an error unless there is a default."""
    if (value := fields.values.get(key)) is None or value != value:
        if default is ...:
            raise fields.error(key, "is missing")
        return default
    if get_origin(kind) is Literal:
        return choice(fields, key, get_args(kind))
    try:
        # 8.0 passes for 8, but "8" does not.
        return msgspec.convert(value, kind, strict=isinstance(value, str))
    except (msgspec.ValidationError, UnicodeError) as error:
        raise fields.error(key, f"is {shown(value)}. {error}") from None


def choice(fields: Fields, key: str, choices: Collection[str]) -> Any:
    if (text := typed(fields, key, str)) not in choices:
        raise fields.error(key, f"is {shown(text)}, but should be {' or '.join(choices)}")
    return text


def record(fields: Fields, kind: type[R], **given: Any) -> R:
    """Each field that is not `given` is read from the key of its name, by its annotation."""
    return kind._make(
        given[key] if key in given else typed(fields, key, hint, kind._field_defaults.get(key, ...))
        for key, hint in kind.__annotations__.items()
    )
