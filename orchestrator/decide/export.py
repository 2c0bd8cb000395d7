"""Decisions as the protocol's event lines, without names or links.

Neither the ids nor the order of the lines follow the list of names. A member who gave no verdict is
left out, and the members who remain after one is left out are another group. A group's rating and
its members' verdicts have the time of the last verdict on that result.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from data_container.errors import InputError
from orchestrator.decide.decision import Attempt, Decision, Member
from recommender_env.negotiation.rules import STYLE_PROPERTY


def export(decisions: Iterable[Decision], path: Path) -> tuple[int, int]:
    """Writes those with a judged result to a new, private file.

    Returns how many were written, and how many there are.
    """
    by_decision = [list(_events(each)) if each.judged else [] for each in decisions]
    if not any(by_decision):
        raise InputError("No group has finished yet: every member must give a verdict first.")
    events = sorted(chain.from_iterable(by_decision), key=itemgetter("time"))
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(msgspec.json.Encoder().encode_lines(events))
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Give --export another name."
        ) from error
    return sum(map(bool, by_decision)), len(by_decision)


def _events(decision: Decision) -> Iterator[dict[str, Any]]:
    everyone = {_user_id(decision, member): member for member in decision.members}
    members = _judges(dict(sorted(everyone.items(), key=itemgetter(0))), decision.judged[0])
    items, start = decision.items, decision.created
    for place in sorted({place for member in members.values() for place in member.ratings}):
        yield _line("item", start, item=items[place].id, properties=items[place].properties)
    for user, member in members.items():
        yield _line("user", start, user=user, properties={STYLE_PROPERTY: member.style})
        for place, rated in member.ratings.items():
            yield _line("rating", rated.time, user=user, item=items[place].id, value=rated.value)
    declared = set()
    for attempt in decision.judged:
        judges = _judges(members, attempt)
        # Members only ever leave, so their number tells a decision's groups apart.
        if (group := f"{decision.id}-of-{len(judges)}") not in declared:
            declared.add(group)
            yield _line("group", start, group=group, members=list(judges))
        yield from _verdicts(decision, attempt, group, judges)


def _user_id(decision: Decision, member: Member) -> str:
    """An id that cannot be told from a name or its place: a hash of the member's secret link."""
    return f"{decision.id}-{hashlib.sha256(str(member.key).encode()).hexdigest()[:12]}"


def _judges(members: dict[str, Member], attempt: Attempt) -> dict[str, Member]:
    return {
        user: each for user, each in members.items() if attempt.outcome.items[0] in each.verdicts
    }


def _verdicts(
    decision: Decision, attempt: Attempt, group: str, judges: dict[str, Member]
) -> Iterator[dict[str, Any]]:
    """Yields a result's verdicts in the group's step, since earlier ones would leak its rating."""
    outcome = attempt.outcome
    end = max(each.verdicts[place].time for each in judges.values() for place in outcome.items)
    for place in outcome.items:
        item = decision.items[place].id
        verdicts = {user: member.verdicts[place] for user, member in judges.items()}
        satisfaction = fmean(verdict.satisfaction for verdict in verdicts.values())
        yield _line("rating", end, group=group, item=item, value=satisfaction)
        for user, verdict in verdicts.items():
            kind = "approve" if verdict.approves else "reject"
            properties = {"satisfaction": verdict.satisfaction, "agreed": outcome.agreed}
            yield _line("interaction", end, user=user, item=item, kind=kind, properties=properties)


def _line(event_type: str, time: int, **fields: object) -> dict[str, Any]:
    return {"type": event_type, "time": time, **fields}
