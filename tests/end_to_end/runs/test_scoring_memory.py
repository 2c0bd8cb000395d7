"""Scoring works in batches, and a run that ends in it loses nothing."""

import random
import subprocess
import sys

import pytest

from data_container.support import arrays
from evaluator.scoring.answers import Answer, Answers
from evaluator.store.folder import REQUESTS
from evaluator.store.run import open_run
from evaluator.store.summarize import summarize
from tests.support.running import cli, cli_json
from tests.support.stored import sample_plan, stored

RUN = ["run", "sample:4k", "-r", "popular", "--transport", "inprocess", "--group-count", "0"]
FAILING_HARNESS = """
import os, signal
from evaluator.scoring.per_request import Observer
from orchestrator.cli import main
from orchestrator.runner import recorder

def fail(self, observations=Observer.observations):
    if self._size:
        {failure}
    return observations(self)

Observer.observations = fail
recorder._CHECKPOINT_EVERY_S = {checkpoint_s}
main()
"""


@pytest.mark.parametrize(
    ("failure", "checkpoint_s", "status"),
    [("raise MemoryError", 0, 1), ("os.kill(os.getpid(), signal.SIGKILL)", 600, -9)],
)
def test_a_run_that_ends_in_scoring_is_scored_when_opened(tmp_path, failure, checkpoint_s, status):
    harness = FAILING_HARNESS.format(failure=failure, checkpoint_s=checkpoint_s)
    command = [sys.executable, "-c", harness, *RUN, "--runs-dir", tmp_path / "ended"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status
    assert "Traceback" not in done.stderr
    assert status < 0 or "Every answer is saved" in done.stderr

    (expected,) = cli_json(*RUN, "--runs-dir", tmp_path / "whole")
    (folder,) = (tmp_path / "ended").iterdir()
    run = open_run(folder)
    assert run.state == "complete"
    assert run.summary["metrics"] == expected["metrics"]
    assert f"{expected['metrics']['user']['ndcg@10']:.4f}" in cli("report", folder).stdout


def test_the_size_of_batches_changes_no_figure(tmp_path, monkeypatch):
    plan = sample_plan(max_requests=150)
    run = stored(plan, "popular+average", tmp_path)
    requests = run.folder.table(REQUESTS)
    expected = summarize(run.manifest, requests)

    monkeypatch.setattr(arrays, "_VALUES_PER_BATCH", 500)
    assert len(arrays.batches_of(requests)) > 10
    rows, answers = requests.select(Answer.__struct_fields__).to_pylist(), Answers()
    for row in random.Random(0).sample(rows, len(rows)):
        answers.add(Answer(**row))
    again = plan.truth.beside(plan.schedule.requests, answers.table())
    assert again.to_pylist() == requests.to_pylist()
    assert summarize(run.manifest, again) == expected
