"""Moodle's worksheet, after a spreadsheet has been at it."""

import pytest

from batchlab.marks.report import read_report
from batchlab.reports import moodle
from batchlab_reference.errors import InputError
from support import ROOT

REPORT = read_report(ROOT / "tests/marks/released/report.json")
ENGLISH = "Identifier,Full name,ID number,Grade,Maximum Grade,Feedback comments"
GERMAN = "ID,Name,Nummer,Bewertung,Bestwertung,Kommentar"
ROWS = ("Participant 7,ada,8,{},20.00,", "Participant 8,bo,7,{},20.00,")


def sheet(header, order, grades=("", "")):
    lines = [header, *(row.format(grade) for row, grade in zip(ROWS, grades, strict=True))]
    return [",".join(line.split(",")[int(n)] for n in order) for line in lines]


def filled(folder, lines, column=None):
    (path := folder / "sheet.csv").write_text("\n".join(lines))
    data, warnings, _ = moodle.filled(REPORT, path, column)
    return data.decode("utf-8-sig").splitlines(), warnings


@pytest.mark.parametrize("order", ["012345", "543210", "210354", "301254"])
@pytest.mark.parametrize(("header", "column"), [(ENGLISH, None), (GERMAN, "bewertung")])
def test_columns_in_any_order(tmp_path, header, column, order):
    found = filled(tmp_path, sheet(header, order), column)
    assert found == (sheet(header, order, ("20.00", "18.00")), [])


@pytest.mark.parametrize("order", ["543210", "210354", "012435"])
def test_moved_columns_in_another_language_need_a_name(tmp_path, order):
    with pytest.raises(InputError, match="order does not show which holds the grade"):
        filled(tmp_path, sheet(GERMAN, order))


def test_typed_text_is_not_taken_for_an_id(tmp_path):
    *lines, last = sheet(ENGLISH, "012345")
    assert filled(tmp_path, [*lines, f"{last}ada"])[0][1] == ROWS[0].format("20.00")


@pytest.mark.parametrize("header", [ENGLISH, GERMAN])
@pytest.mark.parametrize("total", ["Total,,,0,40.00,", ",,,0,40", "Total of 2,,,,,"])
def test_a_row_of_totals_is_left_alone(tmp_path, header, total):
    lines, warnings = filled(tmp_path, [*sheet(header, "012345"), total])
    assert lines == [*sheet(header, "012345", ("20.00", "18.00")), total]
    assert warnings == ["Line 4 of the worksheet names no participant, and is not changed."]
