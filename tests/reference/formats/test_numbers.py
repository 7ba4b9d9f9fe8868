"""A number has one meaning wherever it stands, or is refused."""

import math

import pytest

from batchlab_reference.formats.numbers import cell_number, mark_of


@pytest.mark.parametrize(
    ("cell", "others", "whole", "value"),
    [
        ("1,500", [], False, None),
        ("1,500", ["0.5"], False, None),
        ("1,500", ["0,5"], False, 1.5),
        ("1,500", ["2,500.75"], False, 1500),
        ("1.500", [], False, 1.5),
        ("1.500", ["0,5"], False, None),
        ("1,500", [], True, 1500),
        ("1.500", [], True, 1500),
        ("12.000", [], True, None),
        ("12,000", ["0,5"], True, None),
        ("12.000", ["0,5"], True, 12000),
        ("1.234.567,5", [], False, 1234567.5),
        ("-1 500e-3", [], False, -1.5),
        ("1,50,0", [], False, None),
        ("nan", [], False, None),
    ],
)
def test_a_cell_beside_others(cell, others, whole, value):
    found = cell_number(cell, mark_of(others), whole=whole)
    assert (None if math.isnan(found) else found) == value
