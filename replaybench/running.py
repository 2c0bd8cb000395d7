"""`replaybench.run`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from data_container.errors import InputError
from data_container.load import load, with_reading
from data_container.log.log import Log
from evaluator.plan.build import Plan, make_plan
from orchestrator.config.build import build
from orchestrator.config.run_config import RunConfig
from orchestrator.config.settings import Transport
from orchestrator.jobs.from_config import execute_each, recommenders_of, scored_jobs
from orchestrator.launch.configured import broker_of
from orchestrator.launch.recommender import Recommender
from replaybench.objects import ModelObject, as_recommender
from replaybench.results import Results, open_runs

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | Log"
NameOrModel: TypeAlias = str | ModelObject
Recommenders: TypeAlias = NameOrModel | Sequence[NameOrModel] | Mapping[str, NameOrModel]
Option: TypeAlias = (
    str | float | bool | os.PathLike[str] | Sequence[str | float] | Mapping[str, Any] | None
)


def run(
    data: Data,
    recommenders: Recommenders,
    *,
    params: Mapping[str, Any] | None = None,
    **options: Option,
) -> Results:
    """Replay data to recommenders and score them, as `replaybench run` does. The runs are saved.

    Args:
        data: What the command takes, a DataFrame, or a log from `load`.
        recommenders: Names as `-r` takes them, or classes or instances of `Model` and
            `BatchModel`, which run in this process. In a mapping, the key is a label, which for an
            object may end in `+strategy`.
        params: For every recommender, or as `"NAME:parameter"` for one.
        options: Any option of the command by its long name, such as `window="7d"`.

    Raises:
        InputError: For bad data or options. A run that fails does not raise: see its status.
    """
    labelled = _labelled(recommenders)
    if "recommender" in options or (params and "param" in options):
        raise InputError("Give the recommenders as the second argument, and parameters as params=.")
    if any(not isinstance(each, str) for _, each in labelled):
        if options.get("transport") not in (None, "inprocess"):
            raise InputError("A model object runs in process. For a socket, give 'model.py:Class'.")
        options["transport"] = "inprocess"
    own = {
        "data": os.fspath(data) if isinstance(data, str | os.PathLike) else "",
        "recommender": [label for label, _ in labelled],
    }
    config = build(RunConfig, options, own, {"param": params} if params else {})
    named = [_recommender(label, each, config.transport) for label, each in labelled]
    configured, opening = recommenders_of(config, named), broker_of(config.kafka, config.config)
    plan = _plan(config, data)
    with opening as broker:
        results = execute_each(scored_jobs(config, plan, configured), config.run_settings(), broker)
    for result in results:
        if isinstance(result.error, KeyboardInterrupt | InputError):
            raise result.error
    return open_runs(*(result.folder for result in results))


def _labelled(recommenders: Recommenders) -> list[tuple[str, NameOrModel]]:
    if isinstance(recommenders, Mapping):
        return list(recommenders.items())
    several = isinstance(recommenders, Sequence) and not isinstance(recommenders, str)
    listed: Any = recommenders if several else [recommenders]
    return [
        (each if isinstance(each, str) else getattr(each, "__name__", type(each).__name__), each)
        for each in listed
    ]


def _recommender(label: str, given: NameOrModel, transport: Transport) -> Recommender:
    if not isinstance(given, str):
        return as_recommender(label, given)
    parsed = Recommender.parse(given, transport)
    return parsed if label == given else replace(parsed, name=label)


def _plan(config: RunConfig, data: Data) -> Plan:
    settings, reading = config.plan_settings(), config.reading()
    if isinstance(data, str | os.PathLike):
        return config.make_plan(settings)
    log = with_reading(data, reading) if isinstance(data, Log) else load(data, reading)
    return make_plan(log, settings, reading=reading)
