"""The pages in Chromium, and the command as it is really run."""

import contextlib
import random
import re
import sqlite3
import subprocess
import threading

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from orchestrator.decide.store import Store
from tests.evaluator.dashboard.test_browser import browser, fits
from tests.orchestrator.decide.visiting import (
    DATA,
    finish,
    invite,
    leave_out,
    open_app,
    until_asked,
)
from tests.support.running import COMMAND

__all__ = ["browser"]

NAMES = ["Ann", "Zoë", "<img src=x onerror=alert(1)>"]
SKIP = 5
TICK = """(inputs, picks) => {
    const names = [...new Set(inputs.map(input => input.name))];
    names.forEach((name, n) => inputs.filter(input => input.name === name)[picks[n]].click());
}"""


@contextlib.contextmanager
def serving(folder, port=0):
    """Killed at the end, with no chance to save anything."""
    command = [*COMMAND, "decide", "sample:5k", "--pool", "12", "--port", str(port)]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(int(m[1]) for line in server.stderr if (m := re.search(r":(\d+)/", line)))
        finally:
            server.kill()


def press(page, name):
    assert fits(page)
    with page.expect_navigation():
        page.get_by_role("button", name=name).click()


def answer(page, draw, skipping=()):
    picks = [SKIP if n in skipping else draw.randrange(5) for n in range(12)]
    page.get_by_role("radio").evaluate_all(TICK, picks)
    press(page, "Send")


def judge(page, verdicts):
    for title, verdict in verdicts.items():
        for name in (verdict, "4"):
            page.get_by_role("group", name=title, exact=True).get_by_role(
                "radio", name=name
            ).check()
    press(page, "Send my verdict")


def visit(person, link):
    page = person.new_page()
    page.goto(link)
    return page


def test_a_group_decides_across_a_restart(browser, tmp_path):
    draw, faults = random.Random(0), []
    people = [browser.new_context(viewport={"width": w, "height": 800}) for w in (1280, 360, 360)]
    for person in people:
        person.on("console", lambda m: re.search("net::ERR_|410", m.text) or faults.append(m.text))
        person.on("weberror", lambda error: faults.append(error.error))
        person.on("dialog", lambda dialog: faults.append(dialog.message))

    with serving(tmp_path) as port:
        page = visit(people[0], f"http://127.0.0.1:{port}/")
        page.get_by_label("Who is choosing?").fill("\n".join(NAMES))
        page.get_by_role("radio", name="2").check()
        press(page, "Make the group")
        links = page.locator("code").all_inner_texts()
        organiser = page
        pages = list(map(visit, people, links))
        for n, page in enumerate(pages):
            press(page, f"Join as {NAMES[n]}")
            answer(page, draw, skipping=range(6 * n, 6 * n + 6))
            expect(page.locator("main")).to_contain_text("unvalidated")

    with serving(tmp_path, port):
        pages[0] = visit(people[0], links[0])
        answer(pages[0], draw)
        expect(pages[0].locator("h1")).to_have_text("Waiting for the others")
        for page in pages[1:]:
            answer(page, draw)
        for page in pages[:2]:
            expect(page.locator("h1")).to_have_text("Your agent needs your opinion")
            expect(page.get_by_role("radiogroup")).to_have_count(6)
            answer(page, draw)
        for page in pages:
            expect(page.get_by_role("button")).to_have_text("Send my verdict")

        chosen = pages[0].locator(".chosen b").all_inner_texts()
        assert len(chosen) == 2
        for page, last in zip(pages, ["Approve", "Reject", "Approve"], strict=True):
            assert page.locator(".chosen b").all_inner_texts() == chosen
            expect(page.locator(".transcript")).to_contain_text("To you this was worth")
            judge(page, dict(zip(chosen, ["Approve", last], strict=True)))

        expect(pages[0].locator("main")).to_contain_text("have looked again")
        (instead,) = pages[0].locator(".chosen b").all_inner_texts()
        assert instead not in chosen
        for page in pages[:2]:
            judge(page, {instead: "Approve"})
        expect(organiser.get_by_text("Yet to give a verdict")).to_have_count(1)
        expect(organiser.locator("#result")).to_contain_text(instead)
        organiser.get_by_text(f"Go on without {NAMES[2]}").click()
        press(organiser, "out for good")
        expect(pages[0].locator("main")).to_contain_text("Approved by all 2 of you")
        assert pages[0].locator(".chosen b").all_inner_texts() == [chosen[0], instead]
        expect(pages[0].locator(".transcript").first).to_contain_text(NAMES[2])
        assert organiser.locator(".chosen b").all_inner_texts() == [chosen[0], instead]
        expect(pages[2].locator("h1")).to_have_text("The group went on without you")
    for person in people:
        person.close()
    assert faults == []


class Group:
    """Ann, Bo and Cy, who answer without a browser unless a test opens their page."""

    def __init__(self, path):
        self.path, self.app, self.draw = path, open_app(path), random.Random(0)
        self.organiser, self.members = invite(self.app)

    def join(self):
        for member in self.members:
            member.send()
        return self.members

    @property
    def stored(self):
        (decision,) = Store(self.path, DATA).all()
        return decision


@pytest.fixture
def group(tmp_path, monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda _: 0)
    return Group(tmp_path / "decisions.sqlite")


@pytest.fixture
def page(browser, group):
    """A phone's page, whose timers run only when a test calls `refresh`."""
    server = make_server("127.0.0.1", 0, group.app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url, size, faults = f"http://127.0.0.1:{server.port}", {"width": 390, "height": 800}, []
    with browser.new_page(base_url=url, viewport=size) as opened:
        opened.on("pageerror", lambda error: faults.append(error))
        opened.add_init_script("timers = []; setTimeout = (call) => timers.push(call)")
        yield opened
    server.shutdown()
    assert faults == []


def refresh(page):
    page.evaluate("Promise.all(timers.splice(0).map((call) => call()))")


def says(page, text):
    expect(page.locator("main")).to_contain_text(text, use_inner_text=True)


def test_the_organisers_page_keeps_current_without_closing_what_is_open(group, page):
    page.goto(group.organiser.url)
    page.get_by_text("Go on without Cy").click()
    group.members[0].send()
    refresh(page)
    expect(page.locator("li .context")).to_have_text(["Rating items", *["Has not joined"] * 2])
    expect(page.get_by_role("button", name="Leave Cy out")).to_be_visible()
    page.context.set_offline(True)
    refresh(page)
    says(page, "The server is not answering")
    page.context.set_offline(False)
    finish(group.join(), group.draw, rejecting=0)
    refresh(page)
    expect(page.locator("#offline")).to_be_hidden()
    titles = [group.stored.items[place].title for place in group.stored.chosen]
    assert page.locator(".chosen b").all_inner_texts() == titles != []


def test_a_member_who_has_joined_meanwhile_is_not_left_out(group, page):
    page.goto(group.organiser.url)
    page.get_by_text("Go on without Cy").click()
    group.members[2].send()
    press(page, "Leave Cy out")
    says(page, "Cy has moved on since you looked")
    assert len(group.stored.present) == 3


def test_an_open_form_is_told_who_was_left_out_and_is_kept_whole(group, page):
    ann, *_ = group.join()
    until_asked(group.members, group.draw, "asked")
    shown = group.stored.to_rate(group.stored.members[0])
    page.goto(ann.url)
    page.get_by_role("radio").evaluate_all(TICK, [3] * len(shown))
    leave_out(group.organiser, 3)
    assert group.stored.to_rate(group.stored.members[0]) != shown
    refresh(page)
    says(page, "The organiser chose to go on without Cy")
    press(page, "Send")
    assert {j: r.value for j, r in group.stored.members[0].asked.items()} == dict.fromkeys(shown, 4)
    expect(page.locator(".warning:visible")).to_have_count(1)


def test_a_member_in_another_browser_goes_on_by_a_new_link(group, page):
    ann, bo, _ = group.join()
    ann.send(ann.filled(group.draw))
    page.goto(old := f"/join/{group.stored.members[0].invitation}")
    says(page, "ask the organiser for a new link")
    page.goto(group.organiser.url)
    page.get_by_text("Replace the link for Ann").click()
    press(page, "Make a new link for Ann")
    page.get_by_role("button", name="Copy the link for Ann").click()
    says(page, "Copied")
    page.context.grant_permissions(["clipboard-read"])
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == page.locator("code").first.inner_text()
    assert "How do you handle" in ann.page(), "the old link works until the new one is used"
    page.goto(copied)
    press(page, "Join as Ann")
    says(page, "How do you handle")
    assert "Ann joined again" in bo.page()
    for link in (old, ann.url):
        assert page.goto(link).status == 410
        says(page, "This link was replaced")


def test_a_second_verdict_is_answered(group, page):
    ann, *_ = group.join()
    form = until_asked(group.members, group.draw, "judge")
    page.goto(ann.url)
    ann.send(form)
    judge(page, dict.fromkeys(page.locator(".chosen b").all_inner_texts(), "Reject"))
    says(page, "your first one stands")
    assert [v.approves for v in group.stored.members[0].verdicts.values()] == [True, True]


def test_ticks_outlast_a_reload_and_a_locked_database(group, page, monkeypatch):
    monkeypatch.setattr("orchestrator.decide.store._LOCK_WAIT_S", 0)
    page.goto(group.join()[0].url)
    page.get_by_role("radio").evaluate_all(TICK, [0, 1, 2, 3, 4] + [SKIP] * 7)
    page.reload()
    expect(page.locator(":checked")).to_have_count(12)
    with contextlib.closing(sqlite3.connect(group.path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        press(page, "Send")
        says(page, "database is locked")
    press(page, "Send it again")
    assert [rated.value for rated in group.stored.members[0].own.values()] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("lacking", ["its own colours", "light-dark()"])
def test_a_tick_is_visible_in_a_browser_without(group, page, lacking):
    ann, *_ = group.join()
    if lacking == "light-dark()":
        old = ann.page().replace("light-dark(", "unknown(")
        page.route("**/me/*", lambda route: route.fulfill(body=old, content_type="text/html"))
    else:
        page.emulate_media(forced_colors="active")
    page.goto(ann.url)
    page.get_by_role("radio").first.check()
    style = "span => [getComputedStyle(span).backgroundColor, getComputedStyle(span).color]"
    fill, ink = page.locator(":checked + span").evaluate(style)
    brightness = [sum(map(int, re.findall(r"\d+", colour)[:3])) / 3 for colour in (fill, ink)]
    assert not fill.endswith(", 0)") and brightness[0] < 128 < brightness[1]


def test_a_start_form_sent_twice_makes_one_group(group, page):
    page.goto("/")
    page.get_by_label("Who is choosing?").fill("Di\nEd")
    send = "form => fetch('/', {method: 'POST', body: new FormData(form)}).then(r => r.url)"
    first = page.locator("form").evaluate(send)
    press(page, "Make the group")
    assert page.url == first and len(list(Store(group.path, DATA).all())) == 2


def test_thirty_rounds_are_told_in_a_few_lines(group, page):
    group.join()
    with Store(group.path, DATA).changing(group.stored.key) as decision:
        for seat, member in enumerate(decision.members):
            member.style = "avoiding"
            decision.rate(member, {j: 5 if j % 3 == seat else 1 for j in range(9)})
        decision.advance()
    page.goto(group.members[0].url)
    says(page, "did not agree in 30 rounds")
    assert len(page.locator(".transcript").inner_text().split()) < 100
    page.get_by_text("Every round").click()
    expect(page.locator(".transcript ol > li:visible")).to_have_count(30)
