import csv
import io
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_container.load import load
from data_container.tables import files
from tests.data_container.logs import items_of, ratings_of, refusal, write

HEADER = "userId,movieId,rating,timestamp\n"
BODY = "1,007,4.5,964982703\n2,Na,3.0,1493846415\n"
CLEAN = HEADER + BODY
RATINGS = [("1", "007", 4.5, 964982703000), ("2", "Na", 3.0, 1493846415000)]

RESAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR, and LF in a value": HEADER.replace("\n", ",note\r") + BODY.replace("\n", ',"a\nb"\r'),
    "CR before CRLF": CLEAN.replace("\n", "\r\r\n"),
    "no last line break": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n,\n"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces and quotes": CLEAN.replace(",", ", ").replace("007", '"007"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "title": "My ratings,,,\nExported today\n\n" + CLEAN,
    "case and order": "TIMESTAMP,Rating,n,USER_ID,movieid\n964982703,4.5,0,1,007\n"
    "1493846415,3,1,2,Na\n",
    "times with a point": CLEAN.replace("703", "703.0"),
    "ISO times": HEADER + "1,007,4.5,2000-07-30 18:45:03\n2,Na,3,2017-05-03T23:20:15+02:00\n",
}


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_gives_the_clean_result(tmp_path, form):
    assert ratings_of(load(write(tmp_path, {"ratings.csv": RESAVED[form]}))) == RATINGS


@pytest.mark.parametrize(
    "content", [BODY, CLEAN, BODY.replace(",", "\t").replace("\n", "\t\n")], ids=range(3)
)
def test_a_resaved_file_without_a_header_gives_the_clean_result(tmp_path, content):
    assert ratings_of(load(write(tmp_path, {"u.data": content}))) == RATINGS


BAD_ROWS = {
    "1,2,3": "expected 4 fields separated by ',', but found 3",
    "1,2,3,5,964982703": "but found 5",
    "1,2,good,964982703": "the rating 'good' is not a number",
    "1,2,NaN,964982703": "the rating 'NaN' is not a number",
    "1,2,,964982703": "the rating '' is not a number",
    "1,2,5.5,964982703": "off the scale of 0.5 to 5",
    "1,2,1e999,964982703": "off the scale",
    " ,2,3,964982703": "an id is empty",
    f"1,{'9' * 501},3,964982703": "over 500 bytes",
    "1,2.0,3,964982703": "the id '2.0' has been reformatted",
    "1,1.2E+05,3,964982703": "has been reformatted",
    "#N/A,2,3,964982703": "the id '#N/A' has been reformatted",
    "1,2,3,-1": "not between the years 1970 and 2100",
    "1,2,3,964982703000": "Write times in Unix seconds",
    "1,2,3,99999999999999999999999": "not between the years",
    "1,2,3,9.65E+08": "neither a Unix time nor",
    "1,2,3,01/02/2000": "whether the day or the month is first",
    "1,2,3,2001-02-30": "no such date as '2001-02-30'",
    '1,"2,3,964982703': "a quoted value does not end",
    HEADER.strip(): "the rating 'rating' is not a number",
}


@pytest.mark.parametrize("row", BAD_ROWS, ids=lambda row: row[:30])
def test_a_bad_row_is_named_with_its_true_line(tmp_path, row):
    content = f"Title\n{HEADER}\n{BODY},,,\n \n{row}\n{BODY}"
    problem = refusal(write(tmp_path, {"ratings.csv": content}))
    assert problem.startswith(f"{tmp_path / 'ratings.csv'}, line 8: ")
    assert BAD_ROWS[row] in problem


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        (HEADER, "holds no ratings"),
        (BODY, "line 1: expected a header that names the user and the item"),
        ("userId,movieId,rating\n1,2,3\n", "line 1: there is no column for the time"),
        (BODY + CLEAN, "line 1: a row stands above the header"),
        ("user," + CLEAN, "two columns could be the user"),
        (CLEAN.encode("utf-16"), "utf-16"),
        (CLEAN + "1" * 600_000, "line 4: longer than the limit of 512,000 bytes"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    assert message in refusal(write(tmp_path, {"ratings.csv": content}))


def test_a_file_cut_inside_a_row_is_called_so(tmp_path):
    assert "cut short" in refusal(write(tmp_path, {"ratings.csv": CLEAN + "3,4"}))


IDS = st.text("019aé_", min_size=1, max_size=4)
ROWS = st.lists(
    st.tuples(IDS, IDS, st.integers(1, 10).map(lambda n: n / 2), st.integers(10**8, 18 * 10**8)),
    min_size=1,
    max_size=30,
)
BLOCK_SIZES = st.integers(50, 300)


@given(rows=ROWS, separator=st.sampled_from([",", ";", "\t", "::"]), size=BLOCK_SIZES)
def test_ratings_survive_wherever_blocks_end(tmp_path_factory, rows, separator, size):
    lines = [] if separator == "::" else [HEADER.strip().split(",")]
    content = "".join(separator.join(map(str, row)) + "\r\n" for row in lines + rows)
    with mock.patch.object(files, "BLOCK_BYTES", size):
        log = load(write(tmp_path_factory.mktemp("data"), {"ratings.csv": content}))
    assert ratings_of(log) == sorted((*row[:3], row[3] * 1000) for row in rows)


@given(
    titles=st.lists(st.text('a,"\né ;', max_size=12).map(str.strip), min_size=1, max_size=30),
    size=BLOCK_SIZES,
)
def test_quoted_text_and_line_numbers_survive_wherever_blocks_end(tmp_path_factory, titles, size):
    movies = io.StringIO()
    rows = [(number, title, "Drama") for number, title in enumerate(titles)]
    csv.writer(movies).writerows([("movieId", "title", "genres"), *rows])
    folder = tmp_path_factory.mktemp("data")
    with mock.patch.object(files, "BLOCK_BYTES", size):
        log = load(write(folder, {"ratings.csv": CLEAN, "movies.csv": movies.getvalue()}))
        problem = refusal(write(folder, {"movies.csv": movies.getvalue() + ",No id,Drama\n"}))
    assert [items_of(log)[str(number)]["title"] for number in range(len(titles))] == titles
    line = movies.getvalue().count("\n") + 1
    assert f"line {line}: an id is empty" in problem


def test_a_stray_quotation_mark_swallows_no_rows(tmp_path):
    movies = 'movieId,title,genres\n1,"Open,Drama\n2,"Next",Drama\n'
    problem = refusal(write(tmp_path, {"ratings.csv": CLEAN, "movies.csv": movies}))
    assert "movies.csv, line 2: a quoted value" in problem
