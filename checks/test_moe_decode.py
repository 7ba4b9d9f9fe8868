"""The moe-decode lab: one item for each rule of each step."""

import pytest

from batchlab.plugin import RuleId, Verdicts, rules_of


@pytest.mark.parametrize("rule", rules_of("moe-decode"))
def test_moe_decode(rule: RuleId, verdicts: Verdicts) -> None:
    verdicts.require(rule)
