"""The token-budget lab: one item for each rule of each step."""

import pytest

from batchlab.plugin import RuleId, Verdicts, rules_of


@pytest.mark.parametrize("rule", rules_of("token-budget"))
def test_token_budget(rule: RuleId, verdicts: Verdicts) -> None:
    verdicts.require(rule)
