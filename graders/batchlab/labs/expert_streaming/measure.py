"""The candidate's own copy rate, and the token rate that it allows."""

from batchlab.kit import Claim, Failed, Figure, Miss, Submission, Trap, Unit, Word, probes
from batchlab.labs.expert_streaming.questions import ceiling
from batchlab_reference.formats.gpu_probe import Measurement
from batchlab_reference.probes.curves import largest
from batchlab_reference.solutions.expert_streaming.model import StreamingCase

SECTION = "transfer"
MISS_RATE = 0.25

_NOT_MEASURED = "not measured"
_NO_GPU = ("n/a", "not applicable", "no gpu", "cpu only", "unmeasured")
_WORDS = ("yes", "no", _NOT_MEASURED)


def copies(work: Submission[StreamingCase]) -> tuple[Measurement, Measurement | None]:
    """The copy that stands for the link, and on a GPU the pageable one beside it."""
    probe = probes.believable(work, SECTION)
    kinds = ("pinned", "pageable") if probe.device.kind == "cuda" else ("memory-copy",)
    found = [copy for kind in kinds if (copy := largest(probe, SECTION, kind))]
    if len(found) < len(kinds):
        cause = f"a row is missing. On this device it takes: {', '.join(kinds)}."
        raise Failed(f"{probes.NAME}: {cause}", "missing-row")
    return found[0], found[1] if found[1:] else None


def _rate(work: Submission[StreamingCase]) -> Figure:
    copy = copies(work)[0]
    why = "That is another of your copies. A small buffer stays in a cache, and flatters the rate."
    others = probes.believable(work, SECTION).select(SECTION, copy.work.variant)[:-1]
    traps = tuple(Trap(other.rate, "small-buffer", why) for other in others)
    return Figure(copy.rate, Unit.GB_PER_SECOND, traps)


def _pinned_is_faster(work: Submission[StreamingCase]) -> Word:
    pinned, pageable = copies(work)
    if not pageable:
        absent = Miss("A CPU has no device to copy to, so this was not measured.", "not-measured")
        return Word(_NOT_MEASURED, dict.fromkeys(_WORDS, absent), {_NOT_MEASURED: _NO_GPU})
    slowest = pinned.work.rate_in(pinned.time.p75_ms)
    is_faster = slowest > pageable.work.rate_in(pageable.time.p25_ms)
    words = {
        "yes": Miss("Your pinned copy is not ahead by more than the spread.", "ranges-overlap"),
        "no": Miss("Set the gap between your two rates against their spread.", "missed-difference"),
        _NOT_MEASURED: Miss("Your probe has both kinds of copy.", "missed-difference"),
    }
    return Word("yes" if is_faster else "no", words, {_NOT_MEASURED: _NO_GPU})


COPY_RATE = Claim(
    "copy_rate",
    "What is the rate of your largest copy: the pinned one on a GPU, or the memory copy on a CPU?",
    Unit.GB_PER_SECOND.form,
    _rate,
)
PINNED_IS_FASTER = Claim(
    "pinned_is_faster",
    "In your probe, is the largest pinned copy faster than the pageable one, by more than their "
    "spread?",
    f"yes, no or {_NOT_MEASURED}",
    _pinned_is_faster,
)
OWN_CEILING = Claim(
    "own_ceiling",
    f"At your rate, how many tokens a second could the model of your case reach, if "
    f"{MISS_RATE:.0%} of its look-ups had to be copied?",
    Unit.TOKENS_PER_SECOND.form,
    lambda work: ceiling(work.case, copies(work)[0].rate, MISS_RATE),
)
FAULTS = probes.faults((9, 10))
