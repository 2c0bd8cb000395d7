"""Judges a run against a baseline: its failures, its scores, and what the test could miss."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from data_container.errors import InputError
from evaluator.compare import glossary
from evaluator.compare.paired import Difference, corrected, paired
from evaluator.compare.verdict import Verdict
from evaluator.plan.settings import TASKS
from evaluator.scoring.answers import Outcome
from evaluator.scoring.jackknife import ALPHA, distributions
from evaluator.scoring.per_request import equals
from evaluator.store.folder import REQUESTS
from evaluator.store.run import Run
from evaluator.store.summary import look_up

_PACED_ALLOWANCE = 0.01
"""The share of extra failures that a paced run is allowed: one pause expires many at once."""


class Tolerance(NamedTuple):
    """The largest loss in the main score that a pass may leave open."""

    size: float = 0.25
    relative: bool = True
    """Whether `size` is a share of the baseline's score, or is in the score's own units."""


def require_usable(baseline: Run) -> None:
    """Refuses a baseline that no run could be worse than."""
    if baseline.why_unranked:
        problem = f"is {baseline.state}: {baseline.why_unranked}"
    elif unanswered := [name for name, ok in _answered(baseline).items() if not any(ok.values())]:
        problem = f"failed every {unanswered[0]} request, so any run would pass."
    elif not _gated_paths(baseline):
        problem = "has no scores."
    else:
        baseline.estimates()
        return
    raise InputError(f"--baseline {baseline.id} {problem} Choose another.")


def judge_accuracy(run: Run, baseline: Run, tolerance: Tolerance) -> list[Verdict]:
    """Judges a run against the baseline.

    It gives a verdict for each way in which the run is worse, or else one that says whether the
    test could have found a loss.
    """
    # A gate is one decision, so its scores are one family of tests.
    paths = _gated_paths(baseline)
    tests = corrected({path: paired(run, baseline, *glossary.metric_of(path)) for path in paths})
    if faults := [*_extra_failures(run, baseline), *_regressions(tests, baseline)]:
        return [Verdict("fails", each) for each in faults]
    outcome, message, _ = _open_loss(run, baseline, tolerance)
    if conflicts := [path for path, each in tests.items() if each.conflicts]:
        message += f" The evidence on {' and '.join(conflicts)} conflicts."
    return [Verdict(outcome, message)]


def _gated_paths(baseline: Run) -> list[str]:
    """The headline metrics that the baseline has. The first is the main score."""
    paths = glossary.headline_paths(baseline.k)
    return [path for path in paths if glossary.number_at(baseline.summary, path) is not None]


def _answered(run: Run) -> dict[str, dict[int, bool]]:
    """For each operation that was asked, whether each request, by id, was answered well."""
    requests = run.folder.table(REQUESTS, ["id", "operation", "outcome"])
    ids, ok = requests["id"].to_numpy(), equals(requests["outcome"], Outcome.OK)
    return {
        operation: dict(zip(ids[rows].tolist(), ok[rows].tolist(), strict=True))
        for operation in TASKS
        if (rows := equals(requests["operation"], operation)).any()
    }


def _extra_failures(run: Run, baseline: Run) -> Iterator[str]:
    """Names each operation that fails more often, by McNemar's exact one-sided test."""
    ours, theirs, failed = _answered(run), _answered(baseline), {}
    for operation in TASKS:
        own, other = ours.get(operation, {}), theirs.get(operation, {})
        pairs = ~np.array([(own[n], other[n]) for n in own.keys() & other.keys()], bool)
        if pairs.any():
            failed[operation] = pairs.T
    allowance = _PACED_ALLOWANCE if run.manifest.pace else 0.0
    for operation, (now, before) in failed.items():
        only_now, only_before = np.sum(now & ~before), np.sum(before & ~now)
        if only_now - only_before <= allowance * len(now):
            continue
        p = float(distributions().bdtr(only_before, only_now + only_before, 0.5)) * len(failed)
        # The scores' two-sided tests spend the other half on being worse.
        if p < ALPHA / 2:
            yield (
                f"{now.sum():,} of {len(now):,} {operation} requests failed or came late, "
                f"against {before.sum():,} in {baseline.id} (p = {p:.2g})"
            )


def _regressions(tests: dict[str, Difference], baseline: Run) -> Iterator[str]:
    """Names each score that is worse, or missing."""
    for path in _gated_paths(baseline):
        if path not in tests:
            yield f"{path} was measured for {baseline.id}, but not for this run"
        elif (found := tests[path]).value * glossary.term(path).better < 0:
            worse = f"{path} is worse than in {baseline.id} by {abs(found.value):.4g}"
            if found.p is None:
                yield f"{worse}, with too few people to test it"
            elif found.significant:
                yield f"{worse} (p = {found.p:.2g})"


def _open_loss(run: Run, baseline: Run, tolerance: Tolerance) -> Verdict:
    """Weighs the largest loss in the main score that its paired interval does not rule out."""
    path = _gated_paths(baseline)[0]
    better, score = glossary.term(path).better, look_up(baseline.summary, path)
    difference = paired(run, baseline, *glossary.metric_of(path))
    interval = difference.interval() if difference else None
    remedy = "Test on more requests"
    if interval is None:
        return Verdict("is inconclusive", f"too few people to rule out a loss in {path}. {remedy}.")
    if not score and better == glossary.HIGHER:
        problem = f"{path} is 0 in {baseline.id}, so no loss could show"
        return Verdict("is inconclusive", f"{problem}. {remedy}, or choose another baseline.")
    loss = max(0.0, *(-better * end for end in interval))
    allowed = tolerance.size * (score if tolerance.relative else 1)
    found = (
        f"no significant regression from {baseline.id}. The largest loss in {path} that is not "
        f"ruled out is {loss:.4g}, from {score:.4g}"
    )
    if loss <= allowed:
        return Verdict("passes", f"{found}, within the tolerance of {allowed:.4g}.")
    return Verdict(
        "is inconclusive",
        f"{found}, over the tolerance of {allowed:.4g}. {remedy}, or raise --tolerance.",
    )
