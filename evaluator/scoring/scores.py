"""A run's accuracy: a pure function of truth and answers, for any selection of its requests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_container.errors import InputError
from data_container.support.arrays import (
    Floats,
    Ints,
    Mask,
    batches_of,
    first_rows,
    owners_of,
    places_of,
    side_by_side,
    unpack,
)
from evaluator.plan.settings import Scoring
from evaluator.scoring.jackknife import Estimate, Membership, estimate
from evaluator.scoring.metrics.beyond_accuracy import beyond_accuracy, gini
from evaluator.scoring.per_request import (
    Observation,
    Observer,
    equals,
    is_relevant,
    joined,
    scored_lists,
)
from evaluator.scoring.satisfaction import satisfaction

_CHECK_DAMPING = 50
"""Errors of zero that are added to the real ones, so that a few ratings correct a check little."""
SESSION_START = "user_at_session_start"


class Additions(NamedTuple):
    """What is scored besides the built-in metrics and segments. Each takes a batch of requests."""

    metrics: Sequence[Callable[[pa.Table, Scoring], dict[str, Observation]]] = ()
    slices: Mapping[str, Callable[[pa.Table], Mask]] = {}


NO_ADDITIONS = Additions()


class Scores:
    def __init__(
        self, requests: pa.Table, scoring: Scoring, additions: Additions = NO_ADDITIONS
    ) -> None:
        self.requests, self.scoring, self._slices = requests, scoring, additions.slices
        self._batches = batches_of(requests)
        batches = [requests[batch] for batch in self._batches]
        parts = list(side_by_side(partial(_observations, scoring=scoring), batches))
        for part, batch in zip(parts, batches, strict=True):
            for added in additions.metrics:
                part |= added(batch, scoring)
        self.observations = {name: joined([part[name] for part in parts]) for name in parts[0]}
        self.observations |= satisfaction(requests, scoring) | _fallback_share(requests)
        self._is_list = equals(requests["operation"], "recommend")
        self.is_group: Mask = requests["group"].is_valid().to_numpy()
        name = pc.coalesce(requests["group"], pc.list_element(requests["members"], 0))
        # A user and a group may have the same id.
        keys = _ranks(name) * 2 + self.is_group
        subjects, self._subject = np.unique(keys, return_inverse=True)
        self._subjects = len(subjects)
        example = first_rows(self._subject, self._subjects)
        sizes, members = unpack(requests["members"].take(example))
        self._sizes = sizes[self._subject]
        self._membership = Membership(owners_of(sizes), _ranks(members))
        self._is_sampled, self._weight = np.zeros(len(requests), bool), np.ones(len(requests))
        if "weight" in requests.column_names:
            self._is_sampled = requests["weight"].is_valid().to_numpy()
            self._weight = requests["weight"].fill_null(1.0).to_numpy()
        self._lists_in_whole_run: dict[tuple[bool, bool], Floats] = {}
        self._has_truth = scored_lists(requests)
        self._has_relevant = self.observations[f"ndcg@{max(scoring.k)}"].count > 0
        self._is_scored = {name: each.count > 0 for name, each in self.observations.items()}
        self._needs_relevant = {
            name: not np.any(is_scored & ~self._has_relevant)
            for name, is_scored in self._is_scored.items()
        }
        """Whether each metric scores only the lists that have a relevant item."""

    def _count_lists(self, relevant_only: bool, session_starts_only: bool) -> Floats:
        """Counts each sampled subject's lists in the whole run, asked or not."""
        if not self._is_sampled.any():
            return np.zeros(self._subjects)
        column = "top_rating_sessions" if session_starts_only else "top_rating_steps"
        lengths, tops = unpack(self.requests["top_ratings"])
        request, steps = owners_of(lengths), unpack(self.requests[column])[1].to_numpy()
        counted = self._is_list[request]
        if relevant_only:
            counted &= is_relevant(tops.to_numpy(), self.scoring)
        return self._by_subject(request[counted], steps[counted])

    def _can_estimate(self, metric: str, segment: str) -> bool:
        """Whether it is known how many requests each subject's mean is over in the whole run.

        In a sample that takes a metric and a segment that keep all of a subject's lists, or none.
        """
        rows = self.scored_rows(metric, self.segments[segment] & self._is_sampled)
        if self.observations[metric].pooled or not len(rows):
            return True
        lists = self._has_relevant if self._needs_relevant[metric] else self._has_truth
        if segment == SESSION_START:
            lists = lists & self.segments[segment]
        is_scored = np.bincount(self._subject[rows], minlength=self._subjects) > 0
        return np.array_equal(rows, np.flatnonzero(lists & is_scored[self._subject]))

    def _by_subject(self, rows: Ints, values: Floats) -> Floats:
        return np.bincount(self._subject[rows], values, self._subjects).astype(np.float64)

    @cached_property
    def segments(self) -> dict[str, Mask]:
        """The selections of requests that every run reports, and those of the added slices."""
        known, groups = self.requests["known"].to_numpy(), self.is_group
        found: dict[str, Mask] = {}
        for kind, rows in (("user", ~groups), ("group", groups)):
            found |= {kind: rows, f"known_{kind}": rows & known, f"new_{kind}": rows & ~known}
        if "starts_session" in self.requests.column_names:
            found[SESSION_START] = ~groups & self.requests["starts_session"].to_numpy()
        found |= self._by_size("group", groups)
        column = self.requests["group_kind"]
        kinds = sorted(pc.unique(column.drop_null()).to_pylist())
        for kind in kinds if kinds != ["random"] else ():
            found[f"group_{kind}"] = rows = pc.equal(column, kind).fill_null(False).to_numpy()
            found |= self._by_size(f"group_{kind}", rows) if len(kinds) > 1 else {}
        for name, select in self._slices.items():
            rows = np.concatenate([select(self.requests[batch]) for batch in self._batches])
            added = {f"user_{name}": rows & ~groups, f"group_{name}": rows & groups}
            if taken := added.keys() & found.keys():
                raise InputError(f"There is a segment {min(taken)} already. Rename the slice.")
            found |= added
        return found

    @cached_property
    def estimates(self) -> dict[str, dict[str, Estimate | None]]:
        """By segment, each metric that applies to it."""
        return {
            segment: {
                metric: self.estimate(metric, selected, segment)
                for metric, observed in self.observations.items()
                if "group" in segment or not observed.groups_only
            }
            for segment, selected in self.segments.items()
        }

    def _by_size(self, name: str, rows: Mask) -> dict[str, Mask]:
        sizes = np.unique(self._sizes[rows])
        return {f"{name}_of_{size}": rows & (self._sizes == size) for size in sizes}

    def scored_rows(self, metric: str, selected: Mask) -> Ints:
        return np.flatnonzero(selected & self._is_scored[metric])

    def estimate(self, metric: str, selected: Mask, segment: str | None = None) -> Estimate | None:
        """Estimates a metric over some requests. From a sample, it is the whole run's.

        If they are a `segment`, it is None where a sample has no estimate. If not, a sampled
        subject weighs as much as the share of its lists that is selected.
        """
        observed, rows = self.observations[metric], self.scored_rows(metric, selected)
        if not len(rows) or (segment and not self._can_estimate(metric, segment)):
            return None
        kind = self._needs_relevant[metric], segment == SESSION_START
        if (lists := self._lists_in_whole_run.get(kind)) is None:
            lists = self._lists_in_whole_run[kind] = self._count_lists(*kind)
        mean = self._mean_over(observed, rows, lists)
        if not (found := mean(observed.total)):
            return None
        if observed.alternatives:
            found = replace(
                found, alternatives=tuple(filter(None, map(mean, observed.alternatives)))
            )
        if (check := observed.check) and (predicted := mean(check.total)):
            correction = check.error[rows].sum() / (check.ratings[rows].sum() + _CHECK_DAMPING)
            found = replace(found, check=predicted.value + float(correction))
        return found

    def _mean_over(
        self, observed: Observation, rows: Ints, lists: Floats
    ) -> Callable[[Floats], Estimate | None]:
        """Gives the function that estimates the mean of any of an observation's totals."""
        count, weight = observed.count[rows], self._weight[rows]
        divisor = np.ones(1)
        if not observed.pooled:
            divisor = np.maximum(np.maximum(self._by_subject(rows, count), lists), 1)
        weights = self._by_subject(rows, count * weight) / divisor

        def mean(total: Floats) -> Estimate | None:
            totals = self._by_subject(rows, total[rows] * weight) / divisor
            return estimate(totals, weights, self._membership, observed.root)

        return mean

    def counts(self, selected: Mask) -> dict[str, int]:
        """How many subjects were asked, and how many lists and ratings were scored."""
        lists = self.observations[f"ndcg@{max(self.scoring.k)}"].count
        return {
            "subjects": int(np.count_nonzero(np.bincount(self._subject[selected]))),
            "lists": int(lists[selected].sum()),
            "ratings": int(self.observations["rmse"].count[selected].sum()),
        }

    def exposure(self, k: int) -> dict[str, dict[str, float | None]]:
        """Measures, by segment, how the first k places of lists are spread over the catalogue.

        That changes with the number of lists, so a sample of them has no estimate of it.
        """
        coverage, spread, size = f"catalog_coverage@{k}", f"gini@{k}", self.scoring.catalog_size
        lists = {name: rows & self._is_list for name, rows in self.segments.items()}
        found: dict[str, dict[str, float | None]]
        found = {name: dict.fromkeys([coverage, spread]) for name in lists}
        lists = {
            n: rows for n, rows in lists.items() if rows.any() and not self._is_sampled[rows].any()
        }
        for name, (listed, counted) in self._times_listed(k, lists).items():
            found[name][coverage] = int(np.count_nonzero(listed)) / size
            if "raters" in self.requests.column_names:
                found[name][spread] = gini(counted[listed > 0], k * int(lists[name].sum()), size)
        return found

    def _times_listed(self, k: int, selections: dict[str, Mask]) -> dict[str, Ints]:
        """For each selection, how often each item is in a first k: in all, and where it counts."""
        found = dict.fromkeys(selections, np.zeros((2, 0), np.int64))
        shown = pa.array([], pa.string())
        for batch in self._batches if selections else ():
            part = self.requests[batch]
            lengths, items = unpack(part["answer_items"])
            in_catalog = unpack(part["in_catalog"])[1].to_numpy(zero_copy_only=False)
            kept = counts = in_catalog & (places_of(lengths) < k)
            if "raters" in part.column_names:
                counts = unpack(part["raters"])[1].is_valid().to_numpy(zero_copy_only=False)
            # The items so far come first, so that they keep their codes.
            listed = pa.concat_arrays([shown, items.filter(kept)]).dictionary_encode()
            codes, shown = listed.indices[len(shown) :].to_numpy(), listed.dictionary
            request, counts = owners_of(lengths)[kept], counts[kept]
            for name, selected in selections.items():
                own = selected[batch][request]
                times = np.array(
                    [np.bincount(codes[each], None, len(shown)) for each in (own, own & counts)]
                )
                times[:, : found[name].shape[1]] += found[name]
                found[name] = times
        return found


def _observations(requests: pa.Table, scoring: Scoring) -> dict[str, Observation]:
    return Observer(requests, scoring).observations() | beyond_accuracy(requests, scoring)


def _fallback_share(requests: pa.Table) -> dict[str, Observation]:
    """Observes which requests a fallback answered, in a run where it answered any."""
    if "used_fallback" not in requests.column_names:
        return {}
    used = requests["used_fallback"].fill_null(False).to_numpy().astype(np.float64)
    observed = Observation(used, np.ones(len(used)), pooled=True)
    return {"fallback_share": observed} if used.any() else {}


def _ranks(ids: pa.Array | pa.ChunkedArray) -> Ints:
    """In order of id, so that two runs leave people out in one order and can be paired."""
    ranks: Ints = pc.index_in(ids, pc.unique(ids).sort()).to_numpy()
    return ranks
