"""The app's routes. A link is the only credential: whoever holds it has its role.

Each link holds 192 random bits. A used invitation works only in the browser that joined, and a
member's old page works until their replacement link is used. A form is refused unless the browser
says that it came from this site, and unknown host names are refused.

Pages update by themselves, and their forms work without the app's script. Ticks survive a reload in
the same tab. The first answer to a question stands. If the database stays locked for 5 seconds, the
page offers to send the same answers again.
"""

import secrets
import sqlite3
from collections.abc import Sequence
from typing import Any

from flask import Flask, abort, redirect, request, url_for
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from data_container.errors import InputError
from evaluator.hosting import LOOPBACK, guard, host_name
from evaluator.report.document import Document
from evaluator.report.render import html
from orchestrator.decide import forms, questionnaire
from orchestrator.decide.catalog import CatalogItem
from orchestrator.decide.decision import (
    FEWEST_MEMBERS,
    LONGEST_NAME,
    MOST_CHOSEN,
    MOST_MEMBERS,
    Decision,
    Member,
    new_token,
)
from orchestrator.decide.store import ReplacedLink, Store, UnknownLink

_LARGEST_FORM = 16_000
_REMEMBERED_S = 90 * 86_400
# Under the dashboard's no-referrer policy, a browser would hide the Origin of our own forms.
_OWN_HEADERS = {"Referrer-Policy": "same-origin", "Cache-Control": "no-store"}
_USED = (
    "Open it in the browser that you joined with, or ask the organiser for a new link. "
    "If you never joined, someone else did in your name: tell the organiser."
)
_LEFT_OUT = "The group went on without you", "Its organiser chose not to wait any longer.", 410
_UNKNOWN = "No such link", "Check that the whole link was copied, or ask for it again.", 404
_REPLACED = "This link was replaced", "The organiser made a new one for you. Ask them for it.", 410
_REPEATED = "You had already answered that. Answers are final, so your first one stands."

_templates = html.templates_with("orchestrator.decide")


def create_app(
    store: Store, pool: Sequence[CatalogItem], data: str, hosts: Sequence[str] = ()
) -> Flask:
    """Make the app. It answers to `hosts`, and to the names of loopback."""
    app, pages = Flask(__name__), _Pages(store, pool, data)
    app.config["MAX_CONTENT_LENGTH"] = _LARGEST_FORM
    guard(app, hosts)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_OWN_HEADERS)
        return response

    app.before_request(_refuse_other_sites)
    app.add_url_rule("/", view_func=pages.start, methods=["GET", "POST"])
    app.add_url_rule("/group/<token>", view_func=pages.group)
    app.add_url_rule("/group/<token>", view_func=pages.organise, methods=["POST"])
    app.add_url_rule("/join/<token>", view_func=pages.join, methods=["GET", "POST"])
    app.add_url_rule("/me/<token>", view_func=pages.member)
    app.add_url_rule("/me/<token>", view_func=pages.answer, methods=["POST"])
    app.register_error_handler(HTTPException, lambda e: _problem(e.name, e.description, e.code))
    app.register_error_handler(UnknownLink, lambda _: _problem(*_UNKNOWN))
    app.register_error_handler(ReplacedLink, lambda _: _problem(*_REPLACED))
    app.register_error_handler(sqlite3.OperationalError, _try_again)
    return app


def _refuse_other_sites() -> None:
    """Refuses a form from another site. The scheme may differ behind a TLS proxy."""
    if request.method == "POST" and (request.origin or "").partition("://")[2] != request.host:
        abort(403, "This form was not sent from this site. Open your link and try again.")


class _Pages:
    def __init__(self, store: Store, pool: Sequence[CatalogItem], data: str) -> None:
        self._store, self._pool, self._data = store, pool, data

    def start(self) -> Response:
        try:
            return self._begin() if request.method == "POST" else self._start_page()
        except InputError as error:
            return self._start_page(error)

    def group(self, token: str, error: InputError | None = None) -> Response:
        decision = _organised(self._store.find(token), token)
        local = host_name(request.host) in LOOPBACK
        return _page("group.html", "Your group", decision, error, local=local)

    def organise(self, token: str) -> Response:
        try:
            with self._store.changing(token) as decision:
                forms.take_organisers_choice(_organised(decision, token))
                decision.advance()
        except InputError as error:
            return self.group(token, error)
        return redirect(url_for("group", token=token), 303)

    def join(self, token: str) -> Response:
        """Shows an invitation. Only a POST takes it up, since chat apps preview links."""
        # The cookie is set before joining, so that a double click or a lost reply locks nobody out.
        browser = request.cookies.get("browser") or new_token()
        with self._store.changing(token) as decision:
            member = _holder(decision, token, "invitation")
            if member.left_out:
                return _problem(*_LEFT_OUT)
            if request.method == "POST" and not member.browser:
                member.join(browser)
        if not member.browser:
            response = _page("join.html", f"Hello, {member.name}", decision, me=member)
        elif secrets.compare_digest(browser.encode(), member.browser.encode()):
            response = redirect(url_for("member", token=member.key), 303)
        else:
            return _problem("This invitation has been used", _USED, 403)
        response.set_cookie(
            "browser", browser, _REMEMBERED_S, path=request.path, httponly=True, samesite="Lax"
        )
        return response

    def member(self, token: str, error: InputError | None = None) -> Response:
        decision = self._store.find(token)
        member = _holder(decision, token, "key")
        if (step := decision.step(member)) == "out":
            return _problem(*_LEFT_OUT)
        template, title = {
            "rate": ("rate.html", f"What do you like, {member.name}?"),
            "style": ("style.html", "How do you handle a disagreement?"),
            "asked": ("rate.html", "Your agent needs your opinion"),
            "wait": ("wait.html", "Waiting for the others"),
        }.get(step, ("result.html", "The result"))
        return _page(template, title, decision, error, me=member, step=step)

    def answer(self, token: str) -> Response:
        try:
            with self._store.changing(token) as decision:
                all_new = forms.take_answers(decision, _holder(decision, token, "key"))
                decision.advance()
        except InputError as error:
            return self.member(token, error)
        if not all_new:
            return self.member(token, InputError(_REPEATED))
        return redirect(url_for("member", token=token), 303)

    def _start_page(self, error: InputError | None = None) -> Response:
        limits = {"members": (FEWEST_MEMBERS, MOST_MEMBERS), "longest_name": LONGEST_NAME}
        values = {"data": self._data, "pool": self._pool, "nonce": new_token(), **limits}
        return _page("start.html", "Choose together", None, error, **values)

    def _begin(self) -> Response:
        decision = forms.new_decision(self._pool)
        self._store.add(decision)
        return redirect(url_for("group", token=decision.key), 303)


def _organised(decision: Decision, token: str) -> Decision:
    if decision.key != token:
        raise UnknownLink
    return decision


def _holder(decision: Decision, token: str, link: str) -> Member:
    for member in decision.members:
        if getattr(member, link) == token:
            return member
    raise UnknownLink


def _try_again(error: sqlite3.OperationalError) -> Response:
    """Explain a locked or full database, on a page that can send the same form again."""
    message = f"The server cannot use its database just now ({error}). Nothing was changed."
    return _problem("Please try again", message, 503, again=request)


def _problem(title: str, message: str | None, status: int | None, **values: Any) -> Response:
    response = _page("problem.html", title, None, message=message, **values)
    response.status_code = status or 500
    return response


def _page(
    template: str,
    title: str,
    decision: Decision | None,
    error: InputError | None = None,
    **values: Any,
) -> Response:
    document = Document(title, [], decision.title if decision else "", [str(error)] * bool(error))
    form = request.form if error else {}
    shared = {"url_for": url_for, "form": form, "questionnaire": questionnaire}
    text = _templates.get_template(template).render(
        shared | values, document=document, decision=decision, most_chosen=MOST_CHOSEN
    )
    return Response(text, 422 if error else 200, mimetype="text/html")
