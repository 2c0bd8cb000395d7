"""Before a run, asks a recommender about the warm-up, to see whether it has forgotten the last.

- The first short run names 40 users and up to 160 items of the warm-up, but no rating. If the
  recommender predicts one rating for all and lists the items in the order given, the probe ends.
- Otherwise it has priors, is random, or remembers. Three more short runs tell which: one asks, one
  publishes ratings chosen by coin tosses, and one asks again.
- If it forgets those, yet its first predictions followed the warm-up, a last short run asks the
  test period's 40 busiest users about the warm-up's 160 most-rated items. It must not recite their
  held-out ratings exactly while it is vague about the pairs that nobody rated.

A failure in the probe costs the recommender nothing, and gives no verdict.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Literal

import numpy as np

from data_container.errors import ReplaybenchError
from data_container.log.log import Log
from data_container.support.arrays import Floats
from orchestrator.adapters.service.description import read_description
from orchestrator.config.settings import Timeouts
from orchestrator.conformance.forgetting import Survey, remembers
from orchestrator.conformance.held_out import HeldOutGrid
from orchestrator.conformance.session import CheckSession
from orchestrator.feeds.broker import Broker
from orchestrator.launch.recommender import Recommender
from orchestrator.launch.running import launch
from orchestrator.replay.replies import BadReply

_USERS, _ITEMS, _ROWS_SAMPLED = 40, 160, 100_000
_FIRST_USERS = 12
"""How many are asked in the first short run, which for most recommenders is the only one."""
_NOTED_FROM = 3.0
"""Standard errors by which answers must follow the warm-up to be worth a note."""

ProbeFinding = Literal["clean", "pretrained", "remembers"]


class _NoVerdict(Exception):
    """The recommender came up, but could not be probed. That is not held against it."""


@dataclass(frozen=True)
class Probe:
    """Finds out whether a recommender remembers earlier runs.

    Each of its short runs has a launch of its own, so it cannot disturb the run that follows.
    """

    recommender: Recommender
    log: Log
    cut: int
    output: Path
    broker: Broker | None
    timeouts: Timeouts

    def verdict(self) -> ProbeFinding:
        if not _may_keep_state(self.recommender):
            return "clean"
        survey, truth = self._sample_warm_up()
        if not survey.users:
            return "clean"
        first, truth = replace(survey, users=survey.users[:_FIRST_USERS]), truth[:_FIRST_USERS]
        rated = ~np.isnan(truth)
        try:
            with self._new_run() as checker:
                survey.prepare(checker)
                lists, predicted = first.lists(checker), first.ratings(checker)
            if _is_blank(survey, lists, predicted):
                return "clean"
            listed = [item for rank in zip_longest(*lists) for item in rank if item is not None]
            # A model that lets ratings fade would take no notice of ones older than its last.
            items, time = [*dict.fromkeys([*listed, *survey.items])], int(self.log.time[-1]) + 1
            kind = (self.log.relevant_kinds or ["view"])[0]
            if remembers(self._new_run, Survey(survey.users, items, time), kind):
                return "remembers"
        except _NoVerdict:
            return "clean"
        if not _is_correlated(predicted[rated], truth[rated]):
            return "clean"
        return "remembers" if self._knows_the_test_period() else "pretrained"

    def _knows_the_test_period(self) -> bool:
        """Finds one that kept a whole run but not the short ones, as with a rare checkpoint."""
        grid = HeldOutGrid.of(self.log, self.cut)
        try:
            with self._new_run() as checker:
                grid.survey.prepare(checker)
                return grid.is_recited(grid.survey.ratings(checker))
        except _NoVerdict:
            return False

    def _sample_warm_up(self) -> tuple[Survey, Floats]:
        """Some users and items, and each user's rating of each item or NaN."""
        log, count = self.log, int(np.searchsorted(self.log.time, self.cut))
        draw = np.random.default_rng(0)
        rows = draw.choice(count, min(count, _ROWS_SAMPLED), replace=False)
        rows = rows[log.is_feedback[rows] & (log.user[rows] < log.user_count)]
        users = [*dict.fromkeys(log.user[rows].tolist())][:_USERS]
        own = rows[np.isin(log.user[rows], users)]
        items = draw.permutation([*dict.fromkeys(log.item[own].tolist())][:_ITEMS]).tolist()
        truth = np.full((len(users), len(items)), np.nan)
        for row in np.sort(own[np.isin(log.item[own], items)]):
            value = log.value[row] if log.scale else 1.0
            truth[users.index(log.user[row]), items.index(log.item[row])] = value
        user_ids = [log.users[user].as_py() for user in users]
        survey = Survey(user_ids, [log.items[item].as_py() for item in items], self.cut)
        return survey, truth

    @contextlib.contextmanager
    def _new_run(self) -> Iterator[CheckSession]:
        """Launches the recommender, and starts a short run.

        A failure to come up is raised as it is, since the run would only repeat it.
        """
        recommender, scale = self.recommender, self.log.scale
        with launch(recommender, self.output, self.broker) as running:
            checker = CheckSession(recommender, running, self.timeouts, scale)
            checker.greet()
            if not checker.feed or (checker.feed == "kafka" and not checker.broker):
                raise _NoVerdict
            try:
                with contextlib.closing(checker):
                    checker.start(checker.feed)
                    yield checker
            except (ReplaybenchError, BadReply):
                raise _NoVerdict from None


def _is_blank(survey: Survey, lists: list[list[str]], predicted: Floats) -> bool:
    """Whether the answers prefer nothing: one rating for all, and items as they were published."""
    return not np.ptp(predicted) and all(items == [*survey.items][: len(items)] for items in lists)


def _is_correlated(answers: Floats, truth: Floats) -> bool:
    if not (len(truth) and np.ptp(answers) and np.ptp(truth)):
        return False
    return bool(np.corrcoef(answers, truth)[0, 1] * len(truth) ** 0.5 > _NOTED_FROM)


def _may_keep_state(recommender: Recommender) -> bool:
    """Whether it needs the probe.

    Built-ins keep none, each container is new, and Idomaar's engines have no `start`.
    """
    if recommender.kind == "service":
        # Without a reset, the probe's own ratings would stay in it.
        return "reset" in read_description(recommender.target).calls
    return not (recommender.is_built_in or recommender.kind == "image" or recommender.has_adapter)
