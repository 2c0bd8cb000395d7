import numpy as np
import pytest

from evaluator.compare.labels import labels_of
from evaluator.dashboard.app import create_app
from evaluator.report import leaders
from evaluator.report.cells import figure_cell
from evaluator.report.comparison_report import compare
from evaluator.report.document import Cell, Column, Document, Row, Section, Table, Text
from evaluator.report.formats import FORMATS
from evaluator.report.overviews import runs_overview
from orchestrator.studies.means import estimate_mean
from replaybench import open_runs
from tests.support.stored import copied


def verdict_of(metric, **scores):
    rows = [
        Row([Cell(name), Cell("", value, (0, 9), mark=mark)])
        for name, (value, mark) in scores.items()
    ]
    table = Table("", [Column(""), Column("", True, f"metrics.user.{metric}")], rows)
    return leaders.with_verdicts(Document("", [Section("", [table])])).sections[0].blocks[0].text


def test_a_verdict_says_what_the_marks_say():
    assert verdict_of("ndcg@5", a=(0.1, None), b=(0.3, None), c=(0.2, "tied")) == (
        "For users, b leads on nDCG@5 (0.3000), significantly ahead of a; the data cannot tell it "
        "from c."
    )
    assert verdict_of("rmse", a=(1.1, "tied"), b=(1, None)) == (
        "For users, b leads on RMSE (1.000), but not significantly: the data cannot tell it from a."
    )
    assert verdict_of("rmse", a=(1, None), b=(1, None)) == (
        "For users, a and b are level on RMSE (1.000)."
    )


def test_a_label_with_a_comma_reads_as_one():
    scores = {"a": (0.3, None), "b, 7 days": (0.2, None), "c": (0.1, None)}
    verdict = verdict_of("ndcg@5", **scores)
    assert verdict.endswith("ahead of “b, 7 days” and c.")
    assert "``b, 7 days''" in FORMATS["latex"].render(Document("", [Section("", [Text(verdict)])]))


@pytest.mark.parametrize("name", FORMATS)
def test_a_comparison_opens_with_its_verdict(runs, name):
    document = compare([runs["random"], runs["popular"]])
    (verdict,) = document.sections[0].blocks
    assert verdict.text.startswith("For users, popular leads on nDCG@10")
    assert "significantly ahead of random. For groups, " in verdict.text
    assert FORMATS[name].render(document).count("For users, popular leads") == 1


def test_a_run_the_api_and_the_dashboard_give_the_same_verdict(runs):
    pair = [runs["random"], runs["popular"]]
    (verdict,) = compare(pair).sections[0].blocks
    assert runs_overview(pair, 10).sections[0].blocks[0] == verdict
    assert repr(open_runs(*(run.folder.path for run in pair))).startswith(verdict.text)
    client = create_app(pair[0].folder.path.parent).test_client()
    page = client.get("/compare", query_string={"run": [run.id for run in pair]})
    assert verdict.text in page.text


def test_one_run_or_a_failed_one_gets_no_verdict(runs, tmp_path):
    failed = copied(runs["random"], tmp_path / "run", status="failed", reason="It fell.")
    assert not list(compare([runs["popular"], failed]).blocks(Text))


def test_a_pair_with_the_baseline_is_judged_as_its_mark_is(runs, monkeypatch):
    """p = 0.02 is significant among the baseline's two pairs, but not among all three."""
    noise = np.tile([-1.0, 1.0], 200)
    clear, unclear = estimate_mean(noise + 0.117), estimate_mean(noise + 0.01)
    assert 0.05 / 3 < clear.p_value() < 0.05 / 2

    best = max(runs.values(), key=lambda run: run.summary.metrics["user"]["ndcg@10"])

    def paired(a, b, *_):
        return clear if {a, b} == {runs["random"], best} else unclear

    for module in ("evaluator.compare.paired", "evaluator.report.leaders"):
        monkeypatch.setattr(f"{module}.paired", paired)
    ordered = [runs["random"], runs["popular"], runs["bias"]]
    assert "significantly ahead of random" in leaders.verdict_on(labels_of(ordered))


def test_an_interval_is_shown_by_its_ends():
    summary = {"metrics": {"user": {"mae": 0.081}}, "intervals": {"user": {"mae": [0.031, 0.197]}}}
    cell = figure_cell(summary, "metrics.user.mae")
    assert (cell.text, cell.aside) == ("0.081", "[0.031, 0.197]")
