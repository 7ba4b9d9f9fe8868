"""Answers that say, for each of several comparisons, what a candidate's own runs confirm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from batchlab.kit.measurements.verdict_words import claims_in
from batchlab.kit.questions import Miss, Unreadable, quoted
from batchlab_reference.solutions.comparison import FEWEST_SEEDS, Verdict, verdict

FORM = "higher, lower or not confirmed for each, with commas between"

# Ranges this close touch in a printed table.
_PRINTED_PRECISION = 0.005


class Comparison(NamedTuple):
    load: float
    place: str
    """Where it is, as in "at 2 requests/s"."""
    before: Sequence[float]
    after: Sequence[float]
    flaw: Miss | None = None
    """Why these runs can confirm nothing, whatever their figures."""
    seed_changes: Sequence[float] = ()
    """For each seed that both sides ran, how far its figure moved."""

    @property
    def verdict(self) -> Verdict:
        return Verdict.NOT_CONFIRMED if self.flaw else verdict(self.before, self.after)

    def miss(self, claim: str) -> Miss | None:
        """A bare "confirmed" is right when either way is."""
        ranges = " and ".join(f"{min(s):,.5g} to {max(s):,.5g}" for s in (self.before, self.after))
        if self.verdict is not Verdict.NOT_CONFIRMED:
            lower, upper = sorted((self.before, self.after), key=min)
            touching = min(upper) - max(lower) < _PRINTED_PRECISION * min(upper)
            if claim in (self.verdict, "confirmed"):
                return None
            if claim != Verdict.NOT_CONFIRMED:
                return Miss(f"your ranges, {ranges}, go the other way.", "wrong-way")
            cause = f"your seeds' ranges, {ranges}, do not overlap, which confirms a difference."
            return None if touching else Miss(cause, "missed-difference")
        if claim == Verdict.NOT_CONFIRMED:
            return None
        if (seeds := min(len(self.before), len(self.after))) < FEWEST_SEEDS:
            had = "one seed" if seeds == 1 else f"{seeds} seeds"
            return Miss(f"you have {had}, and it takes {FEWEST_SEEDS} to confirm.", "too-few-seeds")
        cause = f"your seeds' ranges, {ranges}, overlap, so no difference is confirmed."
        return self.flaw or Miss(cause + self._paired_reading(claim), "ranges-overlap")

    def _paired_reading(self, claim: str) -> str:
        """Why it is not enough that every seed moved the way that the candidate says."""
        ways = {Verdict.HIGHER if change > 0 else Verdict.LOWER for change in self.seed_changes}
        if len(ways) != 1 or claim not in (*ways, "confirmed") or not all(self.seed_changes):
            return ""
        pairs = len(self.seed_changes)
        odds = f"{pairs} pairs agree by chance one time in {2 ** (pairs - 1):,}"
        return (
            f" Seed by seed it is {ways.pop()} every time, which is worth more runs. But {odds}, "
            "and the same seeds at another load are no new evidence, so this lab goes by ranges."
        )


@dataclass(frozen=True)
class Verdicts:
    comparisons: Sequence[Comparison]
    """By rising load."""

    @property
    def form(self) -> str:
        return FORM

    @property
    def answer(self) -> str:
        return ", ".join(one.verdict for one in self.comparisons)

    def judge(self, typed: str, tolerance: float) -> Miss | None:
        for one, claim in zip(self.comparisons, self._claims(typed), strict=True):
            if miss := one.miss(claim):
                return miss._replace(why=f"{one.place[0].upper()}{one.place[1:]}, {miss.why}")
        return None

    def wrong_answers(self) -> Iterator[str]:
        rights = [one.verdict for one in self.comparisons]
        if Verdict.NOT_CONFIRMED in rights:
            yield self.answer.replace(Verdict.NOT_CONFIRMED, Verdict.HIGHER)
        everywhere = ", ".join([Verdict.NOT_CONFIRMED] * len(rights))
        if self.judge(everywhere, 0):
            yield everywhere

    def _claims(self, typed: str) -> list[str]:
        """In the order of the comparisons, whether typed as a list or as `load: verdict`."""
        claims = claims_in(typed, len(self.comparisons))
        if claims is None:
            raise Unreadable(f"is {quoted(typed)}. Give {FORM}.")
        loads, labels = [one.load for one in self.comparisons], [label for label, _ in claims]
        if len(claims) == len(loads) and not any(labels):
            return [claim for _, claim in claims]
        if len(claims) == len(loads) and set(labels) == set(loads):
            return [dict(claims)[load] for load in loads]
        places = "; ".join(one.place for one in self.comparisons[:12])
        raise Unreadable(f"needs one verdict for each of your {len(loads)} comparisons: {places}.")
