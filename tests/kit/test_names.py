"""The kit's names, of which the ready-made steps are imported only when they are used."""

import pytest

from batchlab import kit
from support import python


def test_each_name_is_there_and_no_other():
    assert [name for name in kit.__all__ if not hasattr(kit, name)] == []
    with pytest.raises(AttributeError):
        _ = kit.refuse_doubt


def test_batching_does_not_pay_for_the_interview_labs():
    program = (
        "import sys; from batchlab import catalog; catalog.load('batching'); print(*sys.modules)"
    )
    loaded = python("-c", program).stdout.split()
    assert ("batchlab.kit" in loaded, "batchlab.kit.figures" in loaded) == (True, False)
