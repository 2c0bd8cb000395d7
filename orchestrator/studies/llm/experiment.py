"""Puts every scenario to every model, and gathers the scores."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from multiprocessing.pool import ThreadPool
from operator import attrgetter
from typing import Any

from msgspec import Struct

from data_container.errors import ReplaybenchError
from orchestrator.runner.context import OnProgress
from orchestrator.studies.llm.scenarios import BASELINE, MOST_ITEMS, VARIANTS, scenario, varied
from orchestrator.studies.llm.scoring import ScenarioResult, ScoreSummary, score, summarize
from recommender_env.llm.answers import BadAnswer, named_items
from recommender_env.llm.cache import CachedClient
from recommender_env.llm.client import NoReply, TokenUsage
from recommender_env.llm.prompts import MAX_TOKENS

NO_REPLY = "no-reply"
_MOST_UNANSWERED_IN_A_ROW = 10


class Settings(Struct):
    models: list[str]
    groups: int = 1000
    variants: tuple[str, ...] = tuple(VARIANTS)
    seed: int = 0
    max_tokens: int = MAX_TOKENS
    schema: bool = True
    fields: dict[str, Any] = {}


class Breakdown(Struct):
    overall: ScoreSummary
    by_rule: dict[str, ScoreSummary]
    by_complexity: dict[str, ScoreSummary]


class LlmScores(Struct):
    baseline: Breakdown
    variants: dict[str, Breakdown]
    """On the groups with the most items. The baseline is here too, on those groups alone."""


class LlmResults(Struct):
    endpoint: str
    settings: Settings
    models: dict[str, LlmScores]
    trials: list[ScenarioResult]


def run_experiment(
    client: CachedClient,
    settings: Settings,
    concurrency: int = 1,
    progress: OnProgress = lambda phase, done, total: None,
) -> LlmResults:
    numbers = range(settings.groups)
    largest = [n for n in numbers if len(scenario(settings.seed, n).ratings.items) == MOST_ITEMS]
    questions = [(n, BASELINE) for n in numbers]
    questions += [(n, variant) for variant in settings.variants for n in largest]
    outcomes, everything = {}, []
    # Unlike an executor's, these threads do not hold up Ctrl-C until their replies have come.
    with ThreadPool(concurrency) as pool:
        for model in settings.models:
            trials: list[ScenarioResult] = []
            progress(model, 0, len(questions))
            for trial in pool.imap(partial(_ask, client, settings, model), questions):
                trials.append(trial)
                progress(model, len(trials), len(questions))
                _stop_if_silent(trials, min(len(questions), _MOST_UNANSWERED_IN_A_ROW))
            outcomes[model] = _outcome(trials)
            everything += trials
    return LlmResults(client.endpoint, settings, outcomes, everything)


def _ask(
    client: CachedClient, settings: Settings, model: str, question: tuple[int, str]
) -> ScenarioResult:
    number, variant = question
    task, usage = varied(settings.seed, number, variant), TokenUsage()
    assert task.rule
    members, items = task.ratings.table.shape
    trial = ScenarioResult(
        model=model,
        variant=variant,
        scenario=number,
        rule=task.rule.name,
        members=members,
        items=items,
    )
    try:
        chat = task.chat(model, settings.max_tokens, settings.schema)
        reply, trial.cached = client.complete(replace(chat, fields=settings.fields))
        usage = reply.usage
        trial.answer = named_items(reply, task.ratings.items)
    except NoReply as error:
        trial.failure, trial.problem = NO_REPLY, str(error)
    except BadAnswer as error:
        trial.failure = error.fault
    trial.scores = score(task, trial.answer, usage)
    return trial


def _stop_if_silent(trials: list[ScenarioResult], limit: int) -> None:
    if sum(trial.failure == NO_REPLY for trial in trials[-limit:]) == limit:
        last = trials[-1]
        raise ReplaybenchError(
            f"{last.model} left {limit} requests in a row unanswered ({last.variant}). The replies "
            "so far are kept: mend the cause, or see --timeout, --no-schema and --variants, and "
            f"run the study again. {last.problem}"
        )


def _outcome(trials: Sequence[ScenarioResult]) -> LlmScores:
    largest = _grouped((trial for trial in trials if trial.items == MOST_ITEMS), "variant")
    variants = {name: _breakdown(own) for name, own in largest.items()}
    return LlmScores(_breakdown(_grouped(trials, "variant")[BASELINE]), variants)


def _breakdown(trials: Sequence[ScenarioResult]) -> Breakdown:
    def by(field: str) -> dict[str, ScoreSummary]:
        groups = _grouped(sorted(trials, key=attrgetter(field)), field)
        return {name: summarize(own) for name, own in groups.items()}

    return Breakdown(summarize(trials), by("rule"), by("complexity"))


def _grouped(trials: Iterable[ScenarioResult], field: str) -> dict[str, list[ScenarioResult]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[str(getattr(trial, field))].append(trial)
    return groups
