"""What a release has stored opens whole. An archive is never made again: a new format adds one."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from evaluator.compare.settings import leaves
from evaluator.dashboard.app import create_app
from evaluator.report.document import Document, Table
from evaluator.store.folder import REQUESTS, is_run
from evaluator.store.run import open_run
from evaluator.store.summarize import summarize
from evaluator.studies import is_study, open_study


@pytest.fixture(scope="module", params=["format-1.zip"])
def stored(request, tmp_path_factory):
    """Lockstep, paced, load and live runs of the synthetic sample, and a study."""
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(Path(__file__).with_name(request.param), folder)
    return folder


def runs_in(folder):
    return [open_run(path) for path in sorted(folder.iterdir()) if is_run(path)]


def test_scored_runs_score_again_as_they_were_stored(stored):
    scored = [run for run in runs_in(stored) if run.manifest.kind == "run"]
    assert [run.state for run in scored] == ["complete"] * 3
    for run in scored:
        again = summarize(run.manifest, run.folder.table(REQUESTS))
        for segment, figures in run.summary["metrics"].items():
            found = {name: again["metrics"][segment][name] for name in figures}
            assert found == pytest.approx(figures)
        assert run.estimates()["user", "rmse"].estimate.value == pytest.approx(
            run.summary["metrics"]["user"]["rmse"]
        )


def test_a_summary_keeps_every_stored_value(stored):
    for run in runs_in(stored):
        written = json.loads((run.folder.path / "metrics.json").read_text())
        assert dict(leaves(written)).items() <= dict(leaves(run.summary.as_json())).items()


def test_every_page_opens(stored):
    runs, (study,) = runs_in(stored), filter(is_study, stored.iterdir())
    assert sorted(run.manifest.kind for run in runs) == ["live", "load", "run", "run", "run"]
    assert open_study(study).results["success_rate"]
    tabs = ("accuracy", "speed", "requests", "settings", "log")
    pages = ["/", f"/studies/{study.name}", *(f"/runs/{r.id}/{tab}" for r in runs for tab in tabs)]
    client = create_app(stored).test_client()
    assert {page: client.get(page).status_code for page in pages} == dict.fromkeys(pages, 200)


def test_a_request_of_each_operation_shows_its_stored_answer_and_truth(stored):
    client, shown = create_app(stored).test_client(), set()
    for run in (each for each in runs_in(stored) if each.manifest.kind != "load"):
        requests = run.folder.table(REQUESTS).to_pylist()
        for request in {(r["operation"], bool(r["group"])): r for r in requests}.values():
            page = f"/runs/{run.id}/requests/{request['id']}"
            assert client.get(page).status_code == 200
            document = msgspec.json.decode(client.get(f"{page}?format=json").data, type=Document)
            answer, *others = document.blocks(Table)
            items = [row.cells[0].text.rpartition("[")[2].rstrip("]") for row in answer.rows]
            is_list = request["operation"] == "recommend"
            assert items == request["answer_items"] if is_list else {*items} == {*request["items"]}
            if not request["group"]:
                truth = [row.cells[-1].value for row in (others[0] if is_list else answer).rows]
                assert sorted(truth) == sorted(request["truth_ratings"])
            shown.add((run.manifest.kind, request["operation"]))
    assert len(shown) == 4
