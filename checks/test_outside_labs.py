"""An instructor's own labs, from $BATCHLAB_LABS: one item for each rule of each step."""

import pytest

from batchlab import catalog
from batchlab.plugin import RuleId, Verdicts, rules_of


@pytest.mark.parametrize("rule", [rule for lab in catalog.outside() for rule in rules_of(lab)])
def test_lab(rule: RuleId, verdicts: Verdicts) -> None:
    verdicts.require(rule)
