"""format-1.zip is by 0.1.0: a database, its export and what it showed. Never remake it."""

import json
import random
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from orchestrator.decide.export import export
from orchestrator.decide.store import Store
from tests.orchestrator.decide.visiting import DATA, Visitor, finish, open_app


@pytest.fixture
def path(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("format-1.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path / "decisions.sqlite"


def states(path):
    with closing(sqlite3.connect(path)) as database:
        return {id: json.loads(state) for id, state in database.execute("SELECT * FROM decisions")}


def without_new_fields(state):
    for member in state["members"]:
        assert not member.pop("rejoined", False)
    for attempt in state["attempts"]:
        attempt.pop("replaced", None)
    return state


def test_it_opens_whole_with_the_decisions_as_they_were_made(path):
    app, shown = open_app(path), json.loads(path.with_name("shown.json").read_text())
    decisions = list(Store(path, DATA).all())
    read = {d.id: without_new_fields(json.loads(msgspec.json.encode(d))) for d in decisions}
    assert read == states(path) and len(read) == 5
    for each in decisions:
        steps = [each.step(member) for member in each.members]
        assert {"steps": steps, "chosen": each.chosen, "rejected": each.rejected} == shown[each.id]
        links = [f"/group/{each.key}", *(f"/me/{m.key}" for m in each.present if m.key)]
        for page in (Visitor(app, link).page() for link in links):
            assert all(f"<b>{each.items[j].title}</b>" in page for j in each.chosen)


def test_its_groups_can_finish_and_keep_the_results_that_they_had(path):
    app, before = open_app(path), states(path)
    for decision in list(Store(path, DATA).all()):
        members = []
        for member in decision.present:
            link = f"/me/{member.key}" if member.key else f"/join/{member.invitation}"
            members.append(Visitor(app, link))
            members[-1].send()
        finish(members, random.Random(0), rejecting=0)
    assert all(len(each.chosen) == each.size for each in Store(path, DATA).all())
    for id, state in states(path).items():
        if before[id]["attempts"]:
            assert without_new_fields(state)["attempts"] == before[id]["attempts"]


def test_its_export_differs_only_in_the_users_ids(path):
    def lines(name):
        events = map(json.loads, path.with_name(name).read_text().splitlines())
        return sorted(
            str(e | {"user": "user" in e, "members": len(e.get("members", ""))}) for e in events
        )

    export(Store(path, DATA).all(), path.with_name("now.jsonl"))
    assert lines("now.jsonl") == lines("groups.jsonl")
