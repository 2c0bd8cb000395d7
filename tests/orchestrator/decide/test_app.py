import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from html import unescape

import pytest

from data_container.errors import InputError
from orchestrator.decide import questionnaire
from orchestrator.decide.store import Store
from recommender_env.negotiation.rules import STYLES, Rules
from tests.orchestrator.decide.visiting import (
    DATA,
    Visitor,
    finish,
    invite,
    joined,
    leave_out,
    open_app,
    until_asked,
)
from tests.recommender_env.negotiation import reference


@pytest.fixture
def path(tmp_path):
    return tmp_path / "decisions.sqlite"


@pytest.fixture
def app(path):
    return open_app(path)


@pytest.fixture
def draw():
    return random.Random(0)


def stored(path):
    (decision,) = Store(path, DATA).all()
    return decision


@pytest.mark.parametrize(
    ("names", "size"), [("a\nb", 1), ("a\nb\nc", 3), ("\n".join("abcdefgh"), 5)]
)
def test_the_result_is_that_of_one_uninterrupted_negotiation(app, path, draw, names, size):
    finish(joined(app, names=names, size=size), draw, rejecting=0)
    decision = stored(path)
    members, outcome = decision.members, decision.attempts[0].outcome
    items = range(len(decision.items))
    ratings = [[m.ratings[j].value if j in m.ratings else None for j in items] for m in members]
    own_lists, styles = [set(m.own) for m in members], [STYLES[m.style] for m in members]
    chosen, agreed, rounds = reference.negotiate(
        ratings, own_lists, styles, size, Rules(), decision.seed, dealt=True
    )
    for swap in decision.attempts[0].replaced:
        chosen ^= set(swap)
    assert (set(outcome.items), outcome.agreed, len(outcome.rounds)) == (
        chosen,
        agreed,
        len(rounds),
    )
    assert decision.chosen == list(outcome.items)
    assert [decision.step(member) for member in members] == ["done"] * len(members)


def test_a_rejected_item_is_replaced_and_the_approved_one_stays(app, path, draw):
    ann, *_ = members = joined(app)
    form = until_asked(members, draw, "judge")
    kept, rejected = stored(path).attempts[0].outcome.items
    ann.send(form | {f"approves-{rejected}": "no"})
    assert "did not suit" not in members[1].page() + ann.page(), "it would sway or expose someone"
    finish(members, draw, rejecting=0)
    decision = stored(path)
    (added,) = decision.attempts[1].outcome.items
    assert (decision.chosen, decision.rejected) == ([kept, added], [rejected])
    for each in decision.attempts[1].outcome.rounds:
        offered = {*each.proposal, *(j for reply in each.replies for j in reply.counter_offer)}
        assert not offered & {kept, rejected}
    assert f"Rejected: <cite>{decision.items[rejected].title}</cite>" in ann.page()


def test_a_group_that_rejects_everything_is_told_when_nothing_is_left(app, path, draw):
    finish(members := joined(app, names="a\nb", size=5), draw, rejecting=1)
    decision = stored(path)
    assert len(set(decision.rejected)) == 5 * len(decision.attempts) > 5
    assert "Too few items are left" in members[0].page()


@pytest.mark.parametrize("step", ["join", "rate", "style", "asked", "judge"])
def test_the_organiser_goes_on_without_a_silent_member(app, path, draw, step):
    organiser, (ann, *others) = invite(app)
    for member in others if step == "join" else [ann, *others]:
        member.send()
    form = {} if step == "join" else until_asked([ann, *others], draw, step)
    finish(others, draw, rejecting=0)
    assert "Go on without Ann" in organiser.page() and "without Bo" not in organiser.page()
    for number in (0, 4):
        organiser.send({"member": number})
    assert (
        "cannot go on without Bo"
        in organiser.send(
            {"member": 2, "seen": stored(path).progress(stored(path).members[1])}
        ).text
    )
    leave_out(organiser, 1)
    leave_out(organiser, 2)
    assert [member.left_out for member in stored(path).members] == [True, False, False]
    before = stored(path)
    ann.send(form)
    assert stored(path) == before and "went on without you" in ann.page()
    finish(others, draw, rejecting=0)
    assert "Approved by all 2 of you" in others[0].page()
    assert ("Ann's agent" in unescape(others[0].page())) == (step == "judge")


def test_an_invitation_admits_one_browser_and_each_link_has_one_role(app, draw):
    organiser, (ann, *_) = invite(app)
    invitation = ann.url
    assert app.test_client().head(invitation).status_code == 200
    assert "Join as Ann" in Visitor(app, invitation).page()
    ann.send()
    ann.send(ann.filled(draw))
    assert ann.client.get(invitation).location == ann.url
    assert organiser.client.get(invitation).status_code == 403
    assert Visitor(app, invitation).send().status_code == 403
    tokens = dict(url.split("/")[1:] for url in (organiser.url, invitation, ann.url))
    assert tokens["me"] not in organiser.page()
    assert all(len(token) == 32 for token in tokens.values())
    for role, own in tokens.items():
        for token in {*tokens.values(), "unknown"} - {own}:
            assert ann.client.get(f"/{role}/{token}").status_code == 404
            assert Visitor(app, f"/{role}/{token}").send().status_code in (404, 405)


def test_joining_twice_leads_to_the_same_page_even_if_the_first_reply_is_lost(app):
    _, (ann, *_) = invite(app)
    ann.page()
    cookie = ann.client.get_cookie("browser", path=ann.url)
    first_click = Visitor(app, ann.url)
    first_click.client.set_cookie("browser", cookie.value)
    assert first_click.send().location == ann.send().location
    assert "What do you like, Ann?" in ann.page()


def test_a_members_page_shows_nothing_of_the_others_numbers_styles_or_links(app, path, draw):
    ann, *_ = members = joined(app)
    finish(members, draw)
    before = ann.page()
    with Store(path, DATA).changing(stored(path).key) as decision:
        for place, other in list(enumerate(decision.members))[1:]:
            assert other.key not in before and other.invitation not in before
            for ratings in (other.own, other.asked):
                ratings.update({j: r._replace(value=r.value % 5 + 1) for j, r in ratings.items()})
            other.style = "avoiding" if other.style == "competing" else "competing"
            for verdict in other.verdicts.values():
                verdict.satisfaction = verdict.satisfaction % 5 + 1
            for each in (each for one in decision.attempts for each in one.outcome.rounds):
                each.replies[place].utility = each.replies[place].threshold = 0.123
    assert ann.page() == before


@pytest.mark.parametrize("origin", ["http://other.test", "http://localhost:81", "null", None])
def test_a_form_from_another_site_changes_nothing(app, path, draw, origin):
    organiser, (ann, bo, _) = invite(app)
    ann.send()
    before = stored(path)
    forms = [(Visitor(app), {"names": "a\nb", "size": 1}), (bo, {}), (ann, ann.filled(draw))]
    forms.append((organiser, {"member": 3}))
    assert [each.send(form, origin).status_code for each, form in forms] == [403] * 4
    assert stored(path) == before


def test_other_host_names_and_huge_forms_are_refused(app):
    assert app.test_client().get("/", headers={"Host": "other.test"}).status_code == 400
    assert Visitor(app).send({"names": "x" * 20_000}).status_code == 413


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"names": "Ann\n \n"}, "from 2 to 8 people"),
        ({"names": "\n".join("abcdefghi")}, "from 2 to 8 people"),
        ({"names": "Ann\r\n ann "}, "the same name"),
        ({"title": "x" * 61}, "to 60 characters"),
        ({"size": "6"}, "from 1 to 5"),
    ],
)
def test_a_bad_group_is_explained_and_its_form_kept(app, form, message):
    form = {"names": "Ann\nBo", "size": 1} | form
    response = Visitor(app).send(form)
    assert response.status_code == 422
    assert message in response.text
    assert ">" + "\n".join(form["names"].splitlines()) + "</textarea>" in response.text


def test_at_every_step_bad_answers_and_repeats_change_nothing(app, path, draw):
    members, steps = joined(app), set()
    while forms := [(each, form) for each in members if (form := each.filled(draw))]:
        member, form = forms[0]
        steps.add(form["turn"])
        before = stored(path)
        for bad in ("", "6", "2.5"):
            response = member.send(dict.fromkeys(form, bad) | {"turn": form["turn"]})
            assert response.status_code == 422
        assert stored(path) == before
        member.send(form)
        after = stored(path)
        other = {name: "no" if name.startswith("approves") else 3 for name in form}
        assert "already answered" in member.send(other | {"turn": form["turn"]}).text
        assert before != after == stored(path)
    assert steps == {"rate", "style", "asked", "judge"}


def test_a_verdict_on_an_earlier_result_is_not_taken_for_the_next(app, path, draw):
    ann, *_ = members = joined(app, size=1)
    form = until_asked(members, draw, "judge")
    ann.send(form | {name: "no" for name in form if name.startswith("approves")})
    until_asked(members, draw, "judge")
    before = stored(path)
    assert "already answered" in ann.send(form).text
    assert stored(path) == before


def test_a_start_form_makes_one_group_unless_it_is_edited(app, path):
    form = {"names": "Ann\nBo", "size": 1, "nonce": "x"}
    edits = [{}, {}, {"size": 2}, {"nonce": "y"}, {"nonce": ""}, {"nonce": ""}]
    links = [Visitor(app).send(form | edit).location for edit in edits]
    assert links[0] == links[1]
    assert len(set(links)) == len(list(Store(path, DATA).all())) == 5


def test_a_new_link_shows_nothing_private_since_the_organiser_could_use_it(app, path, draw):
    organiser, members = invite(app)
    for member in members:
        member.send()
    finish(members, draw, rejecting=0)
    private = ["You gave it", "To you this was worth", stored(path).members[0].style]
    assert all(text in members[0].page() for text in private)
    organiser.send({"invite": 1})
    again = Visitor(app, f"/join/{stored(path).members[0].invitation}")
    again.send()
    assert "Approved by all 3" in again.page()
    assert not any(text in again.page() for text in private)


def test_a_locked_database_is_explained_on_opening(app, path, monkeypatch):
    monkeypatch.setattr("orchestrator.decide.store._LOCK_WAIT_S", 0)
    store = Store(path, DATA)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        for use in (lambda: list(store.all()), lambda: Store(path, DATA)):
            with pytest.raises(InputError, match=r"locked\. Close the program"):
                use()


def test_answers_sent_at_once_are_all_kept(app, path, draw):
    members = joined(app, names="\n".join("abcdefgh"))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(Visitor.send, members, [each.filled(draw) for each in members]))
    assert [len(member.own) for member in stored(path).members] == [12] * 8


@pytest.mark.parametrize("style", STYLES)
def test_the_questionnaire_can_give_every_style(style):
    answers = [4 if own == style else 3 for own, _ in questionnaire.STATEMENTS]
    assert answers.count(4) == 2
    assert questionnaire.style_of(answers) == style


def test_a_file_that_is_not_this_datas_decisions_is_refused_and_left_alone(app, path, tmp_path):
    assert path.stat().st_mode & 0o077 == 0
    (tmp_path / "text").write_text("user,item,rating\n" * 20)
    with closing(sqlite3.connect(tmp_path / "foreign")) as database:
        database.execute("CREATE TABLE about (x)")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for name, message in {
        path.name: "about films.jsonl, not books",
        "text": "not a database",
        "foreign": "another program's",
        "absent/file": "No such file",
        ".": "unable to open",
    }.items():
        with pytest.raises(InputError, match=message):
            Store(tmp_path / name, "books")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
