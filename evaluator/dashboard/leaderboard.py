"""Ranks the runs that share a plan and a pace."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from data_container.errors import InputError
from evaluator.compare import glossary
from evaluator.compare.labels import context_of, labels_of
from evaluator.compare.paired import Difference, paired, tied_with_best
from evaluator.compare.plans import setting_options
from evaluator.compare.timings import ranked_timings
from evaluator.dashboard.paging import Page, is_export, matching, sortable
from evaluator.plan.settings import PlanSettings
from evaluator.report import cells, figures
from evaluator.report.document import Block, Cell, Column, Document, Mark, Row, Section, Table, Text
from evaluator.report.run_report import page_headline, warnings_of
from evaluator.store.run import Run

_MOST_TESTED, _TESTED_OF_MORE = 100, 20
"""Each test reads a file, so on a board of more runs than the first, only its top is tested."""


def board_key(run: Run) -> str:
    """Names a run's leaderboard by a stable key, so that links can be shared."""
    key, pace = run.manifest.plan.fingerprint[:16], run.manifest.pace
    return f"{key}-{hashlib.sha256(msgspec.json.encode(pace)).hexdigest()[:8]}" if pace else key


def boards_of(runs: Sequence[Run]) -> dict[str, list[Run]]:
    boards = defaultdict(list)
    for run in runs:
        boards[board_key(run)].append(run)
    return dict(boards)


def board_label(runs: Sequence[Run]) -> str:
    """Names a leaderboard by its context and the options that are not at their defaults."""
    usual, own = setting_options(PlanSettings()), setting_options(runs[0].manifest.plan.settings)
    unusual = " ".join(f"{name} {value}" for name, value in own.items() if value != usual[name])
    return " · ".join(filter(None, [context_of(runs[:1]), unusual]))


class Ranking:
    """The segments and metrics that some runs can be ranked by, and the two that are chosen."""

    def __init__(self, runs: Sequence[Run], segment: str, metric: str) -> None:
        found = glossary.measured_by_segment([run.summary for run in runs])
        self.segments = {name: glossary.segment_label(name) for name in found}
        self.segment = segment if segment in self.segments else next(iter(self.segments), "user")
        terms = {name: glossary.term(name) for name in found.get(self.segment, ())}
        self.metrics = {name: term.label for name, term in terms.items() if term.better}
        self.usual = [n for n in page_headline(self.segment, runs[0].k) if n in self.metrics]
        self.metric = metric if metric in self.metrics else [*self.usual, "rmse"][0]


class Leaderboard(Ranking):
    """Ranks the runs of one plan and pace.

    Ranks, ties and the front are those of the whole board, however it is sorted and filtered.
    """

    def __init__(self, runs: list[Run], segment: str, metric: str, sort: str, words: str) -> None:
        super().__init__(runs, segment, metric)
        self._words = words.strip()
        kind = glossary.requests_behind(self.segment, self.metric)
        self._path = glossary.metric_path(self.segment, self.metric)
        beside = glossary.beside_scores([run.summary for run in runs], self.segment)
        names = [self.metric, *self.usual, *beside]
        scores = [glossary.metric_path(self.segment, name) for name in dict.fromkeys(names)]
        costs = [f"latency_ms_by_request.{kind}.{name}" for name in ("p50", "p99")]
        costs += ["resources.cpu_s", "resources.peak_memory_mb"]
        measured = (p for p in costs if any(glossary.number_at(run.summary, p) for run in runs))
        self._paths = [*scores, *measured]
        self._labels = labels_of(_ordered(runs, self._path))
        self._timed = ranked_timings(runs)
        self._sort_keys = ["name", *(self._paths if self._timed.runs else scores)]
        self._sort = sort if sort.lstrip("-") in self._sort_keys else self._path
        found = matching(self._labels.values(), words)
        self._matching = [
            run for run in self._sorted() if self._labels[run] in found or run.id == self._words
        ]
        self.page = Page.asked(len(self._matching))
        self.shown = self._matching if is_export() else self._matching[self.page.rows]

    def document(self) -> Document:
        shown = {run: self._labels[run] for run in self.shown}
        context = board_label([*self._labels])
        if self._words:
            counts = f"{len(self._matching):,} of {len(self._labels):,}"
            context += f' · filtered by "{self._words}": {counts} runs'
        if not shown:
            nothing = Text(f'No run on this board matches "{self._words}".')
            return Document("Leaderboard", [Section("", [nothing])], context)
        blocks: list[Block] = [*cells.settings_tables(shown), cells.meanings(self._paths)]
        unnamed = self._labels.keys() - self._matching
        plot = figures.trade_off(self._labels, self.segment, self.metric, unnamed)
        if any(series.x for series in plot.series):
            blocks.insert(0, plot)
        sections = [Section("", [self._table(shown)]), Section("Figures", blocks)]
        return Document("Leaderboard", sections, context, warnings_of(shown))

    def _sorted(self) -> list[Run]:
        key, backwards = self._sort.lstrip("-"), self._sort.startswith("-")
        if key == "name":
            return sorted(self._labels, key=self._labels.__getitem__, reverse=backwards)
        ordered = _ordered([*self._labels], key, backwards)
        if key.startswith("metrics."):
            return ordered
        timed = set(self._timed.runs)
        return sorted(ordered, key=lambda run: run not in timed)

    def _table(self, shown: dict[Run, str]) -> Table:
        scores = {run: glossary.number_at(run.summary, self._path) for run in self._labels}
        scored = [run for run, score in scores.items() if score is not None]
        ranks = {scores[run]: rank for rank, run in reversed(list(enumerate(scored, 1)))}
        marks, tie_note = self._ties(scored)
        rows = []
        by_path = [cells.run_cells([*shown], path, [*self._labels]) for path in self._paths]
        for (run, label), *figure_cells in zip(shown.items(), *by_path, strict=True):
            rank = cells.count_cell(ranks.get(scores[run]))
            figure_cells[0].mark = marks.get(run)
            failures = cells.count_cell(sum(run.summary.failures.values()) if run.summary else 0)
            rows.append(Row([Cell(label), rank, *figure_cells, failures], run.id))
        columns = [
            self._sortable(Column("Recommender"), "name"),
            Column("Rank", numeric=True),
            *(self._sortable(cells.figure_column(path), path) for path in self._paths),
            Column("Failed or late", numeric=True),
        ]
        note = f"The best is bold. {tie_note} {cells.INTERVALS}"
        about_groups = cells.group_notes(scored[0].manifest) if scored else []
        note = " ".join([note, *about_groups * (self.segment == "group"), self._timed.note])
        title = f"{glossary.segment_label(self.segment)}, by {glossary.term(self._path).label}"
        return cells.figure_table(title, columns, rows, note)

    def _ties(self, scored: list[Run]) -> tuple[dict[Run, Mark], str]:
        if scored and not glossary.interval_at(scored[0].summary, self._path):
            return {}, "This figure has no interval, so ties are not tested."
        tested = scored if len(scored) <= _MOST_TESTED else scored[:_TESTED_OF_MORE]
        try:
            tied = _tied(tuple(tested), len(scored), self.segment, self.metric)
        except InputError as error:
            return dict.fromkeys(scored[1:], "untested"), f"? could not be tested: {error}"
        marks: dict[Run, Mark] = dict.fromkeys(tied, "tied")
        notes = [
            "≈ is not significantly different from the first in rank (paired test at 5%, "
            "Holm-corrected over all pairs)."
        ]
        if untested := scored[len(tested) :]:
            marks.update(dict.fromkeys(untested, "untested"))
            notes.append("? was not tested, and may be tied too: compare it to find out.")
        labelled = {self._labels[run]: each for run, each in tied.items()}
        return marks, " ".join(notes + cells.conflict_notes(self._path, "the first", labelled))

    def _sortable(self, column: Column, key: str) -> Column:
        falling = glossary.term(key).better > 0
        return sortable(column, key, self._sort, falling) if key in self._sort_keys else column


@functools.lru_cache(maxsize=64)
def _tied(
    leaders: tuple[Run, ...], ranked_count: int, segment: str, metric: str
) -> dict[Run, Difference]:
    return tied_with_best(leaders, ranked_count, lambda a, b: paired(a, b, segment, metric))


def _ordered(runs: list[Run], path: str, backwards: bool = False) -> list[Run]:
    """Sorts the best first, or the lowest if none is best, and those without the figure last."""
    sign = (glossary.term(path).better or glossary.LOWER) * (1 if backwards else -1)
    values = {run: glossary.number_at(run.summary, path) for run in runs}
    return sorted(runs, key=lambda run: (values[run] is None, sign * (values[run] or 0)))
