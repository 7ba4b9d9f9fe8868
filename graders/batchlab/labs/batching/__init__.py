"""The `batching` lab: static and continuous batching, in eight steps."""

from collections.abc import Mapping
from pathlib import Path

from batchlab.core.model import Lab
from batchlab.core.storage import FIXTURES
from batchlab.labs.batching import workloads
from batchlab.labs.batching.attempt import Attempt
from batchlab.labs.batching.cases import CASES
from batchlab.labs.batching.charts import charts
from batchlab.labs.batching.results import INPUT_NAME, INPUT_PATH, RESULTS, SCRIPTS, WORK_DIR
from batchlab.labs.batching.rules import (
    continuous,
    cost,
    queueing,
    slot_limit,
    speedup,
    static,
    tuning,
)
from batchlab.labs.batching.solving import solve
from batchlab_reference.solutions import batching as solution


def _expected(workload: bytes) -> dict[str, Mapping[str, float]]:
    # No check needs the simulator, so none pays for its import.
    from batchlab_reference.solutions.batching.simulated import SimulatedModel

    model = SimulatedModel(workloads.model_of(workload).requests)
    return {result.name: result.expected(model) for result in RESULTS}


LAB = Lab(
    name="batching",
    title="Static and continuous batching",
    files=(*SCRIPTS, *(result.name for result in RESULTS)),
    folder=FIXTURES / "batching",
    work_dir=WORK_DIR,
    input_path=INPUT_PATH,
    steps=(
        static.STEP_1,
        static.STEP_2,
        continuous.STEP_3,
        speedup.STEP_4,
        slot_limit.STEP_5,
        queueing.STEP_6,
        cost.STEP_7,
        tuning.STEP_8,
    ),
    attempt=Attempt,
    charts=charts,
    read_workload=workloads.read,
    draw_variant=workloads.draw_variant,
    workload_warnings=workloads.warnings,
    inputs=lambda workload: {INPUT_NAME: workload},
    expected=_expected,
    solution=Path(solution.__file__).parent / "scripts",
    solve=solve,
    cases=lambda _: CASES,
)
