"""Dates with a time of day, as people type them and platforms export them. None is guessed."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]* ", re.IGNORECASE)
_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"),
    *("%d %B %Y", "%B %d %Y", "%d %b %Y", "%b %d %Y", "%d-%b-%Y"),
)
_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M%p", "%I:%M:%S%p")
_PARTS = re.compile(
    r"(.+?)[ T](\d\d?:\d\d(?::\d\d)?)(?:\.\d+)? ?([AP]M)? ?(Z|UTC|[-+]\d\d:?\d\d)?", re.IGNORECASE
)
_EXAMPLE = "2027-02-01 23:59"


def parse_time(text: str, zone: tzinfo | None) -> datetime:
    """In UTC, where a difference is the time that has passed. A ValueError says what is wrong."""
    shown = repr(text[:60])
    parts = _PARTS.fullmatch(_WEEKDAY.sub("", " ".join(text[:100].replace(",", " ").split())))
    days = _readings(parts[1], _DATES) if parts else frozenset()
    clocks = _readings(parts[2] + (parts[3] or ""), _CLOCKS) if parts else frozenset()
    if not (parts and days and clocks) or not 1970 < min(days).year < 3000:
        raise ValueError(f"{shown} is not a date with a time of day. Write it as {_EXAMPLE}.")
    if len(days) > 1:
        raise ValueError(f"in {shown}, the day and the month could be either. Write {_EXAMPLE}.")
    if parts[4]:
        offsets = _readings(parts[4].upper().replace("UTC", "Z"), ("%z",))
        if not offsets:
            raise ValueError(f"{shown} ends in an offset that no time zone has.")
        zone = min(offsets).tzinfo
    if not zone:
        raise ValueError(
            f"{shown} has no time zone. Give course.yaml one, as in `timezone: America/New_York`."
        )
    local = datetime.combine(min(days), min(clocks).time(), zone)
    if local.utcoffset() != local.replace(fold=1).utcoffset():
        raise ValueError(
            f"the clocks skip or repeat {shown} in {zone}. Add its offset, as in {_EXAMPLE} -05:00."
        )
    return local.astimezone(UTC)


@lru_cache(maxsize=4096)
def _readings(text: str, formats: tuple[str, ...]) -> frozenset[datetime]:
    found = set()
    for format in formats:
        with suppress(ValueError):
            found.add(datetime.strptime(text, format))
    return frozenset(found)
