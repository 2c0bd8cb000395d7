"""What a comparison says of the conditions that its runs were timed and run under."""

import html
import json

import pytest

from evaluator.compare.timings import SHARED
from evaluator.dashboard.app import create_app
from evaluator.report.comparison_report import compare
from evaluator.report.document import Figure, Table
from evaluator.report.formats import FORMATS
from evaluator.report.render.svg import to_svg
from orchestrator.cli import tables
from orchestrator.cli.terminal import out
from replaybench import open_runs
from tests.support.stored import copied


def quiet(run, path, **changes):
    return copied(run, path, **{"disturbed": None} | changes)


def bold_timings(document):
    (speed,) = (t for t in document.blocks(Table) if t.columns[1].key == "latency_ms.p50")
    return {row.run for row in speed.rows if any(cell.best for cell in row.cells)}


def fronts(document):
    return [s for figure in document.blocks(Figure) for s in figure.series if s.style == "front"]


def test_any_setting_that_differs_is_shown_everywhere(runs, tmp_path):
    settings = runs["bias"].manifest.settings | {"retrain": "1d", "unheard": {"of": "plum"}}
    pair = [
        quiet(runs["popular"], tmp_path / "a", transport="zmq"),
        quiet(runs["bias"], tmp_path / "b", settings=settings),
    ]
    document = compare(pair)
    (table,) = (each for each in document.blocks(Table) if each.title == "Settings that differ")
    assert [column.label for column in table.columns[1:]] == ["transport", "retrain", "unheard.of"]
    assert [[cell.text for cell in row.cells] for row in table.rows] == [
        ["popular", "zmq", "unset", "unset"],
        ["bias", "inprocess", "1d", "plum"],
    ]
    shown = [each.render(document) for each in FORMATS.values()]
    shown.append(to_svg(next(document.blocks(Figure)), document))
    shown.append(create_app(tmp_path).test_client().get("/").text)
    shown.append(repr(open_runs(tmp_path)))
    with out.capture() as terminal:
        tables.print_runs([run.summary for run in pair], 10, [run.folder.path for run in pair])
    shown.append(terminal.get())
    for text in shown:
        assert all(word in text for word in ("zmq", "inprocess", "retrain", "1d", "plum"))


@pytest.mark.parametrize(
    "change",
    [
        {"transport": "http"},
        {"feed": "kafka"},
        {"pace": {"rate": 50}},
        {"machine": {"cpus": 512}},
        {"disturbed": "The machine was busy."},
        {"notes": [SHARED]},
    ],
)
def test_unlike_timings_are_not_ranked(runs, tmp_path, change):
    popular = quiet(runs["popular"], tmp_path / "a")
    document = compare([popular, quiet(runs["bias"], tmp_path / "b", **change)])
    assert (bold_timings(document), fronts(document)) == (set(), [])
    assert "are not ranked" in FORMATS["markdown"].render(document)
    assert any(cell.best for row in next(document.blocks(Table)).rows for cell in row.cells)


def test_the_undisturbed_runs_are_still_ranked(runs, tmp_path):
    alike = [quiet(runs[name], tmp_path / name) for name in ("popular", "bias")]
    busy = quiet(runs["random"], tmp_path / "busy", disturbed="The machine was busy.")
    busy.summary.latency_ms["p50"] = 1e-9
    busy.summary.latency_ms_by_request["user_recommend"]["p99"] = 1e-9
    document = compare([*alike, busy])
    assert set() < bold_timings(document) <= {"popular", "bias"}
    assert 1e-9 not in fronts(document)[0].x
    assert "random: The machine was busy." in document.warnings


def test_the_leaderboard_neither_ranks_nor_sorts_timings_over_two_transports(runs, tmp_path):
    quiet(runs["popular"], tmp_path / "a")
    quiet(runs["bias"], tmp_path / "b")
    signs = "Pareto front", "sort=latency_ms"
    client = create_app(tmp_path).test_client()
    assert all(sign in client.get("/").text for sign in signs)
    quiet(runs["random"], tmp_path / "c", transport="http")
    page = html.unescape(client.get("/").text)
    assert not any(sign in page for sign in signs)
    assert "since the runs differ in transport" in page


def test_a_run_that_was_stored_without_lower_bounds_gains_them(runs, tmp_path):
    path = quiet(runs["popular"], tmp_path / "old", pace={"deadline_ms": 500}).folder.path
    summary = json.loads((path / "metrics.json").read_text())
    del summary["lower_bounds"]
    summary["requests"]["late"] = 9
    summary["latency_ms"] |= {"p50": 1.0, "p99": 500.2, "max": 500.4}
    (path / "metrics.json").write_text(json.dumps(summary))
    results = open_runs(path)
    assert results.table()["at_least"].tolist() == ["latency_ms.p99"]
    for form in FORMATS:
        assert "at least 500.20" in results.report(form)
