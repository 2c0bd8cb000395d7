"""Scores each answer against the rule that was asked for, and sums the scores up.

Their main run takes the rule that the model echoed. Accuracy and the lengths are the paper's
measures, and the others are ours but for `paper_ndcg`. That one cuts ties at k, takes the list's
own hits as the ideal, and skips short lists. Intervals are 95%, over groups.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from msgspec import Struct

from evaluator.scoring.metrics.ranking import Hits
from orchestrator.studies.means import Mean, estimate_mean
from recommender_env.aggregation import best_first
from recommender_env.llm.client import TokenUsage
from recommender_env.llm.prompts import Prompt

CUTOFFS = (5, 10)
_UNBOUNDED = ("length", "gold_length", "prompt_tokens", "completion_tokens")


class ScenarioResult(Struct, kw_only=True):
    """One scenario, put to one model in one way."""

    model: str
    variant: str
    scenario: int
    rule: str
    members: int
    items: int
    answer: list[str] | None = None
    failure: str | None = None
    problem: str | None = None
    """What the endpoint did in place of replying."""
    cached: bool = False
    scores: dict[str, float] = {}
    """A measure that does not apply is absent."""

    @property
    def complexity(self) -> int:
        return self.members * self.items


class CountedMean(Mean):
    count: int


class ScoreSummary(Struct):
    scenarios: int
    failures: dict[str, int]
    means: dict[str, CountedMean]


def score(task: Prompt, answer: list[str] | None, usage: TokenUsage) -> dict[str, float]:
    """Scores an answer against the rule's own. No answer scores zero."""
    scores = (_ranking if task.top else _winners)(task, answer or [])
    known = {
        "failure_rate": answer is None,
        "length": None if answer is None else len(answer),
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
    }
    return {name: float(value) for name, value in (scores | known).items() if value is not None}


def _winners(task: Prompt, answer: list[str]) -> dict[str, float]:
    assert task.rule
    gold = set(task.ratings.winners(task.rule))
    return {
        "accuracy": not gold.isdisjoint(answer),
        "first_item": not gold.isdisjoint(answer[:1]),
        "exact_set": gold == set(answer),
        "chance": len(gold) / len(task.ratings.items),
        "gold_length": len(gold),
    }


def _ranking(task: Prompt, answer: list[str]) -> dict[str, float]:
    assert task.rule
    items, values = np.array(task.ratings.items), task.rule.scores(task.ratings.table)
    lists, scores = pa.array([answer], pa.list_(pa.string())), {}
    for k in CUTOFFS:
        best = best_first(values, k)
        relevant = items[values >= values[best[-1]]].tolist()
        scores[f"ndcg@{k}"] = Hits.find(lists, pa.array([relevant])).metrics(k)["ndcg"][0]
        scores[f"chance@{k}"] = len(relevant) / len(items)
        if len(answer) >= k:
            scores[f"paper_ndcg@{k}"] = _paper_ndcg([each in items[best] for each in answer[:k]])
    return scores


def _paper_ndcg(hits: list[bool]) -> float:
    """The paper's nDCG, whose ideal is the list's own hits, so one hit in first place scores 1."""
    discount = 1 / np.log2(np.arange(len(hits)) + 2)
    return float(discount[hits].sum() / discount[: sum(hits)].sum()) if any(hits) else 0.0


def summarize(trials: Sequence[ScenarioResult]) -> ScoreSummary:
    names = dict.fromkeys(name for trial in trials for name in trial.scores)
    means = {
        name: _mean(name, [trial.scores[name] for trial in trials if name in trial.scores])
        for name in names
    }
    return ScoreSummary(len(trials), dict(Counter(t.failure for t in trials if t.failure)), means)


def _mean(name: str, values: list[float]) -> CountedMean:
    found, most = estimate_mean(np.array(values)), np.inf if name in _UNBOUNDED else 1
    return CountedMean(found.value, found.interval(0, most), len(values))
