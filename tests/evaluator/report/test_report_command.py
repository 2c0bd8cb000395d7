import json
import os

import pytest
from typer.testing import CliRunner

from data_container.errors import InputError
from orchestrator import messages

# `terminal` is imported now, or it would bind the first `invoke`'s output, which gets closed.
from orchestrator.cli import app, terminal  # noqa: F401
from tests.support.running import cli
from tests.support.stored import DATA, HOSTILE, copied

SAME_PLAN = [DATA, "--group-count", "8", "--transport", "inprocess"]


def invoke(*arguments):
    with messages.err.capture():
        return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def test_the_terminal_keeps_numbers_whole_and_text_harmless(runs, tmp_path):
    stranger = copied(runs["popular"], tmp_path / "stranger", recommender=HOSTILE)
    (tmp_path / "half-written").mkdir()
    (tmp_path / "half-written" / "recommender.log").touch()
    narrow = os.environ | {"COLUMNS": "70"}
    shown = cli("report", runs["random"].folder.path, tmp_path, env=narrow).stdout
    for name in ("ndcg@10", "precision@10", "recall@10"):
        assert f"▲ {stranger.summary['metrics']['user'][name]:.4f}" in shown
        assert "[{:.4f}, {:.4f}]".format(*stranger.summary["intervals"]["user"][name]) in shown
    assert "has no manifest.json" in shown
    assert "\x1b" not in shown and "…" not in shown


def test_files_are_saved_from_runs_named_by_id(runs, tmp_path):
    ids, runs_dir = [run.id for run in runs.values()], runs["bias"].folder.path.parent
    saving = ["-o", tmp_path / "paper" / "t.tex", "--figures", tmp_path, "--k", "3"]
    assert invoke("report", *ids, "--runs-dir", runs_dir, *saving).exit_code == 0
    assert "nDCG@3" in (tmp_path / "paper" / "t.tex").read_text()
    assert "scored again with k = 3" in (tmp_path / "accuracy-against-latency.svg").read_text()


def test_gates_see_the_scores_that_the_report_shows(runs):
    popular, random = (runs[name].folder.path for name in ("popular", "random"))
    gate = ["--json", "--require", "metrics.user.ndcg@3>0"]
    assert invoke("report", popular, *gate).exit_code == 1
    passed = invoke("report", popular, "--baseline", random, "--k", "3", *gate)
    assert passed.exit_code == 0
    assert [run["scored_again"]["k"] for run in json.loads(passed.stdout)["runs"]] == [[3], [3]]
    assert invoke("report", random, "--baseline", popular, "--json").exit_code == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["nowhere"], "There is no run at nowhere"),
        (["--metric", "ndgc"], "no metric 'ndgc'"),
        (["-o", "report.pdf"], "needs a name that ends in"),
        (["--json", "--format", "csv"], "Choose one"),
    ],
)
def test_bad_usage_is_explained(runs, options, message):
    with pytest.raises(InputError, match=message):
        invoke("report", runs["popular"].folder.path, *options)


def test_a_gate_that_fails_leaves_json_alone_on_standard_output(runs, tmp_path):
    gates = ["--baseline", runs["popular"].folder.path, "--require", "requests.failed==0"]
    done = cli("run", *SAME_PLAN, "-r", "random", *gates, "--json", status=1, cwd=tmp_path)
    (summary,) = json.loads(done.stdout)
    assert "passes: requests.failed==0" in done.stderr
    assert "fails: metrics.user.ndcg@10 is worse" in done.stderr
    manifest = json.loads((tmp_path / "runs" / summary["id"] / "manifest.json").read_text())
    assert not {"--baseline", "--require"} & set(manifest["command"])


def test_a_gate_that_cannot_work_is_refused_before_the_run(runs, tmp_path):
    killed = copied(runs["popular"], tmp_path / "killed", status="running")
    refusals = {
        "is not a path": ["--require", "fast"],
        "no run at": ["--baseline", "gone"],
        "is partial": ["--baseline", killed.folder.path],
        "holds 3 runs": ["--baseline", runs["bias"].folder.path.parent],
        "--seed: 1 and 0": ["--baseline", runs["popular"].folder.path, "--seed", "1"],
    }
    for message, options in refusals.items():
        with pytest.raises(InputError, match=message):
            invoke("run", *SAME_PLAN, "-r", "random", "--runs-dir", tmp_path / "new", *options)
    assert not (tmp_path / "new").exists()


def test_a_baseline_does_not_pass_for_want_of_a_run_to_test(runs, tmp_path):
    baseline = copied(runs["popular"], tmp_path / "baseline").folder.path
    for names in ([baseline], ["--runs-dir", tmp_path]):
        with pytest.raises(InputError, match="nothing would be tested"):
            invoke("report", *names, "--baseline", baseline)


def test_a_live_run_is_not_gated_on_scores_of_another_threshold(runs, tmp_path):
    live = copied(runs["popular"], tmp_path / "live", kind="live").folder.path
    with pytest.raises(InputError, match="cannot change the live run"):
        invoke("report", live, "--relevant", 5, "--require", "metrics.user.ndcg@10>0")


def test_a_load_takes_requirements(tmp_path):
    load = ["load", DATA, "-r", "popular", "--rate", "max", "--duration", 0.1]
    gates = ["--require", "requests.sent>0", "--require", "requests.failed>0"]
    told = cli(*load, *gates, status=1, cwd=tmp_path).stderr
    assert "passes: requests.sent>0" in told
    assert "fails: requests.failed>0 (it is 0)" in told
