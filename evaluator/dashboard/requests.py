"""A run's requests: a list of them, and any one in full."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from flask import url_for

from data_container.support.arrays import Floats, Ints, batches_of, owners_of, unpack
from data_container.times import format_date
from evaluator.compare import glossary
from evaluator.dashboard import dataset
from evaluator.dashboard.paging import Page, is_export, sortable
from evaluator.plan.settings import REAL
from evaluator.report import cells
from evaluator.report.document import Block, Cell, Column, Fact, Facts, Row, Section, Table, Text
from evaluator.report.run_report import page_headline
from evaluator.scoring.answers import Outcome
from evaluator.scoring.per_request import Observation, Observer, equals
from evaluator.scoring.scores import Scores
from evaluator.store.folder import REQUESTS
from evaluator.store.run import Run

SHOWN = {
    "": "All requests",
    "recommend": "Lists",
    "predict": "Ratings",
    "groups": "Groups",
    "failed": "Failed or late",
}
_HISTORY_ROWS = 1000
_LATENCY = "latency_ms"


def has_requests(run: Run) -> bool:
    return run.folder.has(REQUESTS)


def list_requests(run: Run, shown: str, subject: str, sort: str) -> tuple[list[Section], Page]:
    """Lists a page of requests. A `sort` by a score or by latency puts the worst first."""
    metrics = f"ndcg@{run.k}", "mae"
    with run.folder.reading(REQUESTS):
        matching = _matching(run, shown, subject) if has_requests(run) else np.arange(0)
        page = Page.asked(len(matching))
        if not page.total:
            return [Section("", [Text("There is no such request.")])], page
        if (key := sort.lstrip("-")) in (*metrics, _LATENCY):
            sign = 1 if (glossary.term(key).better > 0) == (sort == key) else -1
            matching = matching[np.argsort(sign * _values(run, key)[matching], kind="stable")]
        rising, places = np.unique(matching[page.rows], return_inverse=True)
        table = run.folder.requests_at(rising).take(places)
        observed = Observer(table, run.manifest.scoring).observations()
        scores = [_score_cells(metric, observed[metric]) for metric in metrics]
        rows = [_listed(run, *row) for row in zip(table.to_pylist(), *scores, strict=True)]
    columns = [
        Column("Request"),
        *(sortable(cells.figure_column(m), m, sort, glossary.term(m).better < 0) for m in metrics),
        sortable(Column("Latency, ms", numeric=True), _LATENCY, sort, falling=True),
        *map(Column, ("Asked", "For", "Outcome", "Time")),
    ]
    title = f"{SHOWN.get(shown, SHOWN[''])}{f' for {subject}' * bool(subject)}: {page.label}"
    note = "A request with nothing relevant, or with no rating to compare, has no score."
    return [Section("", [Table(title, columns, rows, note)])], page


def show_request(run: Run, request_id: int) -> tuple[list[Section], Page] | None:
    """Describes one request, with a page of its members' history."""
    with run.folder.reading(REQUESTS):
        rows = np.flatnonzero(run.folder.table(REQUESTS, ["id"])["id"].to_numpy() == request_id)
        if not len(rows):
            return None
        request = _Request(run, run.folder.requests_at(rows[:1]))
        return request.sections(), request.page


@functools.lru_cache(maxsize=8)
def _values(run: Run, key: str) -> Floats:
    """Finds every request's latency, or its score, which is NaN where it has none."""
    if key == _LATENCY:
        latency_ms: Floats = run.folder.table(REQUESTS, [key])[key].to_numpy()
        return latency_ms
    table = run.folder.table(REQUESTS)
    observers = (Observer(table[batch], run.manifest.scoring) for batch in batches_of(table))
    return np.concatenate([_means(each.observations()[key]) for each in observers])


@functools.lru_cache(maxsize=8)
def _has_ratings(run: Run) -> bool:
    """Tells ratings from clicks without the data. Every click is a 1, at the top of the scale."""
    if run.manifest.scoring.scale[1] != 1:
        return True
    truth = run.folder.table(REQUESTS, ["truth_ratings"])["truth_ratings"]
    return bool(pc.min(pc.list_flatten(truth)).as_py() != 1)


def _means(observed: Observation) -> Floats:
    means = observed.total / np.where(observed.count > 0, observed.count, np.nan)
    return np.sqrt(means) if observed.root else means


def _matching(run: Run, shown: str, subject: str) -> Ints:
    def column(name: str) -> pa.ChunkedArray:
        return run.folder.table(REQUESTS, [name])[name]

    wanted = np.ones(len(column("id")), bool)
    if shown in ("recommend", "predict"):
        wanted = equals(column("operation"), shown)
    elif shown == "groups":
        wanted = column("group").is_valid().to_numpy()
    elif shown == "failed":
        wanted = ~equals(column("outcome"), Outcome.OK)
    if subject:
        sizes, members = unpack(column("members"))
        named = pc.equal(column("group"), subject).fill_null(False).to_numpy().copy()
        named[owners_of(sizes)[pc.equal(members, subject).to_numpy(zero_copy_only=False)]] = True
        wanted = wanted & named
    return np.flatnonzero(wanted)


def _score_cells(metric: str, observed: Observation) -> list[Cell]:
    form, means = glossary.term(metric).form, _means(observed).tolist()
    return [cells.number_cell(None if np.isnan(mean) else mean, form) for mean in means]


def _listed(run: Run, request: dict[str, Any], *scores: Cell) -> Row:
    link = url_for("one_request", run_id=run.id, request_id=request["id"])
    texts = request["operation"], _who(request), request["outcome"], format_date(request["time"])
    return Row([Cell(str(request["id"]), link=link), *scores, _latency(request), *map(Cell, texts)])


def _who(request: dict[str, Any]) -> str:
    members = ", ".join(request["members"])
    return f"{request['group']} ({members})" if request["group"] else f"user {members}"


def _latency(request: dict[str, Any]) -> Cell:
    latency_ms, at_least = request["latency_ms"], request["outcome"] != "ok"
    if latency_ms is None:
        return Cell("in a batch")
    return Cell(f"{'at least ' * at_least}{latency_ms:,.2f}", latency_ms, at_least=at_least)


class _Request:
    def __init__(self, run: Run, table: pa.Table) -> None:
        self._run, self._table = run, table
        (request,) = table.to_pylist()
        self._request: dict[str, Any] = request
        self._observer = Observer(table, run.manifest.scoring)
        self._truth = self._observer.truth_of(0)
        self._log = log = None if run.manifest.kind == "live" else dataset.find_data(run.manifest)
        self._is_rated = log.scale is not None if log else _has_ratings(run)
        asked = request["members"], request["time"], run.manifest.plan.settings.delay_ms
        history = dataset.history(log, *asked) if log else []
        self.page = Page.asked(len(history), _HISTORY_ROWS)
        self._history = history if is_export() else history[self.page.rows]
        named = [*self._truth, *(request["answer_items"] or ()), *(request["items"] or ())]
        named += [each.item for each in self._history]
        self._titles = dataset.titles(log, named) if log else {}

    def sections(self) -> list[Section]:
        is_list = self._request["operation"] == "recommend"
        answer = [self._list(), self._held_out()] if is_list else [self._ratings()]
        title = f"Request {self._request['id']}: {self._request['operation']}"
        return [Section(title, [self._facts(), *answer, self._earlier()])]

    def _facts(self) -> Facts:
        request = self._request
        facts = [
            Fact("For", Cell(_who(request), aside="known" if request["known"] else "new")),
            Fact("Time", Cell(format_date(request["time"]))),
            Fact("Outcome", Cell(request["outcome"], aside=request["error"] or "")),
            Fact("Latency, ms", _latency(request)),
            Fact("Events before it", cells.count_cell(request["published"])),
        ]
        run, segment = self._run, "group" if request["group"] else "user"
        observed = Scores(self._table, run.manifest.scoring).observations
        for metric in (*page_headline(segment, run.k), "mae", glossary.FALLBACK):
            if metric in observed and observed[metric].count[0]:
                (cell,) = _score_cells(metric, observed[metric])
                facts.append(Fact(glossary.term(metric).label, cell))
        return Facts("", facts)

    def _list(self) -> Table:
        request, rows = self._request, []
        hits = set(self._observer.hits.place.tolist())
        for place, item in enumerate(request["answer_items"] or ()):
            remarks = {
                "hit": place in hits,
                "repeat": item in request["answer_items"][:place],
                "already rated": request["already_rated"] and request["already_rated"][place],
                "not in the catalogue": not request["in_catalog"][place],
            }
            remark = Cell(", ".join(filter(remarks.get, remarks)), best=place in hits)
            rank = cells.count_cell(place + 1)
            rows.append(Row([Cell(self._name(item)), rank, remark, self._true_rating(item)]))
        columns = [Column("Item"), Column("Rank", True), Column("Result"), Column("Truth", True)]
        scoring = self._run.manifest.scoring
        note = f"An item is relevant from a rating of {scoring.relevant:g}."
        if (
            request["group"]
            and request["group_kind"] != REAL
            and scoring.group_truth != "agreement"
        ):
            note += f" A group's truth is the {scoring.group_truth} of its members' ratings."
        return self._rated(Table("The list", columns, rows, note * self._is_rated, wide=False))

    def _held_out(self) -> Table:
        items = sorted(self._truth, key=lambda item: -self._truth[item].rating)
        rows = [Row([Cell(self._name(item)), self._true_rating(item)]) for item in items]
        columns = [Column("Item"), Column("Truth", True)]
        return self._rated(Table(f"Held out ({len(rows):,})", columns, rows, wide=False))

    def _ratings(self) -> Table:
        items = self._request["items"]
        answers = dict(zip(items, self._request["answer_ratings"] or (), strict=False))
        scored = {item for item, truth in self._truth.items() if truth.is_shared}
        rows = []
        for item in sorted(items, key=lambda item: (item not in scored, item not in self._truth)):
            answer, truth = answers.get(item), self._true_rating(item)
            if truth.value is not None and item not in scored:
                truth.aside += ", so not scored"
            rows.append(Row([Cell(self._name(item)), cells.number_cell(answer, ".3g"), truth]))
        columns = [Column("Item"), Column("Predicted", True), Column("Truth", True)]
        return Table(f"The ratings ({len(rows):,})", columns, rows)

    def _earlier(self) -> Block:
        if self._run.manifest.kind == "live":
            return Text("A live run keeps no copy of its stream, so it has no titles or history.")
        if not self._log:
            source = self._run.manifest.data.source
            fault = f"is not at {source} as it was then" if source else "was not read from a file"
            return Text(f"Titles and history need the run's data, which {fault}.")
        if not self._history:
            return Text("There is no history: nothing of theirs had been published.")
        rows = []
        for item, user, time, value in self._history:
            texts = self._name(item), user, format_date(time)
            rows.append(Row([*map(Cell, texts), cells.number_cell(value, "g")]))
        columns = [Column("Item"), Column("User"), Column("Time"), Column("Rating", True)]
        return self._rated(Table(f"History, the latest first ({self.page.total:,})", columns, rows))

    def _rated(self, table: Table) -> Table:
        """Drops a table's last column, of ratings, if the data has none."""
        if not self._is_rated:
            table.columns.pop()
            for row in table.rows:
                row.cells.pop()
        return table

    def _name(self, item: str) -> str:
        return f"{self._titles[item]} [{item}]" if item in self._titles else item

    def _true_rating(self, item: str) -> Cell:
        if not (truth := self._truth.get(item)):
            return Cell(cells.NOTHING)
        raters = f"by {truth.raters}" if self._request["group"] else ""
        return Cell(f"{truth.rating:.3g}", truth.rating, aside=raters)
