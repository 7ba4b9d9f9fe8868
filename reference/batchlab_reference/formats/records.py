"""batchlab's own JSON files, read as typed records. msgspec checks each value."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

import msgspec

from batchlab_reference.formats.results import Fields
from batchlab_reference.formats.source import shown

R = TypeVar("R", bound=NamedTuple)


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
