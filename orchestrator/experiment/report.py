"""An experiment's results: seeds averaged for each request, and then compared."""

import itertools
import statistics
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from data_container.errors import InputError
from evaluator.compare import glossary
from evaluator.compare.labels import assignments, context_of
from evaluator.compare.paired import Difference, tied_with_best
from evaluator.compare.timings import SHARED
from evaluator.report import cells
from evaluator.report.document import Cell, Column, Document, Row, Section, Table
from evaluator.report.leaders import with_verdicts
from evaluator.report.run_report import warnings_of
from evaluator.scoring.jackknife import Estimate
from evaluator.scoring.seeds import SeedMean
from evaluator.store.derived import Estimates
from evaluator.store.run import Run, open_run
from evaluator.studies import Study
from orchestrator.experiment.design import Entry
from orchestrator.experiment.tuning import Candidate, EntryResult
from orchestrator.launch.recommender import Recommender
from recommender_env.protocol import with_infinity_as_text

_ONE_SEED = (
    "One seed cannot show how far another would move a model that draws random numbers, so "
    "such a model's lead may be luck. Give three or more seeds."
)
_SEVERAL_SEEDS = "Intervals and tests allow for the variation between people and between seeds."
_SEED_SD = "Seed SD is the standard deviation between seeds of the figure to its left."


def report(
    name: str, tune_on: str, entry_results: list[EntryResult], metrics: Collection[str] = ()
) -> tuple[dict[str, Any], Document]:
    """Builds the results and the document, with the headline metrics unless others are named."""
    sections, entries = [], list[dict[str, Any]]()
    for (data, variant), grouped in itertools.groupby(entry_results, lambda s: (s.data, s.variant)):
        compared = [_Averaged(entry_result) for entry_result in grouped]
        entries += [entry.result() for entry in compared]
        runs = [run for entry in compared for run in entry.entry_result.final.runs[:1]]
        tables = [
            *_tables(compared, metrics),
            *_tuning([entry.entry_result for entry in compared], tune_on),
        ]
        # The terminal, LaTeX and CSV show a table without its section's title.
        for table in tables:
            table.title = _joined(table.title, variant, context_of(runs) if runs else data)
        sections.append(
            Section(_joined(variant, runs[0].manifest.data.name if runs else data), [*tables])
        )
    labelled = {run: _label(each) for each in entry_results for run in each.final.runs}
    count = max(len(each.final.runs) for each in entry_results)
    seeds = f"{count} model seed{'s' * (count > 1)}" if count else ""
    # The report shows no timings, so it leaves out what is said of them.
    on_timings = (SHARED, *filter(None, (run.manifest.disturbed for run in labelled)))
    warnings = [each for each in warnings_of(labelled) if not each.endswith(on_timings)]
    document = Document(f"Experiment: {name}", sections, seeds, warnings)
    return {"entries": entries}, with_verdicts(document)


def scored_again(
    study: Study,
    runs_dir: Path,
    metrics: Collection[str],
    k: Sequence[int] | None,
    relevant: float | None,
) -> Document:
    """Reports on a stored experiment's runs again, for other metrics, cut-offs or relevance."""
    entry_results = []
    for each in study.results["entries"]:
        final = Candidate(each["params"], problem=each["reason"])
        for run in (open_run(runs_dir / name) for name in each["runs"]):
            if not isinstance(run, Run) or run.fault:
                raise InputError(
                    f"--metric, --k and --relevant need the experiment's runs, and {run.id} is "
                    f"not whole in {runs_dir}. Leave them out, or run the experiment again."
                )
            final.runs.append(run.scored_again(k, relevant))
        entry = Entry("", each["recommender"])
        entry_results.append(EntryResult(each["data"], each["variant"], entry, final=final))
    results, document = report(study.name.removeprefix("experiment "), "", entry_results, metrics)
    known = {n: n for each in results["entries"] for own in each["metrics"].values() for n in own}
    if unknown := [name for name in metrics if name not in known and name != "all"]:
        raise InputError(
            f"The experiment has no metric {unknown[0]!r}. Choose from all, {', '.join(known)}."
        )
    return document


class _Averaged:
    """An entry's scores in the test period, over its seeds."""

    def __init__(self, entry_result: EntryResult) -> None:
        self.entry_result = entry_result
        self.estimates: Estimates = {}
        self.summary: dict[str, Any] = {"metrics": {}, "intervals": {}, "seed_sd": {}}
        seeds = [run.estimates() for run in entry_result.final.runs]
        for key, first in seeds[0].items() if seeds else ():
            if all(key in own and own[key].requests == first.requests for own in seeds):
                mean = SeedMean.of([own[key].estimate for own in seeds], first.root)
                self.estimates[key] = found = first._replace(estimate=mean)
                self._add(*key, mean.value, found.interval(), mean.seed_deviation)
        # Figures of all lists at once, such as Gini, have no estimate, and so no interval.
        summaries = [run.summary for run in entry_result.final.runs]
        for segment, names in glossary.measured_by_segment(summaries[:1]).items():
            for name in (name for name in names if (segment, name) not in seeds[0]):
                path = glossary.metric_path(segment, name)
                values = [v for s in summaries if (v := glossary.number_at(s, path)) is not None]
                deviation = statistics.stdev(values) if len(values) > 1 else None
                self._add(segment, name, statistics.mean(values), None, deviation)

    def _add(self, segment: str, metric: str, *figures: object) -> None:
        for part, figure in zip(("metrics", "intervals", "seed_sd"), figures, strict=True):
            self.summary[part].setdefault(segment, {})[metric] = figure

    def result(self) -> dict[str, Any]:
        entry_result, final = self.entry_result, self.entry_result.final
        return {
            "data": entry_result.data,
            "variant": entry_result.variant,
            "recommender": _label(entry_result),
            "status": "failed" if final.problem else "complete",
            "reason": final.problem,
            "params": with_infinity_as_text(final.params),
            "runs": [run.id for run in final.runs],
            **self.summary,
            "tuning": [
                {
                    "params": with_infinity_as_text(candidate.params),
                    "score": candidate.score,
                    "reason": candidate.problem,
                }
                for candidate in entry_result.tuning
            ],
        }


def _tables(compared: list[_Averaged], metrics: Collection[str]) -> Iterator[Table]:
    """Builds the tables of the entries on one data set in one variant."""
    entry_results = [entry.entry_result for entry in compared]
    k = max((run.k for each in entry_results for run in each.final.runs), default=0)
    every = glossary.measured_by_segment([entry.summary for entry in compared])
    for segment in every if metrics else ("user", "known_user", "group"):
        scored = [entry for entry in compared if segment in entry.summary["metrics"]]
        measured = glossary.measured([entry.summary for entry in scored], segment)
        wanted = measured if "all" in metrics else metrics or glossary.headline(segment, k)
        if names := [name for name in wanted if name in measured]:
            beside = glossary.beside_scores([entry.summary for entry in scored], segment)
            yield _table(scored, segment, [*dict.fromkeys(names + beside)])
    yield from cells.settings_tables(
        {run: _label(each) for each in entry_results for run in each.final.runs[:1]}
    )
    if failed := [each for each in entry_results if each.final.problem]:
        rows = [Row([Cell(_label(each)), Cell(each.final.problem or "")]) for each in failed]
        yield Table("Failed", [Column("Recommender"), Column("Why")], rows)


def _table(compared: list[_Averaged], segment: str, names: list[str]) -> Table:
    rows = [Row([Cell(_label(entry.entry_result))]) for entry in compared]
    columns, varies, conflicts = [Column("Recommender")], False, []
    for name in names:
        path, tied = glossary.metric_path(segment, name), _tied(compared, segment, name)
        labelled = {_label(entry.entry_result): each for entry, each in tied.items()}
        conflicts += cells.conflict_notes(path, "the best", labelled)
        columns.append(cells.figure_column(path))
        column = cells.column_cells([entry.summary for entry in compared], path)
        for entry, row, cell in zip(compared, rows, column, strict=True):
            cell.mark = "tied" if entry in tied and not cell.best else None
            row.cells.append(cell)
        path = f"seed_sd.{segment}.{name}"
        deviations = [cells.figure_cell(entry.summary, path) for entry in compared]
        if any(cell.value for cell in deviations):
            varies = True
            columns.append(Column("Seed SD", numeric=True, key=path))
            for row, cell in zip(rows, deviations, strict=True):
                row.cells.append(cell)
    notes = [
        "The best is bold, and ≈ is not significantly different from it (paired, Holm-corrected "
        "over all pairs).",
        cells.INTERVALS,
        _SEVERAL_SEEDS if len(compared[0].entry_result.final.runs) > 1 else _ONE_SEED,
        *[_SEED_SD] * varies,
        *cells.group_notes(compared[0].entry_result.final.runs[0].manifest) * (segment == "group"),
        *conflicts,
    ]
    return cells.figure_table(glossary.segment_label(segment), columns, rows, " ".join(notes))


def _tied(compared: list[_Averaged], segment: str, metric: str) -> dict[_Averaged, Difference]:
    if not glossary.term(metric).better:
        return {}
    found = {entry: own for entry in compared if (own := entry.estimates.get((segment, metric)))}

    def difference(a: _Averaged, b: _Averaged) -> Estimate | None:
        paired = found[a].requests == found[b].requests
        return found[a].estimate.minus(found[b].estimate) if paired else None

    better = glossary.term(metric).better
    leaders = sorted(found, key=lambda entry: -better * found[entry].estimate.value)
    return tied_with_best(leaders, len(leaders), difference)


def _tuning(entry_results: list[EntryResult], objective: str) -> Iterator[Table]:
    rows = []
    for entry_result in entry_results:
        for candidate in entry_result.tuning:
            tried = _assignments({name: candidate.params[name] for name in entry_result.entry.grid})
            score = cells.number_cell(candidate.score, ".4f")
            score.best = score.value is not None and candidate.params == entry_result.final.params
            rows.append(Row([Cell(_label(entry_result)), Cell(tried), score]))
    if rows:
        columns = [Column("Recommender"), Column("Parameters"), Column(objective, numeric=True)]
        note = "In tuning, the chosen parameters are bold."
        yield Table("Tuning on the validation split", columns, rows, note)


def _joined(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def _label(entry_result: EntryResult) -> str:
    entry = entry_result.entry
    return entry.label or f"{_shown(entry.name)} {_assignments(entry.params)}".rstrip()


def _assignments(params: dict[str, Any]) -> str:
    return assignments(with_infinity_as_text(params))


def _shown(name: str) -> str:
    """Names a recommender without the login that an address may hold."""
    try:
        return Recommender.parse(name, "http").name
    except InputError:
        return name.rpartition("@")[2]
