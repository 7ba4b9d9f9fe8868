"""How late a piece of work is, and what that costs."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from batchlab.core.result import Points, tidy

if TYPE_CHECKING:
    from batchlab.course.term import Deadline, LatePolicy

_DAY = 24 * 60


@dataclass(frozen=True)
class Late:
    due: str
    minutes: int
    percent: Points
    """Of the lab's full points."""
    rule: str
    """Why, in words for the student."""

    @property
    def duration(self) -> str:
        days, rest = divmod(self.minutes, _DAY)
        parts = zip((days, *divmod(rest, 60)), ("day", "hour", "minute"), strict=True)
        return " ".join(counted(number, unit) for number, unit in parts if number)


def lateness(time: datetime, deadline: "Deadline") -> Late | None:
    """Only whole minutes count, so 23:59:40 meets a due date of 23:59."""
    minutes, policy = (time - deadline.due) // timedelta(minutes=1), deadline.policy
    if minutes <= (policy.grace_minutes if policy else 0):
        return None
    # Within one zone, Python subtracts what the clocks show. So a day may have 23 or 25 hours.
    on_the_clock = time.astimezone(deadline.zone) - deadline.due.astimezone(deadline.zone)
    days = max(1, -(-(on_the_clock // timedelta(minutes=1)) // _DAY))
    return Late(deadline.shown(deadline.due), minutes, *_cost(days, policy))


def is_accepted(time: datetime, deadline: "Deadline") -> bool:
    """Whether the late policy leaves anything to earn at this time."""
    late = lateness(time, deadline)
    return not late or (bool(deadline.policy) and late.percent < 100)


def after_penalty(points: Points, out_of: Points, late: Late) -> Points:
    return tidy(max(0, points - out_of * late.percent / 100))


def counted(number: int, unit: str) -> str:
    return f"{number} {unit}{'s' * (number != 1)}"


def _cost(days: int, policy: "LatePolicy | None") -> tuple[Points, str]:
    if not policy:
        return 0, "The course sets no penalty."
    if policy.platform_deducts:
        return 0, "The course platform deducts any penalty itself."
    if policy.max_days is not None and days > policy.max_days:
        limit = f"over {counted(policy.max_days, 'day')} " * bool(policy.max_days)
        return 100, f"Work that is {limit}late earns nothing."
    percent = tidy(min(100, days * policy.percent_per_day))
    return percent, f"That counts as {counted(days, 'day')}, and costs {percent}% of full points."
