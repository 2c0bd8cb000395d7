"""What each figure of a summary is called, what it means, and which way is better."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evaluator.store.summary import Figures, MetricsBySegment, look_up

HIGHER, LOWER, NEITHER = 1, -1, 0
FALLBACK = "fallback_share"


class Term(NamedTuple):
    label: str
    meaning: str
    better: int = HIGHER
    form: str = ".4f"
    caveat: str = ""
    """What every table that shows it must say."""


_ESTIMATED = (
    "Satisfaction is an estimate, mostly from ratings that two judges predict. It compares "
    "recommenders, and is no forecast of the ratings that people would give."
)


_METRICS = {
    "ndcg": Term("nDCG@{k}", "Relevant items in the first {k}, weighted to the top; 1 is ideal."),
    "precision": Term("Precision@{k}", "The share of the first {k} places that are relevant."),
    "recall": Term("Recall@{k}", "The share of the relevant items that are in the first {k}."),
    "map": Term("MAP@{k}", "Precision at each hit in the first {k}, over all relevant items."),
    "mrr": Term("MRR@{k}", "One over the rank of the first hit, or 0 if it is past {k}."),
    "hit_rate": Term("Hit rate@{k}", "The share of lists with a relevant item in the first {k}."),
    "satisfaction": Term(
        "Estimated satisfaction@{k}",
        "The members' mean rating of the first {k} places: real if held out, and else predicted.",
        form=".3f",
        caveat=_ESTIMATED,
    ),
    "worst_member_satisfaction": Term(
        "Worst member's estimated satisfaction@{k}",
        "The same mean rating, of the member whom the list serves worst.",
        form=".3f",
        caveat=_ESTIMATED,
    ),
    "mean_member_ndcg": Term(
        "Mean member's nDCG@{k}", "A group's list against each member's own taste, on average."
    ),
    "worst_member_ndcg": Term(
        "Worst member's nDCG@{k}", "A group's list against the member whom it serves worst."
    ),
    "min_max_member_ndcg": Term(
        "Min/max member's nDCG@{k}", "The worst-served member's nDCG over the best-served one's."
    ),
    "members_without_hit": Term(
        "Members with no hit@{k}", "The share of members with nothing relevant in the list.", LOWER
    ),
    "discounted_first_hit": Term(
        "Discounted first hit@{k}", "1 / log₂(rank + 1) of each member's first hit, on average."
    ),
    "rmse": Term("RMSE", "The root of the mean squared error of predicted ratings.", LOWER, ".3f"),
    "mae": Term("MAE", "The mean absolute error of predicted ratings.", LOWER, ".3f"),
    "prediction_coverage": Term(
        "Prediction coverage", "The share of ratings that were answered with a number."
    ),
    "already_rated": Term(
        "Already rated@{k}", "The share of listed items that a member had already rated.", LOWER
    ),
    FALLBACK: Term(
        "Fallback share",
        "The share of requests that a fallback answered in place of the model.",
        NEITHER,
        ".1%",
    ),
    "catalog_coverage": Term(
        "Catalogue coverage@{k}", "The share of all items that stand in some list's first {k}."
    ),
    "gini": Term(
        "Gini@{k}", "How unevenly all items share the lists' first {k} places; 0 is even.", LOWER
    ),
    "novelty": Term(
        "Novelty@{k}",
        "The mean over the first {k} places of −log₂ of the share of users who had rated the item.",
        form=".3f",
    ),
    "long_tail_share": Term(
        "Long-tail share@{k}",
        "The share of the first {k} places with an item outside the most-rated fifth.",
    ),
    "diversity": Term(
        "Diversity@{k}", "The mean cosine distance between the first {k} items, by who rated them."
    ),
}
_COSTS = {
    "throughput.requests_per_s": Term(
        "Requests/s", "Good answers a second during the test period.", HIGHER, ",.0f"
    ),
    "throughput.events_per_s": Term(
        "Warm-up events/s", "Events that were applied a second during the warm-up.", HIGHER, ",.0f"
    ),
    "resources.cpu_s": Term(
        "CPU, s",
        "The processor time of the recommender, with its start-up if it was launched.",
        LOWER,
        ",.1f",
    ),
    "resources.peak_memory_mb": Term(
        "Peak memory, MB", "The most resident memory that the recommender held.", LOWER, ",.0f"
    ),
    "requests.sent": Term("Requests", "How many requests were sent.", NEITHER, ",.0f"),
    "requests.failed": Term(
        "Failed", "Errors, malformed replies and lost connections.", NEITHER, ",.0f"
    ),
    "requests.late": Term("Late", "Requests with no reply in time.", NEITHER, ",.0f"),
}
_REAL_TIME = {
    "service_ms.p99": Term(
        "Service time p99, ms",
        "From sending a request to its reply, without waiting.",
        LOWER,
        ",.2f",
    ),
    "lateness_ms.p99": Term(
        "Harness lateness p99, ms", "How late the harness itself sent requests.", NEITHER, ",.2f"
    ),
    "staleness.events.p99": Term(
        "Staleness p99, events", "How many due events an answer lacked.", LOWER, ",.0f"
    ),
    "staleness.ms.p99": Term(
        "Staleness p99, ms", "How long the oldest event that it lacked had been due.", LOWER, ",.1f"
    ),
    "model_age.events.p99": Term(
        "Model age p99, events", "How many events had fallen due since train.", NEITHER, ",.0f"
    ),
    "model_age.ms.p99": Term(
        "Model age p99, ms", "How long the oldest event since train had been due.", NEITHER, ",.0f"
    ),
    "capacity.rate": Term("Capacity, requests/s", "The highest rate that held.", HIGHER, ",.1f"),
    "live.events": Term("Events", "Forwarded since scoring began.", NEITHER, ",.0f"),
    "live.requests": Term("Requests", "Sent since scoring began.", NEITHER, ",.0f"),
    "live.ratings_scored": Term("Ratings scored", "Since scoring began.", NEITHER, ",.0f"),
    "live.late_events": Term("Late events", "Forwarded, but not scored.", NEITHER, ",.0f"),
    "live.malformed_events": Term("Malformed events", "Dropped.", NEITHER, ",.0f"),
}
_PERCENTILES = {"p50": "50", "p90": "90", "p95": "95", "p99": "99", "p999": "99.9", "max": "100"}
_REQUESTS = {"recommend": "lists", "predict": "ratings"}
_RATING_METRICS = ("rmse", "mae", "prediction_coverage")

SPEED = ("latency_ms.p50", "latency_ms.p99", *list(_COSTS)[:4])
PACED = tuple(_REAL_TIME)[:6]
COUNTS = tuple(_COSTS)[4:]


def metric_path(segment: str, metric: str) -> str:
    return f"metrics.{segment}.{metric}"


def metric_of(path: str) -> tuple[str, str]:
    """The segment and the metric of a `metric_path`."""
    _, segment, metric = path.split(".", 2)
    return segment, metric


def term(path: str) -> Term:
    """Describes the figure at a path. One without an entry keeps its name and has no direction."""
    name = path.rpartition(".")[2]
    if path.startswith("latency_ms") and name in _PERCENTILES:
        kind = path.partition("_by_request.")[2].partition(".")[0]
        of = f" of {requests_label(kind).lower()}" if kind else ""
        meaning = f"{_PERCENTILES[name]}%{of or ' of requests'} took no longer than this."
        return Term(f"Latency {name.replace('999', '99.9')}{of}, ms", meaning, LOWER, ",.2f")
    family, _, k = name.partition("@")
    found = _COSTS.get(path) or _REAL_TIME.get(path) or _METRICS.get(family)
    if found is None:
        return Term(name, "", NEITHER)
    return found._replace(label=found.label.format(k=k), meaning=found.meaning.format(k=k))


def caveats(paths: Iterable[str]) -> list[str]:
    """What a table of these figures must say about them."""
    return list(dict.fromkeys(filter(None, (term(path).caveat for path in paths))))


def segment_label(segment: str) -> str:
    """Names a segment for readers: `known_user` is "Known users"."""
    segment = re.sub(r"^group_(?!of_)([a-z]+)", r"\1_group", segment)
    segment = re.sub(r"^(high|medium|low)_", r"\1-similarity_", segment)
    return re.sub(r"\b(user|group)\b", r"\1s", segment.replace("_", " ")).capitalize()


def requests_label(kind: str) -> str:
    """Names a kind of request for readers, from its key in `latency_ms_by_request`."""
    subject, _, task = kind.partition("_")
    return f"{subject.capitalize()}s' {_REQUESTS.get(task, task)}"


def requests_behind(segment: str, metric: str) -> str:
    """The key in `latency_ms_by_request` of the requests that a metric scores."""
    task = "predict" if metric in _RATING_METRICS else "recommend"
    return f"{'group' if 'group' in segment else 'user'}_{task}"


def headline(segment: str, k: int) -> list[str]:
    """The metrics that stand for a run where there is no room for all."""
    lists = [f"ndcg@{k}", f"precision@{k}"]
    if "group" in segment:
        satisfaction = [f"satisfaction@{k}", f"worst_member_satisfaction@{k}"]
        return [*lists, f"worst_member_ndcg@{k}", *satisfaction, "rmse"]
    return [*lists, f"recall@{k}", "rmse", "mae"]


def headline_paths(k: int) -> list[str]:
    """The paths of the headline metrics of users, and then of groups."""
    return [metric_path(each, name) for each in ("user", "group") for name in headline(each, k)]


def beside_scores(summaries: Sequence[Figures], segment: str) -> list[str]:
    """The metrics that say whose scores these are, to be shown wherever any of them is."""
    path = metric_path(segment, FALLBACK)
    return [FALLBACK] if any(number_at(each, path) is not None for each in summaries) else []


def measured(summaries: Iterable[Figures], segment: str) -> list[str]:
    """The metrics that any of the runs has for a segment, in the glossary's order."""
    scores = [_metrics(summary).get(segment, {}) for summary in summaries]
    names = [n for n in set[str]().union(*scores) if any(s.get(n) is not None for s in scores)]
    places = {family: place for place, family in enumerate(_METRICS)}
    return sorted(names, key=lambda n: (places.get(n.partition("@")[0], len(places)), len(n), n))


def measured_by_segment(summaries: Sequence[Figures]) -> dict[str, list[str]]:
    segments = dict.fromkeys(name for summary in summaries for name in _metrics(summary))
    return {segment: names for segment in segments if (names := measured(summaries, segment))}


def _metrics(summary: Figures) -> MetricsBySegment:
    return look_up(summary, "metrics") or {}


def number_at(summary: Figures, path: str) -> float | None:
    found = look_up(summary, path)
    return found if isinstance(found, int | float) and not isinstance(found, bool) else None


def is_lower_bound(summary: Figures, path: str) -> bool:
    """Whether a timing falls on an expired or failed request, so that it is only "at least"."""
    paths = look_up(summary, "lower_bounds")
    return isinstance(paths, list) and path in paths


def interval_at(summary: Figures, path: str) -> tuple[float, float] | None:
    top, _, rest = path.partition(".")
    found = look_up(summary, f"intervals.{rest}") if top == "metrics" else None
    return (found[0], found[1]) if found else None
