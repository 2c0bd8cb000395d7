"""Quotation marks, and the point that could mark thousands."""

import csv
import io
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_container.load import load
from data_container.tables import files
from tests.data_container.logs import items_of, ratings_of, refusal, write

RATINGS = "user,item,rating,time\nann,a,1,1600000000\nbob,b,5,1600000001\n"


def with_items(folder, items, read=load):
    write(folder, {"mine.csv": RATINGS, "items.txt": items})
    return read(folder / "mine.csv", item_table=str(folder / "items.txt"))


@pytest.mark.parametrize(
    "rows",
    [
        'a,"Wow,red\nb,Disc 12",blue\n',
        'a,Wow,"red\nb,Disc,blue\nc,Reel,12"\n',
        'a,"Wow,\nb,Disc 12",1999\n',
    ],
)
def test_stray_marks_between_tabs_swallow_no_row(tmp_path, rows):
    items = items_of(with_items(tmp_path, f"id,title,note\n{rows}".replace(",", "\t")))
    assert list(items) == [row[0] for row in rows.splitlines()]


STRAY = [
    '1,a,3,{t},"Wow\n2,b,5,{t},fine\n3,c,4,{t},12"',
    '1,a,3,{t},"Wow, really\n\n3,c,4,{t},a disc of 12"',
    '1,"a,3,{t},\n2,b,5,{t},\n3,c",4,{t},',
    '"1,a,3,{t},\r\n2,b,5,{t},\r\n3",c,4,{t},',
]


@pytest.mark.parametrize("separator", [",", ";", "|", ", "])
@pytest.mark.parametrize("rows", STRAY)
def test_two_stray_marks_swallow_no_rows(tmp_path, rows, separator):
    table = f"user,item,rating,time,review\n9,z,1,{{t}},\n{rows}\n".format(t=1_600_000_000)
    write(tmp_path, {"a.csv": table.replace(", ", " ").replace(",", separator)})
    problem = refusal(tmp_path / "a.csv")
    assert "line 3: a quotation mark here and one on line 5 enclose whole rows" in problem
    log = load(tmp_path / "a.csv", skip_bad_rows=True)
    assert len(log) == table.count("1600000000") - 1
    assert log.read_as["skipped rows"].startswith("1 of")


def test_stray_marks_in_a_side_table_swallow_no_rows(tmp_path):
    problem = with_items(tmp_path, 'id,title\na,"Open\nb,Disc 12"\n', refusal)
    assert "line 2: a quotation mark here and one on line 3" in problem


@pytest.mark.parametrize("place", range(5))
@pytest.mark.parametrize(
    "review",
    [
        "Good.\n\nBig, bright, loud, fast, and cheap.\nYes, yes, yes, yes, yes",
        "Sizes:\n1, 2, 3, 4, 5\nIt cost $1,200",
        "Tags\nred,green,blue,pink,grey",
        'He said "no",\nthen "yes", twice',
    ],
)
def test_a_review_of_several_lines_is_one_value(tmp_path, review, place):
    rows = [["user", "item", "rating", "time"], *([n, 7, n, 1_600_000_000] for n in (1, 2))]
    for row, cell in zip(rows, ("review", "Short", review), strict=True):
        row.insert(place, cell)
    csv.writer(text := io.StringIO()).writerows(rows)
    write(tmp_path, {"a.csv": text.getvalue()})
    assert [row[:3] for row in ratings_of(load(tmp_path / "a.csv"))] == [
        ("1", "7", 1),
        ("2", "7", 2),
    ]


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize(
    "plot",
    ["Wow\nBig", "Wow\nBig, bright", "Wow\nBig, bright, loud", "Big, bright\nand, last"],
)
def test_a_value_of_several_lines_may_stand_in_any_column(tmp_path, plot, place, separator):
    rows = [["id", "title", "year"], ["a", "Heat", "1995"], ["b", "Up", "2009"]]
    for row, cell in zip(rows, ("plot", plot, "Short"), strict=True):
        row.insert(place, cell)
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    items = items_of(with_items(tmp_path, text.getvalue()))
    assert items["a"] == {"title": "Heat", "year": "1995", "plot": plot}


@pytest.mark.parametrize("rest", ["", "\n", "\n\nb\tUp\n", '\nb\t "Up"\n', '\nb\t"U\np"\n'])
@pytest.mark.parametrize(
    ("cell", "title"),
    [
        ('"Weird Al" Yankovic', '"Weird Al" Yankovic'),
        ('"Yes" and "No"', '"Yes" and "No"'),
        ('"Open', '"Open'),
        ('Disc 12"', 'Disc 12"'),
        ('"Heat"', "Heat"),
        ('"""Yes"", he said" ', '"Yes", he said'),
    ],
)
def test_a_cell_between_tabs_means_the_same_whatever_follows(tmp_path, cell, title, rest):
    assert items_of(with_items(tmp_path, f"id\ttitle\na\t{cell}{rest}"))["a"] == {"title": title}


@pytest.mark.parametrize("rest", ["", "\n", "\n\nb,Up\n"])
@pytest.mark.parametrize("cell", ['"Weird Al" Yankovic', '"Open'])
def test_between_commas_no_mark_is_dropped(tmp_path, cell, rest):
    problem = with_items(tmp_path, f"id,title\na,{cell}{rest}", refusal)
    assert "line 2: a quoted value does not end where its field does" in problem


@settings(max_examples=30)
@given(
    st.lists(st.text('x"é, ', min_size=1, max_size=8).map("{}.".format), min_size=1, max_size=20),
    st.booleans(),
)
def test_tab_separated_text_survives_quoted_or_not(tmp_path_factory, titles, quoting):
    rows = [("id", "title"), ("a", "A"), *((str(n), each) for n, each in enumerate(titles))]
    if quoting:
        csv.writer(text := io.StringIO(), delimiter="\t").writerows(rows)
    else:
        text = io.StringIO("".join("\t".join(row) + "\n" for row in rows))
    with mock.patch.object(files, "BLOCK_BYTES", 60):
        items = items_of(with_items(tmp_path_factory.mktemp("data"), text.getvalue()))
    assert items == {item: {"title": title.strip()} for item, title in rows[1:]}


@pytest.mark.parametrize(
    ("separator", "other", "scale", "expected"),
    [
        (";", "980", None, None),
        (";", "980", (0, 2000), None),
        ("\t", "3,5", None, None),
        ("\t", "980", None, None),
        (";", "4", None, 1.25),
        (";", "3.5", (1, 5), 1.25),
        (";", "3.5", None, 1.25),
        (";", "0.125", None, 1.25),
        (",", "980", None, 1.25),
        ("\t", "3.5", None, 1.25),
    ],
)
def test_a_point_that_could_mark_thousands(tmp_path, separator, other, scale, expected):
    table = f"user;item;rating;time\nb;b;{other};1600000000\na;a;1.250;1600000001\n"
    write(tmp_path, {"a.csv": table.replace(";", separator)})
    if expected:
        assert ratings_of(load(tmp_path / "a.csv", scale=scale))[0][2] == expected
    else:
        assert "line 3: the point in '1.250' could mark" in refusal(tmp_path / "a.csv", scale=scale)


@pytest.mark.parametrize(
    ("cell", "title"),
    [
        (r'"The \"Quiet\" Hill"', 'The "Quiet" Hill'),
        (r'"12\""', '12"'),
        (r'"a \"b\"; c \\"', 'a "b"; c \\'),
        (r'"12\"; wide"', '12"; wide'),
        (r'"C:\"', "C:\\"),
    ],
)
def test_a_backslash_may_escape_a_mark(tmp_path, cell, title):
    items = f'"id";"title";"year"\n"a";{cell};"1"\n"b";"Up";"2"\n'
    assert items_of(with_items(tmp_path, items))["a"] == {"title": title, "year": "1"}
