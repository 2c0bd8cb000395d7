"""Idomaar's files: their variations, their requests, and the way back."""

import gzip
import json
import re
import shutil
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings

from data_container.errors import InputError
from data_container.events.stream import Stream
from data_container.formats.convert import convert
from data_container.load import load
from evaluator.plan.build import make_plan
from evaluator.plan.settings import PlanSettings
from tests.end_to_end.idomaar import engines
from tests.support.logs import events_of, make_log, rating_rows
from tests.support.running import run_service
from tests.support.services import Scripted

T = 1_500_000_000
HEADER = "rtype\trid\ttimestamp\tproperties\tlinkedEntities\n"


def record(kind, name, time, properties=None, links=None):
    texts = (json.dumps(each or {}, ensure_ascii=False) for each in (properties, links))
    return "\t".join([kind, str(name), str(time), *texts]) + "\n"


def rating(user, item, second, value):
    links = {"subject": f"user:{user}", "object": f"movie:{item}"}
    return record("rating.explicit", 1, T + second, {"rating": value}, links)


def request(subject, second, item, value=5, **more):
    evidence = {"evidence": {"type": "rating", "value": value}}
    evidences = [evidence | {"object": {"type": "movie", "id": item}}]
    properties = {"reclen": 3, "expected": {"evidences": evidences}, **more}
    return record("recommendation", 9, T + second, properties, {"subject": subject})


ENTITIES = record("user", 7, -1, {"age": "25-34"})
ENTITIES += record("movie", "0042", -1, {"title": "Café: END"}, {"actors": ["person:5"]})
RELATIONS = rating(7, "0042", 0, 4) + rating(8, "0077", 10, 1) + rating(8, "0042", 20, 5)
CLEAN = HEADER + ENTITIES + RELATIONS + "EOF\t0\t0\t{}\t{}\n"


def saved(folder, files):
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def load_text(tmp_path, text, name="data.dat", **options):
    return load(saved(tmp_path, {name: text}) / name, **options)


def test_entities_and_ratings_become_events(tmp_path):
    log = load_text(tmp_path, CLEAN)
    events = events_of(Stream.of(log.in_order(0)))
    assert [(e["user"], e["item"], e["time"], e["value"]) for e in events if "value" in e] == [
        ("7", "0042", T * 1000, 4),
        ("8", "0077", T * 1000 + 10_000, 1),
        ("8", "0042", T * 1000 + 20_000, 5),
    ]
    assert {e["type"]: e["properties"] for e in events if "properties" in e} == {
        "user": {"age": "25-34"},
        "item": {"title": "Café: END", "linkedEntities": {"actors": ["person:5"]}},
    }
    assert log.scale == (1, 5)


VARIATIONS = {
    "no header, EOF or last line break": (ENTITIES + RELATIONS).rstrip(),
    "short EOF": ENTITIES + "EOF\t0\t{}\n" + HEADER + RELATIONS + "EOF\t48\t{}\t{}",
    "title, mark and CRLF": "\ufeffMy data\n\n" + CLEAN.replace("\n", "\r\n"),
    "trailing tab": CLEAN.replace("\n", "\t\n"),
    "empty cells": CLEAN.replace("\t-1\t", "\t\t").replace("\t{}\n", "\t\n"),
    "milliseconds": CLEAN.replace('\t{"rating', '000\t{"rating'),
    "unsorted": "".join(reversed((ENTITIES + RELATIONS).splitlines(keepends=True))),
    "bare words": CLEAN.replace('"25-34"', "25-34").replace('"rating"', "rating"),
    "rating as text": CLEAN.replace('"rating": 4', '"rating": "4.0"'),
    "every cell quoted": re.sub(
        r"[^\t\n]+", lambda cell: '"{}"'.format(cell[0].replace('"', '""')), ENTITIES + RELATIONS
    ),
    "zeros lost": CLEAN.replace("movie:0042", "movie:42", 1),
    "another item type": CLEAN.replace("movie", "book"),
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_a_variation_gives_the_clean_result(name, tmp_path):
    assert VARIATIONS[name] != CLEAN
    expected = load_text(tmp_path, CLEAN).fingerprint()
    assert load_text(tmp_path, VARIATIONS[name]).fingerprint() == expected


def test_any_packing_gives_the_clean_result(tmp_path):
    expected = load_text(tmp_path, CLEAN).fingerprint()
    folder = saved(tmp_path / "set", {"entities.dat": ENTITIES, "relations.dat": RELATIONS})
    for log in (
        load(folder),
        load(folder / "relations.dat"),
        load(shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")),
        load_text(tmp_path, gzip.compress(CLEAN.encode()), "data.dat.gzip"),
        load_text(tmp_path, CLEAN.encode("latin-1"), encoding="latin-1"),
        load_text(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16"),
    ):
        assert log.fingerprint() == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (rating(7, 1, 0, "good"), "the rating 'good' is not a number"),
        (rating(7, 1, 0, None), "the rating is missing"),
        (rating(7, 1, 0, 6), "the rating 6.0 is off the scale"),
        (rating(7, "", 0, 3), "an id is empty"),
        (rating(7, 1, 999 * T, 3), "--time-unit"),
        (rating(7, 1, 0, 3).replace('"object": "movie:1"', '"object:31"'), "not a JSON object"),
        (rating(7, 1, 0, 3).replace("user:7", "7"), 'need "subject":"TYPE:ID"'),
        (rating(7, 1, 0, 3).replace("rating.explicit\t1", "1\trating.explicit"), "not a type"),
        (rating(7, 1, 0, 3).replace("\t", ","), "expected 5 columns"),
        (rating(7, 1, 0, 3).replace("rating.e", "Rating.E"), "is nearly rating.explicit"),
        (HEADER.replace("\t", ";"), "separated by tabs"),
        (request("user:7", 0, None), r"got `null` - at `\$.evidences"),
        ('user\t1\t-1\t{"a":' + "[" * 40 + "]" * 40 + "}\n", "nested more than 32"),
    ],
)
def test_a_bad_line_is_named(line, message, tmp_path):
    with pytest.raises(InputError, match=f"data.dat, line 5: .*{message}"):
        load_text(tmp_path, HEADER + RELATIONS + line, scale=(1, 5))


def test_a_time_format_that_cannot_be_used_is_explained(tmp_path):
    with pytest.raises(InputError, match="--time-format cannot be used"):
        load_text(tmp_path, CLEAN, time_format="%Q")


def test_all_that_is_left_out_or_changed_is_said(tmp_path):
    text = CLEAN + record("person", 5, -1) + rating(9, 42, 5, 3).replace("3}", "3, mood: ok}")
    text += rating(9, 1, 0, 2).replace(str(T), "")
    log = load_text(tmp_path, text)
    said = "; ".join(f"{label}: {text}" for label, text in log.read_as.items())
    for part in ("1 of type 'person'", "'mood' left out: 1", "as text: 1", "42 as 0042"):
        assert part in said
    assert log.read_as["relations with no time"].startswith("1,")
    assert log.items[log.item[log.time.argmin()]].as_py() == "1"


def test_ids_that_are_both_described_stay_apart(tmp_path):
    log = load_text(tmp_path, CLEAN + record("movie", 42, -1) + rating(7, 42, 5, 3))
    assert log.items.to_pylist() == ["0042", "0077", "42"]


def split(tmp_path):
    test = request("session:7", 15, 42, previouses=[{"id": 1}]) + request("user:7", 30, "77")
    test += rating(8, "0077", 10, 1) + rating(7, "0077", 40, 5)
    return saved(tmp_path / "split", {"train/data.dat": CLEAN, "test/data.dat": test})


def asked_of(log, tmp_path, items=("0042",), **options):
    service = Scripted()
    service.recommend = lambda _: {"items": items}
    summary = run_service(make_plan(log, PlanSettings(**options)), service, tmp_path).summary
    return summary, [
        (request, [event for event in service.log[:seen] if event["type"] == "rating"])
        for operation, request, _, seen in service.asked
        if operation == "recommend"
    ]


@pytest.mark.parametrize(("order", "ratings_seen"), [(None, [2, 3]), ("file", [3, 3])])
def test_a_test_files_requests_are_asked_without_their_truth(order, ratings_seen, tmp_path):
    log = load(split(tmp_path), order=order)
    summary, asked = asked_of(log, tmp_path)
    assert [(request["members"], request.get("context")) for request, _ in asked] == [
        (["session:7"], {"previouses": [{"id": 1}]}),
        (["7"], None),
    ]
    assert [len(ratings) for _, ratings in asked] == ratings_seen
    assert (summary["metrics"]["user"]["recall@5"], len(log)) == (0.5, 4)
    assert ("overlap" in log.read_as) == (order is None)


def test_an_engine_gets_the_request_as_it_stood_but_for_its_truth(tmp_path):
    plan, engine = make_plan(load(split(tmp_path)), PlanSettings()), engines.Popular({77: 1})
    summary = run_service(plan, engine, tmp_path, engines.idomaar_tcp).summary
    # After the last request, an invented user is asked for.
    assert engine.asked[:-1] == [
        ({"previouses": [{"id": 1}], "reclen": 10}, {"subject": "session:7"}),
        ({"reclen": 10}, {"subject": "user:7"}),
    ]
    assert summary["metrics"]["user"]["recall@5"] == 0.5


def test_expected_ratings_count_for_the_scale(tmp_path):
    text = CLEAN + request("user:7", 30, "77", value=9)
    assert load_text(tmp_path, text).scale == (1, 9)
    with pytest.raises(InputError, match="off the scale of 1 to 5"):
        load_text(tmp_path, text, scale=(1, 5))


def test_a_test_file_without_requests_is_the_test_period(tmp_path):
    files = {"data.dat": CLEAN, "test/data.dat": rating(7, 1, 30, 5) + rating(7, 2, 31, 5)}
    plan = make_plan(load(saved(tmp_path, files)), PlanSettings())
    assert (plan.facts.warm_up_ratings, plan.facts.test_ratings) == (3, 2)
    saved(tmp_path, {"test/data.dat": rating(7, 1, 0, 5).replace(str(T), "-1")})
    with pytest.raises(InputError, match=r"some have no time\. Give --order file"):
        load(tmp_path)


def test_newsreel_requests_expect_the_next_five_minutes(tmp_path):
    def visit(kind, second, user, item, domain=3):
        links = {"userID": user, "itemID": item, "domainID": domain}
        return record(kind, 1, (T + second) * 1000, {"recs": [1]}, links).replace("\n", "\t\n")

    visits = [
        (0, 7, 1),
        (10, 7, 2),
        (20, 7, 3),
        (30, 7, 4, 9),
        (30, 0, 5),
        (310, 7, 6),
        (311, 7, 8),
    ]
    text = "".join(visit("impression", *each) for each in visits)
    log = load_text(
        tmp_path, text + visit("recommendation", 10, 7, 2) + visit("recommendation", 10, 0, 2)
    )
    truth = [log.items.take(codes.values).to_pylist() for codes in log.questions.truth_items]
    assert truth == [["3", "6"], []]
    run_service(
        make_plan(log, PlanSettings()), engine := engines.Popular(), tmp_path, engines.newsreel
    )
    calls = [(kind, links["domainID"], links["itemID"]) for kind, _, links in engine.calls]
    assert Counter(call for call in calls if call[1] != 1) == {
        **{("impression", 9 if item == 4 else 3, item): 1 for _, _, item, *_ in visits},
        ("recommendation", 3, 2): 2,
    }


@settings(max_examples=20)
@given(rating_rows)
def test_a_converted_log_has_the_same_events(tmp_path_factory, rows):
    log = replace(make_log(rows, tags=[("ann", "03", len(rows) % 2)]), synthetic=True)
    convert(log, path := tmp_path_factory.mktemp("out") / "log.dat")
    back = load(path)
    assert events_of(Stream.of(back.in_order(0))) == events_of(Stream.of(log.in_order(0)))
    assert (back.scale, back.synthetic) == ((1, 5), True)


def test_requests_survive_conversion_and_what_cannot_is_refused(tmp_path):
    convert(log := load(split(tmp_path)), tmp_path / "one.dat")
    assert asked_of(load(tmp_path / "one.dat"), tmp_path)[1] == asked_of(log, tmp_path)[1]
    with pytest.raises(InputError, match="tab or line break"):
        convert(make_log([("a\tb", "1", 0, 3.0)]), tmp_path / "two.dat")
    assert not (tmp_path / "two.dat").exists()


def test_the_real_set_holds_movietweetings_ratings(real_data):
    log = load(real_data / "idomaar-movietweetings" / "relations.dat")
    lines = (real_data / "movietweetings-10k" / "ratings.dat").read_text().splitlines()
    columns = log.users.take(log.user), log.items.take(log.item)
    ours = zip(*(each.to_pylist() for each in columns), log.value, log.time // 1000, strict=True)
    assert sorted(f"{u}::{i}::{value:g}::{time}" for u, i, value, time in ours) == sorted(lines)
    assert (len(log.user_records.time), len(log.item_records.time)) == (3794, 3096)


def test_the_real_requests_see_nothing_of_their_future(real_data, tmp_path):
    log = load(real_data / "idomaar-movietweetings")
    summary, asked = asked_of(log, tmp_path, ["0039834"], relevant=3)
    assert len(asked) == 8
    assert all(0 < max(each["time"] for each in seen) < request["time"] for request, seen in asked)
    assert summary["metrics"]["user"]["recall@5"] == pytest.approx(5 / 7)
