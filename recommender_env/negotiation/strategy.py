"""`+negotiation`: the model's scores stand in for the members' ratings.

The shortlist holds each member's best items, and the `size` best by mean score. A member with no
opinion of an item takes the others' mean. Scores are stretched so that the shortlist's lowest is 1
and its highest 5, since the concessions are sized for that scale and a model's best scores lie much
closer together.

Chance is drawn from the model's seed and the members' ids. A `conflict_style` that is neither a
style's name nor three concessions fails that user's group requests.
"""

from collections.abc import Mapping

import numpy as np

from recommender_env.aggregation.arrays import Floats, best_first
from recommender_env.aggregation.strategy import Opinions, Strategy
from recommender_env.models.parts.parameters import number, one_of, whole_number
from recommender_env.negotiation.engine import PHASES, negotiate
from recommender_env.negotiation.rules import (
    STYLE_PROPERTY,
    STYLES,
    Concessions,
    Heuristic,
    Rule,
    Rules,
)
from recommender_env.protocol import Event, User


class Negotiation(Strategy):
    """The negotiated set heads the list, and the other items follow by mean score.

    Args:
        size: How many items are negotiated. It does not follow k, so a longer list starts alike.
        style: The name of a conflict style, or three concessions, for members who have none.
        styles: Styles by user. They override the users' `conflict_style` properties.
        shortlist: How many of each member's best items are open to negotiation.
        own_list: How many of a member's best items their agent starts with. None gives the
            mediator complete knowledge.
    """

    def __init__(
        self,
        size: int = 10,
        style: object = "compromising",
        styles: Mapping[str, object] | None = None,
        shortlist: int = 20,
        own_list: int | None = None,
        heuristic: Heuristic = Rules.heuristic,
        rule: Rule = Rules.rule,
        rounds: int = Rules.rounds,
        concede_chance: float = Rules.concede_chance,
        reservation: float = Rules.reservation,
    ) -> None:
        if not isinstance(styles, Mapping | None):
            raise ValueError(f'styles must be such as {{"12": "competing"}}, not {styles!r}')
        self._size = whole_number("size", size, least=1, most=100)
        self._shortlist = max(size, whole_number("shortlist", shortlist, least=1))
        self._own_list = None if own_list is None else whole_number("own_list", own_list, size)
        self._rules = Rules(heuristic, rule, rounds, concede_chance, reservation)
        self._default = _concessions("style", style)
        self._given = {
            user: _concessions(f"the style of {user}", own) for user, own in (styles or {}).items()
        }
        self._declared: dict[str, object] = {}

    def observe(self, event: Event) -> None:
        if isinstance(event, User) and STYLE_PROPERTY in event.properties:
            self._declared[event.user] = event.properties[STYLE_PROPERTY]

    def choose(self, opinions: Opinions, k: int) -> list[int]:
        by_mean = best_first(opinions.mean_scores, max(k, self._size + 1))
        if len(by_mean) <= self._size:
            return by_mean[:k]
        # By id, so that the order in which a request names the members changes no draw.
        members = sorted(opinions.request.members)
        scores = opinions.scores[np.argsort(opinions.request.members)]
        scores = np.where(np.isnan(scores), opinions.mean_scores, scores)
        shortlist = opinions.contenders(scores, self._shortlist, self._size)
        table = _as_stars(scores[:, shortlist])
        outcome = negotiate(
            _only_best(table, self._own_list) if self._own_list else table,
            [self._style_of(member) for member in members],
            self._size,
            self._rules,
            seed=f"{self.seed} {members}",
            ask=(lambda items: table[:, items]) if self._own_list else None,
        )
        return list(dict.fromkeys([*(shortlist[each] for each in outcome.items), *by_mean]))[:k]

    def _style_of(self, user: str) -> Concessions:
        if user in self._given or self._declared.get(user) is None:
            return self._given.get(user, self._default)
        return _concessions(f"the {STYLE_PROPERTY} of user {user}", self._declared[user])


def _concessions(name: str, style: object) -> Concessions:
    if isinstance(style, list | tuple) and len(style) == PHASES:
        early, middle, late = (number(f"each step of {name}", step, most=1) for step in style)
        return early, middle, late
    return STYLES[one_of(name, style, STYLES)]


def _as_stars(scores: Floats) -> Floats:
    """Stretches scores over 1 to 5, for which the concessions are sized.

    A model's best scores lie so close together that any first proposal would be accepted.
    """
    stars: Floats = 1 + 4 * (scores - scores.min()) / (np.ptp(scores) or 1.0)
    return stars


def _only_best(table: Floats, count: int) -> Floats:
    own = np.full_like(table, np.nan)
    for kept, row in zip(own, table, strict=True):
        best = best_first(row, count)
        kept[best] = row[best]
    return own
