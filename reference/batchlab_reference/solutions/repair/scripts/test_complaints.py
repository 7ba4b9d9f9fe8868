"""Each complaint's traffic gets the slow way's tokens, for about the work of the last release."""

import pytest

from batchlab_reference.engine.slow import logits
from batchlab_reference.solutions.repair.scripts.reproduce import read, run

LAST_RELEASE: dict[str, dict[str, float]] = {}
NEAR_TIE = 0.15


@pytest.mark.parametrize("name", LAST_RELEASE)
def test_complaint(name: str) -> None:
    served = run(read(name))
    for request in served.requests:
        output = served.outputs[request.id]
        scores = logits(served.model, request.prompt + output[:-1])[-len(output) :]
        for row, token in zip(scores, output, strict=True):
            assert row[token] > row.max() - NEAR_TIE
    for figure, value in served.figures().items():
        assert value <= 1.1 * LAST_RELEASE[name][figure]
