"""The interview labs' own keys, against answers in the forms that candidates type."""

from pathlib import Path

import pytest
import yaml

from batchlab.kit.questions import Unreadable
from batchlab.readers.answers import Answers
from interview_labs import variant_for

TYPED = yaml.safe_load(Path(__file__).with_name("typed_answers.yaml").read_bytes())


def label_of(key, typed):
    (answer,) = Answers(f"name: {typed}\n".encode(), ["name"]).given("name")
    try:
        return "wrong" if key.judge(answer.text, 0.02) else "right"
    except Unreadable:
        return "unclear"


@pytest.mark.parametrize(("lab", "name"), [(lab, name) for lab in TYPED for name in TYPED[lab]])
def test_each_answer_is_marked_as_labelled(lab, name):
    key = variant_for(lab).reference_keys[name]
    labels = {typed: label for label, texts in TYPED[lab][name].items() for typed in texts}
    assert {typed: label_of(key, typed) for typed in labels} == labels
