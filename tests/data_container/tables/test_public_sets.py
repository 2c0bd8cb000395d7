"""Made-up rows in the shapes that public data sets are shipped in."""

import json
import shutil
from datetime import UTC, datetime
from unittest import mock

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_container.load import load
from data_container.tables import files
from tests.data_container.logs import interactions_of, items_of, ratings_of, refusal, write

MOMENTS = (1_672_999_200, 1_676_541_600)
RATINGS = [("1", "10", 5, MOMENTS[0] * 1000), ("2", "11", 2, MOMENTS[1] * 1000)]


def saved(folder, content, name="data.csv"):
    write(folder, {name: content})
    return folder / name


def filled(row):
    """Two rows of a template, which may hold a date's codes."""
    return "".join(
        datetime.fromtimestamp(time // 1000, UTC).strftime(
            row.format(u=u, i=i, r=r, t=time // 1000)
        )
        + "\n"
        for u, i, r, time in RATINGS
    )


RATED = {
    "Amazon 2023": ("user_id,parent_asin,rating,timestamp,history", "{u},{i},{r}.0,{t}000,"),
    "Amazon books": ("Id,ProductId,UserId,ProfileName,Score,Time", "7,{i},{u},Al,{r},{t}"),
    "Amazon US": (
        "customer_id\treview_id\tproduct_id\tproduct_parent\tstar_rating\treview_body\treview_date",
        '{u}\tR1\t{i}\t9\t{r}\t"Wow" it is\t%Y-%m-%d %H:%M',
    ),
    "Yelp": (
        "review_id,user_id,business_id,stars,useful,date",
        "x,{u},{i},{r},0,%Y-%m-%d %H:%M:%S",
    ),
    "Book-Crossing": ('"User-ID";"ISBN";"Book-Rating";"time"', '"{u}";"{i}";"{r}";"{t}"'),
    "Personalize": ("USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE", "{u},{i},{t},RATING,{r}"),
    "RecBole, with spaces": (
        "user_id:token item_id:token rating:float timestamp:float",
        " {u}  {i} {r} {t} ",
    ),
    "R": (
        'User ratings by item and time\n"user" "item" "rating" "time"',
        '"{u}" "{i}" {r} "%F %T"',
    ),
    "a title": ("User ratings by item and time\nuser,game_id,rating,when", "{u},{i},{r},{t}"),
}
UNRATED = {
    "Last.fm": ("userID\tartistID\ttagID\ttimestamp", "{u}\t{i}\t13\t{t}000"),
    "H&M": ("t_dat,customer_id,article_id,price,sales_channel_id", "%F %T,{u},{i},0.05,2"),
    "KuaiRec": (
        "user_id,video_id,play_duration,video_duration,time,date,timestamp,watch_ratio",
        "{u},{i},4381,6067,%Y-%m-%d 23:59:59.438,%Y%m%d.0,{t}.0,0.72",
    ),
    "KuaiRand": (
        "user_id,video_id,date,hourmin,time_ms,is_click,long_view,play_time_ms,duration_ms,tab",
        "{u},{i},%Y%m%d,1900,{t}000,1,0,1385,209900,1",
    ),
    "Yoochoose": ("Session ID,Timestamp,Item ID,Category", "{u},%Y-%m-%dT%H:%M:%S.000Z,{i},0"),
    "Yoochoose buys": ("SessionId,Time,ItemId,Price,Quantity", "{u},{t},{i},46,1"),
    "Diginetica": ("sessionId;itemId;timeframe;eventdate", "{u};{i};526309;%F %T"),
    "Personalize": ("USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE", "{u},{i},{t},watch,{r}0"),
    "artists by name": ("user,artist,timestamp", "{u},{i},{t}"),
    "all ones, as labels": ("user,item,label,time", "{u},{i},1,{t}"),
    "all ones, headed as MovieLens": ("user_id,movie_id,rating,timestamp", "{u},{i},1,{t}"),
    "all ones": ("user,item,rating,time", "{u},{i},1.0,{t}"),
}


@pytest.mark.parametrize("name", RATED)
def test_a_set_with_ratings_needs_no_options(tmp_path, name):
    header, row = RATED[name]
    assert ratings_of(load(saved(tmp_path, f"{header}\n{filled(row)}"))) == RATINGS


@pytest.mark.parametrize("name", UNRATED)
def test_a_set_without_ratings_needs_no_options(tmp_path, name):
    header, row = UNRATED[name]
    path = saved(tmp_path, f"{header}\n{filled(row)}")
    for log in (load(path), load(pd.read_csv(path, sep=None, engine="python"))):
        assert log.scale is None
        assert [each[:3] for each in interactions_of(log)] == [(u, i, t) for u, i, _, t in RATINGS]


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("user,artist_id,album_id,time", "1,2,3,{t}", "two columns could be the item"),
        ("user,order_id,time", "1,2,{t}", "no column for the item"),
        ("user,item,created_at,rated_at", "1,2,{t},{t}", "two columns could be the time"),
        ("user,item,date,time", "1,2,%F,%T", "two columns could be the time"),
        ("user,item,release_date", "1,2,%F", "no column for the time"),
        ("user,item,is_like,time", "1,2,0,{t}", "unless it is among 'is_like'"),
        ("donor_id,session_id,item,time", "1,2,3,{t}", "no column for the user"),
        ("user,item,grade,time", "1,2,{r},{t}", "unless it is among 'grade'"),
    ],
)
def test_a_real_ambiguity_is_refused(tmp_path, header, row, message):
    assert message in refusal(saved(tmp_path, f"{header}\n{filled(row)}"))


@pytest.mark.parametrize(("heading", "no", "yes"), [("is_click", 0, 1), ("Clicked", False, True)])
def test_an_item_that_was_shown_but_not_clicked_is_no_truth(tmp_path, heading, no, yes):
    rows = [f"1,{item},{MOMENTS[0]},{flag},0\n" for item, flag in (("a", no), ("b", yes))]
    path = saved(tmp_path, f"user_id,video_id,time_ms,{heading},is_like\n" + "".join(rows))
    for log in (load(path), load(pd.read_csv(path)), load(path, columns="rating=")):
        assert [each[3]["kind"] for each in interactions_of(log)] == ["impression", "click"]
        assert log.items.take(log.item[log.is_feedback]).tolist() == ["b"]
        assert heading in log.read_as["clicks"]
    assert load(path, columns="kind=").is_feedback.all()
    assert load(path, relevant_kind="click,impression").is_feedback.all()
    assert "line 2: the click flag '-1'" in refusal(
        saved(tmp_path, f"user,item,time,{heading}\n1,a,{MOMENTS[0]},-1\n")
    )


def test_an_event_value_is_a_rating_only_where_its_kind_says_so(tmp_path):
    rows = filled("{u},{i},{t},rate,{r}") + filled("{u},{i},{t},purchase,99")
    log = load(saved(tmp_path, "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\n" + rows))
    assert (ratings_of(log), log.scale, len(interactions_of(log))) == (RATINGS, (2, 5), 2)


def test_a_side_table_has_the_id_that_a_rule_chose(tmp_path):
    shops = saved(tmp_path, '{"business_id":"10","name":"Inn"}\n', "business.json")
    header, row = RATED["Yelp"]
    log = load(saved(tmp_path, f"{header}\n{filled(row)}"), item_table=shops)
    assert items_of(log) == {"10": {"name": "Inn"}}


REVIEWS = [
    {"reviewerID": u, "asin": i, "helpful": [0, 1], "overall": r, "unixReviewTime": t // 1000}
    | {"reviewTime": "01 6, 2023"}
    for u, i, r, t in RATINGS
]


@pytest.mark.parametrize(
    "text",
    [json.dumps(REVIEWS), json.dumps(REVIEWS, indent=2), "\n".join(map(json.dumps, REVIEWS))],
    ids=["array", "indented", "lines"],
)
def test_json_is_an_array_or_lines(tmp_path, text):
    assert ratings_of(load(saved(tmp_path, text, "a.json"))) == RATINGS


def test_a_json_array_may_be_longer_than_a_line_and_names_its_bad_row(tmp_path):
    rows = [*REVIEWS * 3000, {**REVIEWS[0], "asin": None}]
    assert "row 6001: an id is empty" in refusal(saved(tmp_path, json.dumps(rows), "a.json"))


def test_a_key_or_a_type_that_comes_late_counts(tmp_path):
    view = {"user": 1, "item": 10, "event": "view", "time": MOMENTS[0]}
    rows = [*[view] * 100, {**view, "rating": 2}, {**view, "user": "x", "rating": 4.5}]
    log = load(saved(tmp_path, "\n".join(map(json.dumps, rows)), "a.jsonl"))
    assert [row[:3] for row in ratings_of(log)] == [("1", "10", 2), ("x", "10", 4.5)]


def test_the_netflix_prize(tmp_path):
    path = saved(tmp_path, filled("{i}:\r\n{u},{r},%F %T\r\n "), "all.txt")
    for columns in ("", "user=1,rating=2,time=3"):
        log = load(path, columns=columns)
        assert (ratings_of(log), log.scale) == (RATINGS, (1, 5))
    parts = path.read_text().split("\n \n")
    write(tmp_path / "set", {"mv_0000010.txt": parts[0], "mv_0000011.txt": parts[1]})
    assert ratings_of(load(tmp_path / "set")) == RATINGS
    assert ratings_of(load(shutil.make_archive(tmp_path / "z", "zip", tmp_path, "set"))) == RATINGS
    assert "line 4: the rating 7.0" in refusal(
        saved(tmp_path, "1:\n1,3,2005-01-02\n2:\n1,7,2005-01-02\n")
    )


BOOKS = [
    ("User-ID", "ISBN", "Book-Rating"),
    ("1", "034X", "0"),
    ("1", "Nº7", "5"),
    ("2", "034X", "9"),
]


def test_book_crossing_needs_no_options(tmp_path):
    published = "".join('"{}";"{}";"{}"\r\n'.format(*row) for row in BOOKS).encode("latin-1")
    path = saved(tmp_path, published, "BX-Book-Ratings.csv")
    log = load(tmp_path)
    assert [row[:3] for row in ratings_of(log)] == [("1", "Nº7", 5), ("2", "034X", 9)]
    assert ([row[:2] for row in interactions_of(log)], log.scale) == ([("1", "034X")], (5, 9))
    assert log.is_feedback.sum() == 2
    assert "shuffled" in log.read_as["order"]
    assert log.fingerprint() == load(path, encoding="latin-1", order="shuffle").fingerprint()
    resaved = saved(tmp_path, "".join(",".join(row[::-1]) + "\n" for row in BOOKS))
    assert load(resaved).fingerprint() == log.fingerprint()
    assert "read but not rated" in log.read_as["zeros"]
    assert len(interactions_of(load(path, scale="1,10"))) == 1
    for options in ({"scale": "0,10"}, {"columns": "rating=Book-Rating"}):
        assert sorted(row[2] for row in ratings_of(load(path, **options))) == [0, 5, 9]


def test_last_fm_play_counts_need_no_options(tmp_path):
    path = saved(tmp_path, "userID\tartistID\tweight\r\n2\t51\t13\r\n3\t52\t7\r\n", "a.dat")
    assert sorted(row[:2] for row in interactions_of(load(path))) == [("2", "51"), ("3", "52")]
    assert load(path, columns="rating=weight").scale == (7, 13)


def test_a_column_is_all_ones_only_if_its_last_row_is(tmp_path):
    rows = filled("{u},{i},1,{t}") * 50 + filled("{u},{i},0,{t}")
    assert "among 'label'" in refusal(saved(tmp_path, "user,item,label,time\n" + rows))


def test_pairs_separated_by_spaces(tmp_path):
    log = load(saved(tmp_path, "1 10\n1 11\n2 10\n"), columns="user=1,item=2", order="file")
    assert [each[:2] for each in interactions_of(log)] == [("1", "10"), ("1", "11"), ("2", "10")]


@pytest.mark.parametrize(
    "text",
    [
        "player,game_name,behaviour\nann,Go,play\n",
        "who,what\n1,Go\n2,Go\n",
        "V1 V2\n1 2\n",
        "Person,Title\nann,Go\n",
        "0,1,2\n5,6,3\n",
        ",0,1\n0,6,3\n",
        "_c0,_c1\n5,6\n",
        "source,target\nu1,s1\nu2,s1\n",
        "who,what,2020\n5,6,3\n7,8,4\n",
    ],
)
def test_a_header_is_not_read_as_a_row(tmp_path, text):
    problem = refusal(saved(tmp_path, text), columns="user=1,item=2", order="file")
    assert "line 1: this looks like a header" in problem


@pytest.mark.parametrize("top", ["# Nodes: 4\n#\n# FromNodeId\tToNodeId\n", "% bip\n% 2 2 2\n"])
@pytest.mark.parametrize("separator", " \t")
def test_comments_above_numbered_columns_are_no_rows(tmp_path, top, separator):
    path = saved(tmp_path, top + filled(f"{{u}}{separator}{{i}}") * 3)
    log = load(path, columns="user=1,item=2", order="file")
    assert [each[:2] for each in interactions_of(log)] == [("1", "10"), ("2", "11")] * 3


def test_a_code_above_numbers_is_no_header(tmp_path):
    path = saved(tmp_path, "ann,B00X,5\nbob,0001,4\nbob,0002,3\n")
    assert len(load(path, columns="user=1,item=2,rating=3", order="file")) == 3


def test_a_header_with_spaces_is_found_above_longer_rows(tmp_path):
    path = saved(tmp_path, "user item time\n" + filled("{u} {i} %F %T"))
    assert "line 2: expected 3 fields separated by ' ', but found 4" in refusal(path)


def test_no_netflix_row_goes_to_the_film_before(tmp_path):
    path = saved(tmp_path, "0:\n1:,,\n6,3,2005-01-02\n2x:\n7,4,2005-01-02\n")
    log = load(path, skip_bad_rows=True)
    assert [row[:3] for row in ratings_of(log)] == [("6", "1", 3), ("7", "2x", 4)]


FORMATS = [
    "%d/%b/%Y:%H:%M:%S +0000",
    "%d%b%Y:%H:%M:%S",
    "%Y%m%dT%H%M%SZ",
    "%Y%m%d %H:%M:%S",
    "%Y%m%d%H%M%S",
    "%Y-%m-%d %H:%M:%S,000",
    "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)",
    "%Y/%m/%d %H:%M:%S",
    "%Y.%-m.%-d %-H:%M:%S",
    "%d %b %Y %H:%M:%S",
    "%B %-d, %Y at %-I:%M:%S %p",
    "%a %b %d %H:%M:%S +0000 %Y",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%d-%b-%Y %H:%M:%S.000",
    "%d.%m.%Y %H:%M:%S",
    "%-m/%-d/%Y %I:%M:%S %p",
    "%Y-%m-%d %H:%M:%S +00:00",
]


@pytest.mark.parametrize("form", FORMATS)
@settings(max_examples=10)
@given(st.lists(st.integers(0, 4 * 10**9), max_size=20))
def test_a_date_with_one_meaning_needs_no_format(form, times):
    times = [*MOMENTS, *times]
    dates = [datetime.fromtimestamp(time, UTC).strftime(form) for time in times]
    log = load(pd.DataFrame({"user": "a", "item": "b", "time": dates}))
    assert log.time.tolist() == [time * 1000 for time in times]


def test_a_late_date_shows_the_order_of_all(tmp_path):
    text = "user,item,time\n" + "a,b,02/01/1970\n" * 100 + "a,b,13/01/1970\n"
    with mock.patch.object(files, "BLOCK_BYTES", 100):
        assert set(load(saved(tmp_path, text)).time // 86_400_000) == {1, 12}


def test_one_column_may_spell_its_dates_in_several_ways():
    dates = ["January 2nd, 1970", "3-Jan-70", "Sept 1, 1970", "1970-01-05"]
    log = load(pd.DataFrame({"user": "a", "item": "b", "time": dates}))
    assert (log.time // 86_400_000).tolist() == [1, 2, 243, 4]


def test_a_bare_id_is_the_item_only_if_it_repeats(tmp_path):
    header = "Id,User_id,review/score,review/time\n"
    assert load(saved(tmp_path, header + filled("7,{u},{r},{t}"))).items.tolist() == ["7"]
    assert "no column for the item" in refusal(saved(tmp_path, header + filled("{i},{u},{r},{t}")))


def test_dates_in_both_orders_are_refused():
    short = pd.DataFrame({"user": "a", "item": "b", "time": ["13/01/23", "01/13/23"]})
    assert "several readings" in refusal(short, skip_bad_rows=True)
    frame = pd.DataFrame({"user": "a", "item": "b", "time": ["13/01/2023", "01/13/2023"]})
    assert "several readings" in refusal(frame, skip_bad_rows=True)
