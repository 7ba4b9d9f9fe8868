"""The candidate's own curve of a matrix product's rate against its rows."""

from batchlab.kit import (
    AuditCase,
    Chart,
    Claim,
    Evidence,
    Failed,
    Figure,
    Finding,
    Submission,
    Trap,
    Unit,
    probes,
)
from batchlab_reference.probes.curves import KNEE_SHARE, Curve, matmul_curve
from batchlab_reference.solutions.moe_decode.model import DecodeCase

SECTION = "matmul"
EXPERT_ROWS = 32

_CHARTED = [2**power for power in range(12)]
# What a printed table cannot tell apart.
_PRINTED_PRECISION = 0.01


def charts(work: Submission[DecodeCase]) -> list[Chart]:
    found = curve(work)
    points = tuple((str(rows), found.tflops[rows]) for rows in _CHARTED if rows in found.tflops)
    return [Chart(f"Rate of the {found.dtype} product against its rows", "rows", "TFLOPS", points)]


def curve(work: Submission[DecodeCase]) -> Curve:
    found = matmul_curve(probes.believable(work, SECTION))
    assert found
    return found


def missing_row(found: Curve, rows: int) -> Failed:
    cause = f"the {found.dtype} curve's row for {rows} rows is missing."
    return Failed(f"{probes.NAME}: {cause} Run the probe again.", "missing-row")


def steadiness(work: Submission[DecodeCase], most_spread: float) -> Finding | None:
    """A row counts if an answer is read from it, or if noise may have kept it under the knee."""
    found = curve(work)
    noisy = [
        f"{one.work.size:,}"
        for one in probes.believable(work, SECTION).select(SECTION, found.dtype)
        if one.time.spread > most_spread
        and (
            one.work.size == EXPERT_ROWS
            or one.work.rate_in(one.time.p25_ms) >= KNEE_SHARE * found.plateau
        )
    ]
    if not noisy:
        return None
    note = (
        f"Your answers follow from your table, but its spread is above {most_spread:.0%} at "
        f"{', '.join(noisy)} rows, so another run could give other answers. For a steadier curve, "
        "run the probe again on a quiet machine."
    )
    return Finding(Evidence.UNVERIFIED, note, withhold=True)


def _plateau(work: Submission[DecodeCase]) -> Figure:
    found = curve(work)
    best = Trap(max(found.tflops.values()), "best-for-plateau", "One point may be lucky.")
    return Figure(found.plateau, Unit.TFLOPS, (best,))


def _knee(work: Submission[DecodeCase]) -> Figure:
    found = curve(work)
    close = (found.knee(KNEE_SHARE + way * _PRINTED_PRECISION) for way in (-1, 1))
    best = max(found.tflops, key=found.tflops.__getitem__)
    trap = Trap(best, "top-for-knee", "That is the top of the curve, which levels off before it.")
    return Figure(found.knee(), Unit.COUNT, (trap,), tuple(close))


def _share(work: Submission[DecodeCase]) -> Figure:
    return Figure(curve(work).share(EXPERT_ROWS), Unit.SHARE)


PLATEAU = Claim(
    "plateau",
    "At what rate does your curve level off? Take the median of its three highest rates.",
    Unit.TFLOPS.form,
    _plateau,
)
KNEE = Claim(
    "knee",
    f"What is the fewest of your measured rows that reaches {KNEE_SHARE:.0%} of that?",
    Unit.COUNT.form,
    _knee,
)
EXPERT_SHARE = Claim(
    "expert_share",
    f"What share of your plateau would an expert with {EXPERT_ROWS} tokens reach?",
    Unit.SHARE.form,
    _share,
)
_NO_EXPERT_ROW = probes.edited(lambda rows: [row for row in rows if row["size"] != EXPERT_ROWS])
FAULTS = [
    *probes.faults((9, 10)),
    AuditCase("a missing row", "missing-row", (9, 10), change=_NO_EXPERT_ROW),
]
