"""Rosters as platforms export them, and as spreadsheets save them."""

import pytest

from batchlab.course.roster_file import read_roster
from batchlab_reference.errors import InputError

CLEAN = "id,name,email\n1001,Zoë Å,z@x.example\n1002,Bo,b@x.example\n"


def read(folder, data):
    (path := folder / "roster.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_roster(path)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "\ufeffsep=;\n" + CLEAN.replace(",", ";"),
        "Serving 101,,\n\n" + CLEAN + ",,\nTotal,2,\n",
        CLEAN.replace("id,name,email", " ID , Full Name ,E-Mail"),
        CLEAN.replace("1001", '"1,001"').replace("1002", "1002.0"),
        CLEAN.replace("1001", "'1001").replace("1002", '="1002"').replace("ë", "e\u0308"),
        CLEAN + CLEAN,
        f"```csv\n{CLEAN}```\n",
    ],
)
def test_saved_in_any_way(tmp_path, data):
    found = [(one.id, one.name, one.ids["email"]) for one in read(tmp_path, data).students]
    assert found == [("1001", "Zoë Å", "z@x.example"), ("1002", "Bo", "b@x.example")]


@pytest.mark.parametrize(
    ("text", "ids", "group"),
    [
        (
            "Student,ID,SIS User ID,SIS Login ID,Section,Lab (4)\n,,,,,Manual Posting\n"
            '  Points Possible,,,,,10.00\n"L, Ada",7,0042,ada,A,\n"Student, Test",9,,f3e1,A,',
            {"id": "ada", "login": "ada", "sis_id": "0042", "canvas_id": "7"},
            "",
        ),
        (
            "ID;Vollständiger Name;E-Mail-Adresse;Status;Gruppe;Bewertung;Bestwertung\n"
            "Teilnehmer/in7;Ada L;a@x;Abgegeben;Team 1;;20,00",
            {"id": "a@x", "email": "a@x", "moodle_id": "7"},
            "Team 1",
        ),
        (
            "First Name,Last Name,SID,Email,Role\nAda,L,42,a@x,Student\nT,A,,t@x,TA",
            {"id": "42", "sis_id": "42", "email": "a@x"},
            "",
        ),
        (
            '"identifier","github_username","github_id","name"\n"ada","Ada-L","5","Ada L"',
            {"id": "ada", "github": "Ada-L"},
            "",
        ),
        (
            "username,first_name,last_name,email,section\nada,Ada,L,a@x,A",
            {"id": "ada", "login": "ada", "email": "a@x"},
            "",
        ),
        (
            "id,name,email,group,section,year\nstudent1,Ada L,a@x,Red,A,2",
            {"id": "student1", "email": "a@x"},
            "Red",
        ),
    ],
    ids=["Canvas", "Moodle", "Gradescope", "GitHub Classroom", "Classroom 50", "our own"],
)
def test_each_platforms_export(tmp_path, text, ids, group):
    roster = read(tmp_path, text)
    assert [(one.ids, one.group) for one in roster.named("Ada L")] == [(ids, group)]
    assert len(roster.students) == 1


def test_an_id_is_found_without_its_zeros_unless_another_has_it_so(tmp_path):
    roster = read(tmp_path, "id\n7\n007\n0042\n")
    assert [[one.id for one in roster.find(id)] for id in ("42", "7", "07")] == [
        ["0042"],
        ["7"],
        ["7", "007"],
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,age\nAda,3", "no column is headed id"),
        ("id,name\n", "no student"),
        ("id,name\n1.23457E+11,Ada", "line 2: a spreadsheet has rounded"),
        ("id,name\nada,L, Ada", "line 2: .* in quotes"),
        ("id,name\n,Ada", "line 2: Ada has no id"),
        (CLEAN + "1003,Cy,B@x.example", "line 4: B@x.example is on line 3 too"),
    ],
)
def test_a_roster_that_is_refused(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, text)
