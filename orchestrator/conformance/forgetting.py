"""Finds out whether what a recommender is taught in one run is still there in the next.

Knowing answers after `start` proves nothing, since a model may have priors or pretrained weights.
So one that seems to know some is put to a randomised experiment: coin tosses choose ratings, which
are published in a short run. Only a recommender that keeps them can answer by the coins afterwards.
"""

import contextlib
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from data_container.support.arrays import Floats, Mask
from evaluator.scoring.answers import Outcome
from orchestrator.conformance.sample_events import as_chunks
from orchestrator.conformance.session import CheckSession
from orchestrator.replay.replies import BadReply, RunFailed
from recommender_env.protocol import Event, Interaction, Item, Rating, User

Answer = TypeVar("Answer")
NewRun: TypeAlias = Callable[[], contextlib.AbstractContextManager[CheckSession]]
"""Gives a recommender in a run that has just been started."""

_ITEMS, _INVENTED_ITEMS, _LIST_LENGTH = 160, 60, 250
_USUAL_LIMITS = (100, 50, 20, 10, 5)
"""Lengths to try when a long list is refused, as many services' own APIs do."""
_SHORT_LIST = 50
"""Shorter lists hold too few coins for a proof."""
_PROOF_FROM = 6.0
"""By Hoeffding's bound, coins pass this once in 30 million tests, whatever the answers are."""


@dataclass(frozen=True)
class Survey:
    """Asks some users about some items, and takes a failure for no answer."""

    users: Sequence[str]
    items: Sequence[str]
    time: int

    def prepare(self, checker: CheckSession, ratings: Sequence[Event] = ()) -> None:
        """Publishes the users and items, and calls `train`, which may draw on what was kept."""
        users = [User(self.time, user) for user in self.users]
        items = [Item(self.time, item) for item in self.items]
        checker.publish(as_chunks([*users, *items, *ratings]))
        with contextlib.suppress(BadReply):
            checker.train()

    def lists(self, checker: CheckSession) -> list[list[str]]:
        def ask(user: str, **fields: Any) -> list[str]:
            for length in (_LIST_LENGTH, *_USUAL_LIMITS):
                try:
                    return checker.recommend([user], length, **fields)[:length]
                except BadReply as failure:
                    if failure.outcome not in (Outcome.ERROR, Outcome.MALFORMED):
                        raise
            return []

        return self._ask_each(checker, ask, []) if "recommend" in checker.info.tasks else []

    def ranks(self, lists: list[list[str]]) -> Floats:
        """Gives each user and item more points the higher it is listed, and 0 if it is not."""
        ranks = np.zeros((len(self.users), len(self.items)))
        for row, listed in enumerate(lists):
            points = {item: _LIST_LENGTH - place for place, item in enumerate(listed)}
            ranks[row] = [points.get(item, 0) for item in self.items]
        return ranks

    def ratings(self, checker: CheckSession) -> Floats:
        """For each user and item, the prediction, or the middle of the scale if there is none."""
        if not checker.scale or "predict" not in checker.info.tasks:
            return np.zeros((len(self.users), len(self.items)))

        def ask(user: str, **fields: Any) -> list[float | None]:
            return checker.predict([user], self.items, **fields)

        nothing: list[float | None] = [None] * len(self.items)
        ratings = np.array(self._ask_each(checker, ask, nothing), np.float64)
        return np.nan_to_num(ratings, nan=sum(checker.scale) / 2).clip(*checker.scale)

    def _ask_each(
        self, checker: CheckSession, ask: Callable[..., Answer], nothing: Answer
    ) -> list[Answer]:
        answers = [nothing] * len(self.users)
        for place, user in enumerate(self.users):
            try:
                answers[place] = ask(user, time=self.time, id=f"probe-{secrets.token_hex(6)}")
            except RunFailed:
                break
            except BadReply as failure:
                if failure.outcome in (Outcome.LATE, Outcome.LOST):
                    checker.session.await_return()
                    break
        return answers


def remembers(new_run: NewRun, survey: Survey, kind: str = "view") -> bool:
    """Whether ratings of one run move the answers of the next. `kind` is for unrated data."""
    coins = np.random.default_rng()
    # Earlier experiments may have used up the real items. Some services take only numbers.
    invented = map(str, 10**5 + coins.choice(10**5, _INVENTED_ITEMS, replace=False))
    survey = replace(survey, items=[*dict.fromkeys([*survey.items[:_ITEMS], *invented])])
    with new_run() as checker:
        survey.prepare(checker)
        before, ratings = survey.lists(checker), survey.ratings(checker)
        scale = checker.scale
    low, high = scale or (0.0, 1.0)
    values = np.where(ratings > (low + high) / 2, low, high)

    # A coin for each item moves a model of items, and a coin for each pair moves a model of users.
    # The last quarter of the users rate nothing, so their answers show what others' ratings do.
    half, raters = len(survey.users) // 2, len(survey.users) * 3 // 4
    by_item, by_pair = coins.random(len(survey.items)) < 0.5, coins.random(values.shape) < 0.5
    rated = np.vstack([np.tile(by_item, (half, 1)), by_pair[half:raters] & by_item])
    events: list[Event] = []
    for row, column in zip(*rated.nonzero(), strict=True):
        user, item, value = survey.users[row], survey.items[column], float(values[row, column])
        events.append(
            Rating(survey.time, item, value, user)
            if scale
            else Interaction(survey.time, user, item, kind)
        )
    with new_run() as checker:
        survey.prepare(checker, events)
        are_short = max(map(len, before), default=_SHORT_LIST) < _SHORT_LIST
        taught = survey.lists(checker) if are_short and checker.is_service else None

    with new_run() as checker:
        survey.prepare(checker)
        after = survey.lists(checker)
        nearer = abs(ratings - values) - abs(survey.ratings(checker) - values)
    # The ratings changed its lists, and the reset changed nothing.
    if after == taught != before and any(after):
        return True
    risen = survey.ranks(after) - survey.ranks(before)
    return any(
        _moves_with(change[:half].sum(0), by_item)
        or _moves_with(change[raters:].sum(0), by_item)
        or _moves_with(change[half:raters, by_item], by_pair[half:raters, by_item])
        for change in (risen, nearer)
    )


def _moves_with(change: Floats, heads: Mask) -> bool:
    """Whether the changes follow the coins, which were tossed without regard to them."""
    if not change.size:
        return False
    change, signs = change.ravel(), np.where(heads.ravel(), 1, -1)
    above = np.sign(change - np.median(change))
    # Unchanged answers say nothing where few change, and are half the evidence where many do.
    return any(
        abs(weights @ signs) > _PROOF_FROM * np.linalg.norm(weights)
        for weights in (above, above - above.mean())
    )
