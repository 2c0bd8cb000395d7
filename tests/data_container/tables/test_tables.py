import bz2
import csv
import gzip
import json
import lzma
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_container.load import load
from data_container.log.summary import describe
from data_container.tables import files, sources
from tests.data_container.logs import (
    interactions_of,
    items_of,
    ratings_of,
    refusal,
    users_of,
    write,
)

CLEAN = "user,item,rating,time\nNa,007,4.5,1600000000\nZoë,7,-2,1600000001\n"
RATINGS = [("Na", "007", 4.5, 1_600_000_000_000), ("Zoë", "7", -2, 1_600_000_001_000)]
ROWS = [dict(zip(("user", "item", "rating", "time"), row, strict=True)) for row in RATINGS]
BODY = CLEAN.partition("\n")[2]


def saved(folder, content, name="mine.csv"):
    write(folder, {name: content})
    return folder / name


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


FORMS = {
    "clean.csv": (CLEAN, {}),
    "excel.csv": (
        "\ufeffA title, 2020\r\n\r\n"
        + CLEAN.replace(",", "; ").replace(".", ",").replace("\n", "\r\n;;;\r\n"),
        {},
    ),
    "recbole.inter": (
        ("user_id:token,item_id:token,rating:float,timestamp:float\n" + BODY).replace(",", "\t"),
        {},
    ),
    "dated.csv": ("Ratings export, March 3, 2024\n" + CLEAN, {}),
    "names.csv": ("USER_ID,movie,Stars,Created At\n" + BODY, {}),
    "named.csv": (
        "who,user,n,when\n" + BODY,
        {"columns": {"user": "WHO", "item": "user", "rating": "n", "time": "when"}},
    ),
    "bare.csv": (BODY, {"columns": {"user": "1", "item": "2", "rating": "3", "time": "4"}}),
    "windows.csv": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "wide.txt": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "a.csv.gz": (gzip.compress(CLEAN.encode()), {}),
    "a.csv.bz2": (bz2.compress(CLEAN.encode()), {}),
    "a.jsonl.xz": (lzma.compress(json_lines(ROWS).encode()), {}),
    "a.csv.zst": (pa.compress(CLEAN.encode(), "zstd", asbytes=True), {}),
    "a.parquet": (parquet(ROWS), {}),
    "a.parquet.gz": (gzip.compress(parquet(ROWS)), {}),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_result(tmp_path, name):
    content, options = FORMS[name]
    log = load(saved(tmp_path, content, name), **options)
    assert (ratings_of(log), log.scale) == (RATINGS, (-2, 4.5))


def test_a_data_frame_is_read_with_its_types():
    frame = pd.DataFrame(ROWS).assign(time=lambda f: pd.to_datetime(f["time"], unit="ms", utc=True))
    frame["time"] = frame["time"].dt.tz_convert("Asia/Tokyo")
    frame["item"] = pd.Categorical(frame["item"], ["unused", "7", "007"])
    log = load(frame.set_index("user"))
    assert (ratings_of(log), log.items.tolist()) == (RATINGS, ["007", "7"])
    assert "row 2: an id is empty" in refusal(frame.assign(user=["a", None]))
    assert "row 1: the id 1.5 is a floating-point" in refusal(frame.assign(user=[1.5, 2]))
    assert "mixes types" in refusal(frame.assign(user=["a", 2]))
    assert "row 2: the rating '' is not" in refusal(frame.assign(rating=[1, float("nan")]))
    assert "row 1: the time is empty" in refusal(frame.assign(time=pd.NaT))


@pytest.mark.parametrize(
    ("written", "options", "expected"),
    [
        ("1600000000.25", {}, 1_600_000_000_250),
        ('"1600000000,125"', {}, 1_600_000_000_125),
        ('"45,123"', {}, "could mark decimals or thousands"),
        ("01/02/2024 10:30", {"time_format": "%d/%m/%Y %H:%m"}, "has a code twice"),
        ("1600000000123", {}, 1_600_000_000_123),
        ("1600000000123456", {}, 1_600_000_000_123),
        ("1600000000123999999", {}, 1_600_000_000_123),
        ("2020-09-13T14:26:40.123456789+02:00", {}, 1_600_000_000_123),
        ("2020-09-13 12:26:40 UTC", {}, 1_600_000_000_000),
        ("17", {"time_unit": "ms"}, 17),
        ("02/01/1970", {"time_format": "%d/%m/%Y"}, 86_400_000),
        ("19700102", {"time_format": "%Y%m%d"}, 86_400_000),
        ("19700102", {}, 86_400_000),
        ("19700102000001", {}, 86_401_000),
        ("25570.5", {"time_unit": "spreadsheet"}, 129_600_000),
        ("45000.5", {}, "a spreadsheet's day number"),
        ("29/02/1972", {"time_format": "%d/%m/%Y"}, 789 * 86_400_000),
        ("1/14/70", {}, 13 * 86_400_000),
        ("2 Jan 70", {}, 86_400_000),
        ('"Jan 2, 70"', {}, 86_400_000),
        ("2nd of January 1970 1 PM", {}, 133_200_000),
        ("Fri Jan 02 1970 01:00:00 GMT+0100", {}, 86_400_000),
        ("19700231", {}, "no such date"),
        ("14/01/70", {}, "%y for a year of two digits"),
        ("02/01/70", {}, "has several readings"),
        ("Jan 2 1970 10:00 EST", {}, "nor a clear date"),
        ("10:00:00", {}, "nor a clear date"),
        ("17", {}, "does not show its unit"),
        ("202009131226", {}, "could be a date or a Unix time"),
        ("02/01/1970", {}, "--time-format %d/%m/%Y or %m/%d/%Y"),
        ("30/02/2020", {"time_format": "%d/%m/%Y"}, "does not fit --time-format"),
        ("now", {"time_format": "%d/%m/%Y"}, "does not fit --time-format"),
        ("2020", {"time_format": "%Q"}, "--time-format cannot be used"),
        ("1600000000123", {"time_unit": "s"}, "not between the years"),
    ],
)
def test_times(tmp_path, written, options, expected):
    path = saved(tmp_path, f"user,item,time\na,b,{written}\n")
    if isinstance(expected, int):
        assert load(path, **options).time.tolist() == [expected]
    else:
        problem = refusal(path, **options)
        assert "mine.csv, line 2: " in problem
        assert expected in problem


BAD = [
    (
        "a.csv",
        CLEAN.encode("cp1252"),
        {},
        "line 3: byte 0xEB is not UTF-8. Name its encoding with --encoding",
    ),
    ("a.csv", CLEAN, {"encoding": "zip"}, "no encoding called 'zip'"),
    ("a.csv", CLEAN, {"scale": (1, 5)}, "line 3: the rating -2.0 is off the scale"),
    ("a.csv", CLEAN + "a,b,1e999,1600000000\n", {}, "line 4: the rating inf"),
    ("a.csv", CLEAN + "a,b,,1600000000\n", {}, "line 4: the rating '' is not a number"),
    ("a.csv", CLEAN + "a,b,1,1600000000000\n", {}, "line 4: the time 1600000000000 is not"),
    ("a.csv", CLEAN + "a,9.78E+12,1,1600000000\n", {}, "line 4: the id '9.78E+12' has been"),
    ("a.csv", CLEAN + "a,#REF!,1,1600000000\n", {}, "line 4: the id '#REF!' has been"),
    ("a.csv", CLEAN + "a,7.0,1,1600000000\n", {}, "line 4: the id '7.0' has been"),
    ("a.csv", CLEAN.replace("item", "thing"), {}, "line 1: there is no column for the item"),
    ("a.csv", CLEAN.replace("rating", "note"), {}, "unless it is among 'note'"),
    ("a.csv", CLEAN, {"columns": {"time": "when"}}, "no column called 'when'"),
    ("a.csv", CLEAN, {"columns": {"user": "item", "item": "item"}}, "two roles"),
    ("a.csv", CLEAN, {"order": "file"}, "the data has times"),
    ("a.csv", "user,item,rating,time\n", {}, "no rows"),
    ("a.csv", "Ann,b,,1600000000\n" + CLEAN, {}, "line 1: a row stands above the header"),
    ("a.csv", CLEAN + 'a,b,"1,250",1600000000\n', {}, "line 4: the comma in '1,250' could mark"),
    (
        "a.csv",
        "user_id,song\n1,a\n2,b\n",
        {"columns": {"user": "1", "item": "2"}, "order": "file"},
        "line 1: this looks like a header, since it holds 'user_id'. Give the columns by name",
    ),
    ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], {}, "is damaged"),
    ("a.csv.zst", FORMS["a.csv.zst"][0][:-9], {}, "is damaged"),
    ("a.parquet", parquet(ROWS)[:-9], {}, "is damaged"),
    ("a.parquet", parquet([{**ROWS[0], "user": [1]}]), {}, "Save it as text"),
    ("a.jsonl", json_lines(ROWS) + "\n[1]\n", {}, "line 4: not a JSON object"),
    ("a.jsonl", json_lines([*ROWS, {**ROWS[0], "user": None}]), {}, "line 3: an id is empty"),
    ("a.jsonl", '{"user":' + "[" * 100_000, {}, "line 1: values are nested"),
]


@pytest.mark.parametrize(("name", "content", "options", "message"), BAD, ids=range(len(BAD)))
def test_a_bad_table_is_explained(tmp_path, name, content, options, message):
    assert message in refusal(saved(tmp_path, content, name), **options)


def test_day_numbers_are_known_beside_a_bad_one(tmp_path):
    path = saved(tmp_path, "user,item,time\na,b,45000\na,c,0\na,d,45020\n")
    assert "--time-unit spreadsheet" in refusal(path)


def test_limits_on_what_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_UNPACKED", 50)
    monkeypatch.setattr(sources, "MAX_ROWS", 1)
    assert "limit of 50 bytes" in refusal(saved(tmp_path, FORMS["a.csv.gz"][0], "a.csv.gz"))
    assert "limit of 1 rows" in refusal(saved(tmp_path, parquet(ROWS), "a.parquet"))


def test_a_click_log_and_its_truth(tmp_path):
    path = saved(
        tmp_path, "visitorid,itemid,event,ts,page\na,x,view,1600000000,1\na,y,buy,1600000001,2\n"
    )
    log = load(path, relevant_kind=("buy",))
    assert [each[3]["kind"] for each in interactions_of(log)] == ["view", "buy"]
    assert (log.scale, log.is_feedback.tolist()) == (None, [False, True])
    figures = describe(log)
    assert (figures["ratings"], figures["interactions"], figures["mean_rating"]) == (1, 1, None)
    assert figures["read_as"]["unused columns"] == "'page'"
    assert "Its kinds: buy, view" in refusal(path, relevant_kind=("like",))


def test_side_tables_and_real_groups(tmp_path):
    write(
        tmp_path,
        {
            "items.csv": "Our films\nid;title;year\n007;Léon;1994\n7;;01\n",
            "users.jsonl": json_lines([{"userId": "Na"}, {"userId": 5, "age": 30, "likes": ["a"]}]),
            "long.csv": "group,user\ng,Na\ng,5\n",
            "wide.parquet": parquet([{"group_id": "g", "members": ["Na", "5"]}]),
            "twice.csv": "item,title\n7,a\n7,b\n",
        },
    )
    path = saved(tmp_path, "group," + CLEAN.replace("\n", "\n,") + ",,,\ng,,7,1,1600000002\n")
    sides = {"item_table": str(tmp_path / "items.csv"), "user_table": str(tmp_path / "users.jsonl")}
    log, same = (
        load(path, group_table=str(tmp_path / name), **sides)
        for name in ("long.csv", "wide.parquet")
    )
    assert items_of(log) == {"007": {"title": "Léon", "year": "1994"}, "7": {"year": "01"}}
    assert users_of(log) == {"5": {"age": 30, "likes": ["a"]}, "Na": {}, "g": ["5", "Na"]}
    assert (log.users.tolist(), log.user.tolist()) == (["5", "Na", "Zoë", "g"], [1, 2, 3])
    assert log.fingerprint() == same.fingerprint()
    twice = str(tmp_path / "twice.csv")
    assert "the item '7' twice" in refusal(saved(tmp_path, CLEAN), item_table=twice)
    assert "does not apply to sample" in refusal("sample", **sides)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_data_without_times_needs_an_order(tmp_path, name):
    def read(rows, **options):
        events = [{"type": "rating", "user": u, "item": i, "value": v} for u, i, v in rows]
        table = "user,item,rating\n" + "".join(f"{u},{i},{v}\n" for u, i, v in rows)
        path = saved(tmp_path, table if name == "a.csv" else json_lines(events), name)
        if not options:
            return refusal(path)
        return [
            row[:2] for row in sorted(ratings_of(load(path, **options)), key=lambda row: row[3])
        ]

    rows = [(str(n % 7), str(n), n % 5) for n in range(40)]
    assert "--order file or --order shuffle" in read(rows)
    assert read(rows, order="file") == [row[:2] for row in rows]
    shuffled = read(rows, order="shuffle")
    assert shuffled == read([(u, i, 5 - v) for u, i, v in reversed(rows)], order="shuffle")
    assert read(rows, order="file") != shuffled != read(rows, order="shuffle", order_seed=1)


IDS = st.text('0a,;"é -', min_size=1, max_size=4).filter(lambda text: text == text.strip())


@settings(max_examples=25)
@given(
    st.lists(st.tuples(IDS, IDS, st.floats(-9, 9), st.integers(0, 4 * 10**12)), min_size=1),
    st.sampled_from(",;\t"),
)
def test_any_table_survives(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("data") / "a.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        spelled = [
            (*row[:3], datetime.fromtimestamp(row[3] / 1000, UTC).isoformat()) for row in rows
        ]
        csv.writer(file, delimiter=separator).writerows([ROWS[0], *spelled])
    assert ratings_of(load(path, scale=(-9, 9))) == sorted(rows)


def test_real_ratings_as_a_frame_equal_the_file(real_data):
    path = real_data / "ml-latest-small" / "ratings.csv"
    assert ratings_of(load(pd.read_csv(path))) == ratings_of(load(path))


def test_decimal_commas_of_any_length(tmp_path):
    values = {"3,6667": 3.6667, "0,125": 0.125, "-0,500": -0.5, "1250,125": 1250.125}
    rows = "".join(f"a;{n};{each};1600000000\n" for n, each in enumerate(values))
    log = load(saved(tmp_path, "user;item;rating;time\n" + rows))
    assert [row[2] for row in ratings_of(log)] == list(values.values())


@pytest.mark.parametrize("end", ["", "\n"])
@pytest.mark.parametrize(
    "table",
    [
        'user,item,rating,time,review\n1,a,3,1600000000,"Wow\n2,b,5,1600000001,12"',
        'user,item,review,rating,time\n1,a,"Wow,3,1600000000\n2,b,12",5,1600000001',
    ],
)
def test_a_stray_quotation_mark_between_tabs_takes_in_no_row(tmp_path, table, end):
    log = load(saved(tmp_path, table.replace(",", "\t") + end))
    assert [row[:3] for row in ratings_of(log)] == [("1", "a", 3), ("2", "b", 5)]


def test_prose_over_several_lines_is_one_value(tmp_path):
    review = '"Wow\nBig, bright, loud, fast, and 12"" wide"'
    table = f"user,item,rating,time,review\n1,a,3,1600000000,{review}\n2,b,5,1600000001,\n"
    assert [row[:3] for row in ratings_of(load(saved(tmp_path, table)))] == [
        ("1", "a", 3),
        ("2", "b", 5),
    ]


def test_an_own_file_with_the_headings_of_movielens(tmp_path):
    table = "user_id,movie_id,rating,timestamp,device\n1,a,3,{},phone\n"
    log = load(saved(tmp_path, table.format(1600000000)))
    assert (log.time.tolist(), log.read_as["unused columns"]) == ([1_600_000_000_000], "'device'")
    published = "userId,movieId,rating,timestamp\n1,a,3,45123.5\n"
    for days in (table.format(45123.5), table.format(45123), published):
        path = saved(tmp_path, days)
        assert "--time-unit spreadsheet" in refusal(path)
    log = load(path, time_unit="s")
    assert (log.time.tolist(), "day numbers" in log.read_as["times"]) == ([45_123_500], True)


@pytest.mark.parametrize(
    ("heading", "columns", "note"),
    [
        ("value", {}, "'value', going by its name alone"),
        ("grade", {}, "read as unrated. If it is among 'grade'"),
        ("rating", {}, None),
        ("value", {"rating": "value"}, None),
        ("grade", {"rating": ""}, None),
    ],
)
def test_a_doubt_about_the_rating_column_is_noted(tmp_path, heading, columns, note):
    table = f"user,item,event,{heading},time\n1,a,buy,19,1600000000\n2,b,buy,5,1600000001\n"
    said = load(saved(tmp_path, table), columns=columns).read_as.get("rating column")
    assert (note in said and "--columns rating=" in said) if note else said is None
