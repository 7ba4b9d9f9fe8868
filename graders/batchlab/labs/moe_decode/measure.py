"""The candidate's own curve of a matrix product's rate against its rows."""

from batchlab.core.model import Chart, Failed, Rule
from batchlab.measurements import probes
from batchlab.measurements.soundness import IMPOSSIBLE
from batchlab.steps.design import Claim, Fault, Measures
from batchlab.steps.figures import Figure, Trap
from batchlab.steps.units import Unit
from batchlab.steps.work import Work
from batchlab_reference.probes.curves import KNEE_SHARE, Curve, matmul_curve
from batchlab_reference.solutions.moe_decode.model import DecodeCase

SECTION = "matmul"
EXPERT_ROWS = 32

_ROWS = [2**power for power in range(12)]
# What a printed table cannot tell apart.
_PRINTED_PRECISION = 0.01


def charts(work: Work[DecodeCase]) -> list[Chart]:
    curve = _curve(work)
    points = tuple((str(rows), curve.tflops[rows]) for rows in _ROWS)
    return [Chart(f"Rate of the {curve.dtype} product against its rows", "rows", "TFLOPS", points)]


def _curve(work: Work[DecodeCase]) -> Curve:
    curve = matmul_curve(probes.believable(work, SECTION))
    assert curve
    if missing := [rows for rows in _ROWS if rows not in curve.tflops]:
        cause = f"the {curve.dtype} curve's row for {missing[0]} rows is missing."
        raise Failed(f"{probes.NAME}: {cause} Run the probe again.", "missing-row")
    return curve


def _check_rows(work: Work[DecodeCase]) -> None:
    _curve(work)


def _check_possible(work: Work[DecodeCase]) -> None:
    probes.believable(work, SECTION)


def _plateau(work: Work[DecodeCase]) -> Figure:
    curve = _curve(work)
    best = Trap(max(curve.tflops.values()), "best-for-plateau", "One point may be lucky.")
    return Figure(curve.plateau, Unit.TFLOPS, (best,))


def _knee(work: Work[DecodeCase]) -> Figure:
    curve = _curve(work)
    close = (curve.knee(KNEE_SHARE + way * _PRINTED_PRECISION) for way in (-1, 1))
    best = max(curve.tflops, key=curve.tflops.__getitem__)
    trap = Trap(best, "top-for-knee", "That is the top of the curve, which levels off before it.")
    return Figure(curve.knee(), Unit.COUNT, (trap,), tuple(close))


def _share(work: Work[DecodeCase]) -> Figure:
    return Figure(_curve(work).share(EXPERT_ROWS), Unit.SHARE)


DATA = Measures(
    "A measured curve",
    rules=(
        Rule("every figure is possible", _check_possible),
        Rule("from 1 to 2,048 rows", _check_rows),
        Rule("the device is named", lambda work: probes.provenance(work, SECTION)),
    ),
    faults=(
        Fault("a rate above the hardware's", IMPOSSIBLE, probes.edited(probes.too_fast), (1,)),
        Fault(
            "a missing row",
            "missing-row",
            probes.edited(lambda rows: [row for row in rows if row["size"] != EXPERT_ROWS]),
            (1,),
        ),
        Fault("duplicated rows", "edited", probes.edited(lambda rows: rows + rows), (1,)),
    ),
)

CURVE = Measures(
    "Reading your curve",
    claims=(
        Claim(
            "plateau",
            "At what rate does your curve level off? Take the median of its three highest rates.",
            Unit.TFLOPS.form,
            _plateau,
        ),
        Claim(
            "knee",
            f"What is the fewest of your measured rows that reaches {KNEE_SHARE:.0%} of that?",
            Unit.COUNT.form,
            _knee,
        ),
        Claim(
            "expert_share",
            f"What share of your plateau would an expert with {EXPERT_ROWS} tokens reach?",
            Unit.SHARE.form,
            _share,
        ),
    ),
)
