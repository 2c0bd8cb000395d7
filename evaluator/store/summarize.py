"""Works out the summary of a run from its requests."""

from typing import Any

import pyarrow as pa

from evaluator.scoring.list_notes import notes_on_lists
from evaluator.scoring.scores import Scores
from evaluator.store.manifest import Manifest
from evaluator.store.speed_summary import summarize_requests
from evaluator.store.summary import Summary

_ALWAYS_PRESENT = ("rmse", "mae", "precision@10", "recall@10", "ndcg@10")


def summarize(manifest: Manifest, requests: pa.Table, scores: Scores | None = None) -> Summary:
    """The scores and timings of some requests. `scores` saves scoring them a second time."""
    scores = scores or Scores(requests, manifest.scoring)
    segments = scores.segments
    accuracy = {name: _accuracy(scores, name) for name in segments}
    for k in scores.scoring.k:
        for name, figures in scores.exposure(k).items():
            accuracy[name][0].update(figures)
    summary = summarize_requests(manifest, requests)
    summary.notes += notes_on_lists(requests, manifest.scoring)
    summary.metrics = {name: figures for name, (figures, _) in accuracy.items()}
    summary.intervals = {name: intervals for name, (_, intervals) in accuracy.items()}
    summary.judges = manifest.judges
    summary.scored = {name: scores.counts(rows) for name, rows in segments.items()}
    # A live run has no end to reach: its scores are always those of its latest requests.
    if summary.partial and manifest.kind != "live":
        # A score over part of the plan must never be mistaken for the score.
        summary.partial_metrics = summary.metrics
        summary.metrics = {name: dict.fromkeys(each) for name, each in summary.metrics.items()}
        summary.intervals = {name: dict.fromkeys(each) for name, each in summary.intervals.items()}
    return summary


def _accuracy(scores: Scores, segment: str) -> tuple[dict[str, Any], dict[str, Any]]:
    figures: dict[str, Any] = dict.fromkeys(_ALWAYS_PRESENT)
    intervals: dict[str, Any] = {}
    for name, found in scores.estimates[segment].items():
        figures[name] = found.value if found else None
        observed = scores.observations[name]
        intervals[name] = found.interval(observed.lowest, observed.highest) if found else None
    return figures, intervals
