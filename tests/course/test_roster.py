"""Rosters as platforms export them, and as spreadsheets save them."""

from datetime import date, datetime

import openpyxl
import pytest

from batchlab.course.roster_file import load_roster, read_roster
from batchlab.course.settings import Course
from batchlab_reference.errors import InputError

CLEAN = "id,name,email\n1001,Zoë Å,z@x.example\n1002,Bo,b@x.example\n"


def read(folder, data):
    (path := folder / "roster.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_roster(path)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-16-le"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "\ufeffsep=;\n" + CLEAN.replace(",", ";"),
        "Serving 101,,\n\n" + CLEAN + ",,\nTotal,2,\n",
        CLEAN.replace("id,name,email", " ID , Full Name ,E-Mail"),
        CLEAN.replace("1001", '"1,001"').replace("1002", "1002.0"),
        CLEAN.replace("1001", "'1001").replace("1002", '="1002"').replace("ë", "e\u0308"),
        CLEAN + CLEAN,
        "Serving 101,,\nInstructor,Prof. X,\nEmail,prof@x.edu,\n,,\n" + CLEAN,
        CLEAN + "\nExported on 5 May 2027\n",
        CLEAN.replace("1002", "Section B,,\n1002"),
        CLEAN.replace("Bo,", '"Bo" ,').replace("name,", '"Full\nname",'),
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
    assert [(one.ids, "".join(one.groups)) for one in roster.named("Ada L")] == [(ids, group)]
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
        ('id,name\ns1,"L, Ada\ns2,Bo\ns3,Cy', "line 2: .*Is a quote missing"),
        ('id,name\ns1,"L, Ada\ns2,Bo"\ns3,Cy', "line 2: a quote opens here"),
        ("id,email\nada,a@x\nA@x,", "line 3: A@x is on line 2 too"),
        ("id,name\nada,Ada\n\nlogin,team\ntim,Red", "line 4: this could be the header"),
        (CLEAN + "1003,Cy,B@x.example", "line 4: B@x.example is on line 3 too"),
    ],
)
def test_a_roster_that_is_refused(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        "id,name\n1001,Total\n1002,Test Student\n1003,Sum",
        "name,id\nTotal,1001\nPoints Possible,1002\nSum,1003",
        "id;name\n1001;Lovelace, Ada\n1002;Chen, Bo\n1003;#Young, Cy",
    ],
)
def test_no_name_is_held_against_a_student(tmp_path, text):
    roster = read(tmp_path, text)
    assert ([one.id for one in roster.students], roster.warnings) == (["1001", "1002", "1003"], [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1000,Al,a@x\n" + CLEAN, "not taken as students: line 1 (1000,Al,a@x)"),
        (CLEAN + "Total,2,", "not taken as students: line 4 (Total 2)"),
        ("id,role\nada,Student\ntim,TA", "not taken as students: line 3 (tim TA)"),
        (CLEAN + "Instructor,Prof. X,", "are taken as students: line 4 (Instructor)"),
        ("id\nada\nbo\n\nstaff\ntim", "are taken as students: line 5 (staff), line 6 (tim)"),
    ],
)
def test_a_line_that_is_left_out_or_doubtful_is_named(tmp_path, text, words):
    (warning,) = read(tmp_path, text).warnings
    assert words in warning


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp949", ["김민준", "이서연"]),
        ("gbk", ["王伟", "李娜"]),
        ("cp1251", ["Иванов Иван", "Петрова Анна"]),
        ("cp1250", ["Łukasz Żółć", "Małgorzata Wąs"]),
        ("cp1252", ["José García", "Jürgen Müller"]),
    ],
)
def test_a_code_page_is_read_and_named(tmp_path, encoding, names):
    roster = read(tmp_path, "id,name\r\ns1,{}\r\ns2,{}\r\n".format(*names).encode(encoding))
    assert [one.name for one in roster.students] == names
    assert "not Unicode, and was read as" in roster.warnings[0]


def test_a_joiner_stays_and_other_invisible_signs_go(tmp_path):
    (student,) = read(
        tmp_path, "id,name\ns1,\u202b\u0639\u0644\u06cc\u200c\u0631\u0636\u0627\u202c"
    ).students
    assert student.name == "\u0639\u0644\u06cc\u200c\u0631\u0636\u0627"


def test_each_of_a_participants_groups_is_found(tmp_path):
    roster = read(tmp_path, 'Email address,Groups\na@x,"Tuesday, Team1"\nb@x,"Friday, Team1"')
    assert [len(roster.group(name)) for name in ("Team1", "Friday", "Team")] == [2, 1, 0]


def workbook(path, *sheets):
    book = openpyxl.Workbook(write_only=True)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook(tmp_path):
    rows = [["Serving"], [], ["id", "time"], [1001, datetime(2027, 2, 5)], [7, date(2027, 2, 5)]]
    found = read_roster(workbook(tmp_path / "t.xlsx", [["Notes"]], rows)).students
    assert [(one.id, one.time, one.line) for one in found] == [
        ("1001", "2027-02-05 00:00:00", 4),
        ("7", "2027-02-05", 5),
    ]
    with pytest.raises(InputError, match="could each hold the table"):
        read_roster(workbook(tmp_path / "t.xlsx", rows, rows))
    with pytest.raises(InputError, match="not a workbook that can be read"):
        read(tmp_path, (tmp_path / "t.xlsx").read_bytes()[:900])


@pytest.mark.parametrize("name", ["Roster.csv", "roster.csv.csv", "class roster (1).txt"])
def test_a_roster_under_a_near_name(tmp_path, name):
    course = Course(tmp_path, "c")
    (tmp_path / name).write_text("id\nada")
    (tmp_path / "~$roster.xlsx").touch()
    assert load_roster(course).warnings == [f"The roster is {name}."]
    workbook(tmp_path / "roster.xlsx", [["id"], ["bo"]])
    with pytest.raises(InputError, match="could each be the roster"):
        load_roster(course)
    (tmp_path / name).rename(tmp_path / "roster.csv")
    assert load_roster(course).warnings == ["The roster is roster.csv. roster.xlsx is not used."]
