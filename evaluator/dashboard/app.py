"""The dashboard's routes. Each builds a document, which is shown or exported."""

import io
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from flask import Flask, Response, abort, request, send_file, url_for
from werkzeug.datastructures import ImmutableMultiDict
from werkzeug.exceptions import HTTPException

from data_container.errors import InputError
from evaluator.compare.labels import labels_of
from evaluator.dashboard import others, requests
from evaluator.dashboard.leaderboard import Leaderboard, Ranking, board_key, board_label, boards_of
from evaluator.dashboard.paging import here
from evaluator.dashboard.stored import StoredRuns
from evaluator.export import prometheus
from evaluator.hosting import guard
from evaluator.report import comparison_report
from evaluator.report.document import Code, Document, Figure, Section, Text
from evaluator.report.formats import FORMATS
from evaluator.report.load_report import load_curves
from evaluator.report.render import html
from evaluator.report.render.svg import to_svg
from evaluator.report.run_report import accuracy, describe, log, settings, speed
from evaluator.store.run import Run, Unreadable, ranked

_DESCRIPTIONS = {
    "accuracy": accuracy,
    "speed": speed,
    "settings": settings,
    "log": log,
}
_TABS = ("accuracy", "speed", "requests", "settings", "log")
_LOAD_TABS = ("speed", "settings", "log")
_MOST_COMPARED = 50

_templates = html.templates_with("evaluator.dashboard")


def create_app(runs_dir: Path, hosts: Sequence[str] = ()) -> Flask:
    """Builds the dashboard, which answers to the names in `hosts` and those of loopback."""
    if runs_dir.is_file():
        raise InputError(f"{runs_dir} is a file. Give --runs-dir the folder that holds the runs.")
    stored = StoredRuns(runs_dir)
    # Read now, so that a folder that cannot be read is refused at once.
    stored.all()
    app, pages = Flask(__name__), _Pages(stored)
    guard(app, hosts)
    app.add_url_rule("/", view_func=pages.leaderboard)
    app.add_url_rule("/compare", view_func=pages.compare)
    app.add_url_rule("/runs/<run_id>", view_func=pages.run)
    app.add_url_rule(f"/runs/<run_id>/<any({','.join(_TABS)}):tab>", view_func=pages.run)
    app.add_url_rule("/runs/<run_id>/requests/<int:request_id>", view_func=pages.one_request)
    app.add_url_rule("/studies/<study_id>", view_func=pages.study)
    app.add_url_rule("/metrics", view_func=pages.metrics)
    app.register_error_handler(HTTPException, lambda e: _problem(e.name, e.description, e.code))
    app.register_error_handler(InputError, lambda e: _problem("It cannot be shown", str(e), 422))
    return app


class _Pages:
    def __init__(self, stored: StoredRuns) -> None:
        self._stored = stored

    def metrics(self) -> Response:
        return Response(
            prometheus.exposition(self._stored.all()), content_type=prometheus.CONTENT_TYPE
        )

    def leaderboard(self) -> Response:
        entries = self._stored.all()
        boards = boards_of(ranked(entries))
        key = request.args.get("board") or next(iter(boards), None)
        if key and key not in boards:
            abort(404, "No run that can be ranked has this plan.")
        if key and not request.args.get("board"):
            # Which board is the newest will change, so the page's address and links must name it.
            request.args = ImmutableMultiDict([("board", key), *request.args.items(multi=True)])
        segment, metric, sort, words = _asked("segment", "metric", "sort", "filter")
        board = Leaderboard(boards[key], segment, metric, sort, words) if key else None
        document = board.document() if board else self._no_board()
        unranked = others.unranked(entries)
        never_ranked = others.never_ranked(entries, self._stored.studies())
        document.sections[1:1] = others.filtered(unranked, words)
        if key and (first := boards[key][0].manifest).pace:
            plan = first.plan.fingerprint
            same_plan = [run for run in ranked(entries) if run.manifest.plan.fingerprint == plan]
            document.sections += load_curves(same_plan)
        document.sections += others.filtered(never_ranked, words)
        ticked = set(request.args.getlist("run"))
        return _show(
            "leaderboard.html",
            document,
            live=True,
            board=board,
            boards={name: f"{board_label(runs)} ({len(runs)})" for name, runs in boards.items()},
            ticked=[run.id for run in boards.get(key or "", ()) if run.id in ticked],
            elsewhere=unranked | never_ranked,
        )

    def compare(self) -> Response:
        ids = list(dict.fromkeys(request.args.getlist("run")))
        if not 0 < len(ids) <= _MOST_COMPARED:
            advice = f"Go back to the leaderboard, and tick from 2 to {_MOST_COMPARED} runs."
            return _problem(f"{len(ids) or 'No'} runs are ticked", advice, 400)
        entries = [self._entry(run_id) for run_id in ids]
        runs, metrics = ranked(entries), request.args.getlist("metric")
        baseline_id, segment, key = _asked("baseline", "segment", "board")
        baseline = next((run for run in runs if run.id == baseline_id), None)
        board = boards_of(ranked(self._stored.all())).get(key, []) if key else []
        labels = labels_of(board if set(runs) <= set(board) else runs)
        ranking = Ranking(runs, segment, [*metrics, ""][0]) if runs else None
        first = (ranking.segment, ranking.metric) if ranking else None
        every = ["all"] * ("all" in metrics)
        document = comparison_report.compare(entries, baseline, every, first, labels)
        home = url_for("leaderboard")
        if board:
            home += f"?{request.query_string.decode()}"
        named = {run.id: labels[run] for run in runs}
        return _show("compare.html", document, ids=ids, labels=named, ranking=ranking, home=home)

    def run(self, run_id: str, tab: str | None = None) -> Response:
        run, page = self._run(run_id), None
        scored = run.manifest.status == "complete" and run.manifest.kind == "run"
        tab = tab or ("accuracy" if scored or run.manifest.kind == "live" else "speed")
        if tab == "requests":
            sections, page = requests.list_requests(run, *_asked("show", "for", "sort"))
        else:
            sections = _DESCRIPTIONS[tab](run)
        return _show_run(run, tab, sections, page=page, shown=requests.SHOWN)

    def one_request(self, run_id: str, request_id: int) -> Response:
        run = self._run(run_id)
        found = requests.show_request(run, request_id) if requests.has_requests(run) else None
        sections, history = found or abort(404, f"This run has no request {request_id}.")
        return _show_run(run, "requests", sections, page=None, history=history)

    def study(self, study_id: str) -> Response:
        study = self._stored.studies().get(study_id) or abort(404, f"There is no study {study_id}.")
        if isinstance(study, Unreadable):
            raise InputError(study.reason)
        repeat = Section("", [Code("To repeat it", study.command)])
        sections = [*study.document.sections, repeat]
        return _show("page.html", msgspec.structs.replace(study.document, sections=sections))

    def _entry(self, run_id: str) -> Run | Unreadable:
        return self._stored.get(run_id) or abort(404, f"There is no run {run_id}.")

    def _run(self, run_id: str) -> Run:
        if isinstance(run := self._entry(run_id), Unreadable):
            raise InputError(run.reason)
        return run

    def _no_board(self) -> Document:
        text = Text(f"Runs in {self._stored.runs_dir} appear here by themselves.")
        command = ["replaybench", "run", "sample", "-r", "popular", "-r", "mf+average"]
        example = shlex.join([*command, "--runs-dir", str(self._stored.runs_dir)])
        return Document("No runs to rank yet", [Section("", [text, Code("Make some", example)])])


def _asked(*names: str) -> list[str]:
    return [request.args.get(name, "").strip() for name in names]


def _show_run(run: Run, tab: str, sections: list[Section], **values: Any) -> Response:
    document, live = describe(run, sections), run.state == "running"
    tabs = _LOAD_TABS if run.manifest.kind == "load" else _TABS
    if not run.why_unranked:
        values["home"] = url_for("leaderboard", board=board_key(run))
    return _show("run.html", document, live=live, run_id=run.id, tab=tab, tabs=tabs, **values)


def _show(template: str, document: Document, **values: Any) -> Response:
    """The page, or the export that the query asks for."""
    if name := request.args.get("figure"):
        figures = {figure.id: figure for figure in document.blocks(Figure)}
        figure = figures.get(name) or abort(404, "This page has no such figure.")
        return _download(to_svg(figure, document), f"{figure.id}.svg")
    if name := request.args.get("format"):
        chosen = FORMATS.get(name) or abort(404, f"The formats are {', '.join(FORMATS)}.")
        return _download(chosen.render(document), f"replaybench{chosen.suffix}")
    return Response(_render(template, document, **values))


def _download(text: str, name: str) -> Response:
    return send_file(io.BytesIO(text.encode()), as_attachment=True, download_name=name)


def _problem(title: str, message: str | None, status: int | None) -> Response:
    document = Document(title, [Section("", [Text(message or "")])])
    return Response(_render("page.html", document, formats={}), status)


def _render(template: str, document: Document, **values: Any) -> str:
    shared = {"served": True, "live": False, "formats": FORMATS, "query": request.args}
    helpers = {"url_for": url_for, "here": here, "home": url_for("leaderboard")}
    return _templates.get_template(template).render(shared | helpers | values, document=document)
