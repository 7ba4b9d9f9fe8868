"""The expert-streaming lab: one item for each rule of each step."""

import pytest

from batchlab.plugin import RuleId, Verdicts, rules_of


@pytest.mark.parametrize("rule", rules_of("expert-streaming"))
def test_expert_streaming(rule: RuleId, verdicts: Verdicts) -> None:
    verdicts.require(rule)
