"""Bad rows are counted by cause, and left out only on request."""

import json
from unittest import mock

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_container.load import load
from data_container.tables import files
from evaluator.store.folder import RunFolder
from tests.data_container.logs import ratings_of, refusal, write
from tests.support.running import cli

HEADER = "user,item,rating,time\n"
GOOD = ["a,x,5,1700000000", '"b\nb",y,1,1700000100']
BAD = [",x,2,1700000000", "a,x,,1700000000", "a,x,1,-400000000", "a,x", "NA,x,1,1700000000"]
BAD += ['a,"x" y,1,1700000000', "a,x,1,soon", "a,1.0,1,1700000000", "a,x,1,"]


def saved(folder, rows, name="a.csv"):
    write(folder, {name: (HEADER if name == "a.csv" else "") + "".join(f"{r}\n" for r in rows)})
    return folder / name


def test_the_refusal_counts_every_cause(tmp_path):
    problem = refusal(saved(tmp_path, [*GOOD, *BAD[:3], BAD[0]]))
    assert "a.csv, line 5: an id is empty." in problem
    assert (
        "4 of 6, of which 2 (33.3%) like line 5 (an id is empty); 1 (16.7%) like line 6" in problem
    )
    assert "like line 7 (the time '-400000000' is not between" in problem
    assert "--skip-bad-rows" in problem


@settings(max_examples=30)
@given(st.permutations([*GOOD * 15, *BAD, ""]), st.sampled_from([400, 10_000]))
def test_skipping_leaves_exactly_the_good_rows(tmp_path_factory, rows, size):
    folder = tmp_path_factory.mktemp("data")
    with mock.patch.object(files, "BLOCK_BYTES", size):
        log = load(saved(folder, rows), skip_bad_rows=True)
    assert log.fingerprint() == load(saved(folder, GOOD * 15)).fingerprint()
    assert log.read_as["skipped rows"].startswith("9 of 39,")
    assert (log.users.tolist(), log.items.tolist()) == (["a", "b\nb"], ["x", "y"])


@pytest.mark.parametrize("first", ["a,x", "a,x,3,1700000000,9"])
def test_a_bad_first_row_does_not_set_the_width(tmp_path, first):
    path = saved(tmp_path, [first, GOOD[0], "b,y,1,1700000100"], "bare.csv")
    log = load(path, columns="user=1,item=2,rating=3,time=4", skip_bad_rows=True)
    assert [each[2] for each in ratings_of(log)] == [5, 1]


def test_a_file_of_bad_rows_alone_is_refused(tmp_path):
    assert "line 2: an id is empty" in refusal(saved(tmp_path, BAD[:2]), skip_bad_rows=True)


@pytest.mark.parametrize("extra", [{}, {"type": "rating"}], ids=["table", "events"])
def test_json_rows_are_skipped(tmp_path, extra):
    row = {"user": "a", "item": "x", "value": 5, "time": 1_700_000_000_000, **extra}
    rows = [row, {**row, "value": 1}, {**row, "user": None}, {**row, "item": [1]}]
    path = saved(tmp_path, [*map(json.dumps, rows), '{"cut'], "a.jsonl")
    assert "Bad rows: 3 of 5," in refusal(path)
    assert [each[2] for each in ratings_of(load(path, skip_bad_rows=True))] == [1, 5]


def test_rows_of_a_frame_and_of_idomaar_are_skipped(tmp_path):
    frame = pd.DataFrame({"user": [1, None, 2], "item": 7, "rating": [1, 2, 3], "time": 17 * 10**8})
    assert [each[0] for each in ratings_of(load(frame, skip_bad_rows=True))] == ["1", "2"]
    line = 'rating.explicit\t1\t{}\t{{"rating":{}}}\t{{"subject":"user:1","object":"movie:2"}}'
    rows = [line.format(time, n) for n, time in enumerate((17 * 10**8, 10**15, 17 * 10**8))]
    log = load(saved(tmp_path, [*rows, "cut"], "relations.dat"), skip_bad_rows=True)
    assert [each[2] for each in ratings_of(log)] == [0, 2]
    assert log.read_as["skipped rows"].startswith("2 of 4,")


@pytest.mark.parametrize("spelling", ["NA", "NULL", "\\N", "[null]", "none", "<nil>", "nan", "1.0"])
def test_a_missing_or_rewritten_id_is_refused_unless_ids_are_exact(tmp_path, spelling):
    path = saved(tmp_path, [GOOD[0], *[f"{spelling},x,1,1700000000"] * 3])
    problem = refusal(path)
    assert all(part in problem for part in (repr(spelling), "3 (75%)", "--exact-ids"))
    assert set(load(path, exact_ids=True).users.tolist()) == {"a", spelling}


def test_ids_that_look_alike_are_noted(tmp_path):
    rows = ["Zo\u00eb,a b,1,1700000000", "Zoe\u0308,a\u00a0b,2,1700000000", "Éva,c,2,1700000000"]
    said = load(saved(tmp_path, rows)).read_as
    assert said["near-duplicate user ids"].startswith("2 differ only in Unicode form")
    assert "'a b' and 'a\\xa0b'" in said["near-duplicate item ids"]
    assert "near-duplicate user ids" not in load(saved(tmp_path, rows[::2])).read_as


@pytest.mark.parametrize("twin", ["1\u00a0000", "1\u202f000", "\u200b1 000", "\uff11 000"])
def test_an_id_that_looks_like_a_side_tables_is_noted(tmp_path, twin):
    write(tmp_path, {"items.csv": f"id,title\nx,Kettle\n{twin},Pan\n"})
    path = saved(tmp_path, [GOOD[0], "a,1 000,1,1700000000"])
    said = load(path, item_table=tmp_path / "items.csv").read_as["near-duplicate item ids"]
    assert ascii(twin) in said


def test_a_run_keeps_the_options_and_the_count(tmp_path):
    rows = [f"{n % 5}.0,{n % 17},{n % 5 + 1},{1_700_000_000 + n}" for n in range(60)]
    write(tmp_path, {"run.toml": "skip-bad-rows = true\nexact-ids = true\n"})
    command = "run", saved(tmp_path, [*rows, BAD[0]]), "-r", "popular", "--transport", "inprocess"
    cli(*command, "--config", tmp_path / "run.toml", "--runs-dir", tmp_path / "runs")
    manifest = RunFolder(next((tmp_path / "runs").glob("[!.]*"))).manifest()
    assert (manifest.data.reading.skip_bad_rows, manifest.data.reading.exact_ids) == (True, True)
    assert any(note.startswith("Skipped rows: 1 of 61") for note in manifest.plan.notes)
