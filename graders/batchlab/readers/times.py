"""Dates with a time of day. One that has two meanings is refused, and never guessed."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from functools import lru_cache

_PARTS = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]* )?(?P<day>.+?)[ T]"
    r"(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d)?)(?:\.\d+)? ?(?P<half>[AP]M)? ?"
    r"(?P<offset>Z|UTC|[-+]\d\d:?\d\d)?",
    re.IGNORECASE,
)
# The year has four digits, since 13/02/27 could be in 2013 or in 2027.
_ORDERS = ("%Y {} %d", "%d {} %Y", "{} %d %Y")
_EXAMPLE = "2027-02-01 23:59"


def parse_time(text: str, zone: tzinfo | None) -> datetime:
    """In UTC, where a difference is the time that has passed. A ValueError says what is wrong."""
    shown = repr(text[:60])
    parts = _PARTS.fullmatch(" ".join(text[:100].replace(",", " ").split()))
    if not (parts and (days := _days(parts["day"])) and (clock := _clock(parts))):
        raise ValueError(f"{shown} is not a date with a time of day. Write it as {_EXAMPLE}.")
    if len(days) > 1:
        raise ValueError(f"in {shown}, the day and the month could be either. Write {_EXAMPLE}.")
    if not (zone := clock.tzinfo or zone):
        raise ValueError(
            f"{shown} has no time zone. Give course.yaml one, as in `timezone: America/New_York`."
        )
    local = datetime.combine(min(days), clock, zone)
    if local.utcoffset() != local.replace(fold=1).utcoffset():
        raise ValueError(
            f"the clocks skip or repeat {shown} in {zone}. Add its offset, as in {_EXAMPLE} -05:00."
        )
    return local.astimezone(UTC)


@lru_cache(maxsize=4096)
def _days(text: str) -> frozenset[date]:
    """Each day that it could mean, whatever signs stand between its parts."""
    words, found = re.sub(r"[-/. ]+", " ", text).strip(), set()
    for format in (order.format(month) for order in _ORDERS for month in ("%m", "%b", "%B")):
        with suppress(ValueError):
            found.add(datetime.strptime(words, format).date())
    return frozenset(day for day in found if 1970 < day.year < 3000)


def _clock(parts: re.Match[str]) -> time | None:
    hour, offset = parts["hour"].zfill(2), (parts["offset"] or "").upper().replace("UTC", "Z")
    with suppress(ValueError):
        if parts["half"]:
            hour = f"{datetime.strptime(hour + parts['half'], '%I%p'):%H}"
        return time.fromisoformat(hour + parts["rest"] + offset)
    return None
