"""Stored runs as DataFrames."""

import html
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from data_container.errors import InputError
from evaluator.compare import glossary
from evaluator.compare.labels import caveats_of, context_of, differences_of, labels_of
from evaluator.compare.paired import against
from evaluator.compare.plans import require_one_plan
from evaluator.report.comparison_report import compare
from evaluator.report.formats import FORMATS
from evaluator.report.leaders import verdict_on
from evaluator.report.run_report import notes_of
from evaluator.scoring.metrics.custom import Metric, OfRequest
from evaluator.scoring.scores import Additions
from evaluator.store.folder import REQUESTS
from evaluator.store.run import Run, Unreadable, find_runs, open_run, ranked
from replaybench.additions import additions_of


class Results:
    """Runs, by the labels that tell them apart."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = {label: run for run, label in labels_of(runs).items()}

    @property
    def summaries(self) -> dict[str, dict[str, Any]]:
        """What `--json` prints for each."""
        return {
            label: run.summary.as_json() if run.summary else {} for label, run in self._runs.items()
        }

    @property
    def verdict(self) -> str:
        """Who leads, and whether significantly. It is empty if there is nothing to compare."""
        return verdict_on({run: label for label, run in self._runs.items()})

    def with_scores(
        self,
        metrics: Mapping[str, Metric | OfRequest] | None = None,
        slices: Mapping[str, OfRequest] | None = None,
    ) -> "Results":
        """Scores the runs again with your own metrics and slices. The folders are left as they are.

        Each is a function of one request. A slice adds the segments `user_NAME` and `group_NAME`.
        """
        new, runs = additions_of(metrics or {}, slices or {}), []
        for run in self._runs.values():
            old = run.additions
            both = Additions([*old.metrics, *new.metrics], {**old.slices, **new.slices})
            runs.append(run if run.why_unranked else run.scored_again(None, None, both))
        return Results(runs)

    def _require_segment(self, segment: str) -> None:
        known = {name for run in self._runs.values() if run.summary for name in run.summary.metrics}
        if segment not in {"user", *known}:
            raise InputError(
                f"There is no segment {segment!r}. There are: {', '.join(sorted(known))}."
            )

    def table(self, segment: str = "user") -> pd.DataFrame:
        """A row for each run: its status, headline scores, speed and the settings that differ."""
        self._require_segment(segment)
        rows, beside = {}, glossary.beside_scores([*self.summaries.values()], segment)
        for label, run in self._runs.items():
            names = [*glossary.headline(segment, run.k), *beside]
            paths = [glossary.metric_path(segment, name) for name in names]
            figures = {
                path.removeprefix(f"metrics.{segment}."): glossary.number_at(run.summary, path)
                for path in (*paths, *glossary.SPEED[:3])
            }
            rows[label] = figures | {"status": run.state}
        frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis("recommender")
        runs = [*self._runs.values()]
        remarks = {
            "at_least": [
                ", ".join(p for p in glossary.SPEED if glossary.is_lower_bound(run.summary, p))
                for run in runs
            ],
            "notes": [" ".join([*notes_of(run), *_caveats(run, segment)]) for run in runs],
        }
        needed = {name: column for name, column in remarks.items() if any(column)}
        return self._with_caveats(frame.assign(**differences_of(runs) | needed), frame.index)

    def metrics(self) -> pd.DataFrame:
        """A row for each run, segment and metric that was measured, with its 95% interval."""
        rows = []
        for label, run in self._runs.items():
            for segment, names in glossary.measured_by_segment([run.summary]).items():
                for name in names:
                    path = glossary.metric_path(segment, name)
                    interval = glossary.interval_at(run.summary, path) or (None, None)
                    rows.append(
                        (label, segment, name, glossary.number_at(run.summary, path), *interval)
                    )
        frame = pd.DataFrame(
            rows, columns=["recommender", "segment", "metric", "value", "low", "high"]
        )
        return self._with_caveats(frame, frame["recommender"])

    def compare(
        self, metric: str | None = None, segment: str = "user", baseline: str | None = None
    ) -> pd.DataFrame:
        """Paired differences from the baseline, or else the first run, with Holm-corrected p.

        For an estimated metric, `conflicts` says where the real ratings point the other way.
        """
        runs = ranked([*self._runs.values()])
        first = self._run(baseline) if baseline else next(iter(runs), None)
        if first not in runs or first is None:
            raise InputError("A comparison needs a baseline that is complete and valid.")
        require_one_plan(runs)
        self._require_segment(segment)
        metric = metric or f"ndcg@{first.k}"
        if metric not in (known := glossary.measured([first.summary], segment)):
            raise InputError(
                f"The baseline has no {metric} for {segment}. It has: {', '.join(known)}."
            )
        if (segment, metric) not in first.estimates():
            raise InputError(
                f"{metric} describes all of a run's lists at once, so it has no paired test. "
                "metrics() gives its values."
            )
        (found,) = against(first, runs, [(segment, metric)])
        rows = {
            label: (each.value, *(each.interval or (None, None)), each.p, each.conflicts)
            for label, run in self._runs.items()
            if (each := found.get(run))
        }
        columns = ["difference", "low", "high", "p", "conflicts"]
        frame = pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("recommender")
        frame = frame if glossary.term(metric).caveat else frame.drop(columns="conflicts")
        return self._with_caveats(frame, frame.index)

    def requests(self, recommender: str) -> pd.DataFrame:
        """Each request of one run, with its answer, truth and timings."""
        frame: pd.DataFrame = self._run(recommender).folder.table(REQUESTS).to_pandas()
        return frame

    def report(self, form: str = "markdown", metrics: Sequence[str] = ()) -> str:
        """What `replaybench report` writes: markdown, latex, html, csv or json."""
        if form not in FORMATS:
            raise InputError(f"There is no format {form!r}. Choose from {', '.join(FORMATS)}.")
        return FORMATS[form].render(compare([*self._runs.values()], None, metrics))

    def __repr__(self) -> str:
        return f"{self._caption()}\n{self.table().to_string(float_format='{:.4f}'.format)}"

    def _repr_html_(self) -> str:
        styled = self.table().style.format(precision=4, na_rep="–", escape="html")
        return str(
            styled.format_index(escape="html").set_caption(html.escape(self._caption())).to_html()
        )

    def _with_caveats(self, frame: pd.DataFrame, labels: Iterable[str]) -> pd.DataFrame:
        """Adds the column `protocol` if a run's plan makes its scores too good."""
        plans = (self._runs[label].manifest.plan for label in labels)
        caveats = ["; ".join(caveats_of(plan.settings)) for plan in plans]
        return frame.assign(protocol=caveats) if any(caveats) else frame

    def _caption(self) -> str:
        contexts = dict.fromkeys(context_of([run]) for run in self._runs.values())
        return f"{self.verdict}\n{'; '.join(contexts)}".lstrip()

    def _run(self, label: str) -> Run:
        if label not in self._runs:
            raise InputError(f"There is no run {label!r}. There are: {', '.join(self._runs)}.")
        return self._runs[label]


def _caveats(run: Run, segment: str) -> list[str]:
    return glossary.caveats(glossary.measured([run.summary], segment))


def open_runs(*places: str | os.PathLike[str]) -> Results:
    """Runs' folders, or folders of runs. By default, `runs`."""
    paths = [path for each in places or ["runs"] for path in find_runs(str(each), Path("runs"))]
    runs = []
    for run in map(open_run, dict.fromkeys(paths)):
        if isinstance(run, Unreadable):
            raise InputError(run.reason)
        runs.append(run)
    return Results(runs)
