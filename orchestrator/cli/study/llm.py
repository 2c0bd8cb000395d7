"""`replaybench study llm`."""

from pathlib import Path
from typing import Annotated, Any

from data_container.errors import InputError
from orchestrator.cli.flags import Json
from orchestrator.cli.studies import Findings, run_study
from orchestrator.config import params
from orchestrator.config.option import option, seconds
from orchestrator.config.parts.measuring import RunsDir


def _read_fields(given: object) -> dict[str, Any]:
    from recommender_env.llm.client import request_fields

    return request_fields(params.read(given))


def llm(
    endpoint: Annotated[
        str,
        option(
            "An OpenAI-compatible API, such as http://localhost:11434/v1. Its key, if it needs "
            "one, goes in REPLAYBENCH_LLM_KEY.",
            metavar="URL",
        ),
    ],
    models: Annotated[
        list[str], option("A model's name there. Repeat it to compare.", "--model", metavar="NAME")
    ],
    groups: Annotated[int, option("Random groups.", min=1, max=20_000)] = 1000,
    variants: Annotated[
        str,
        option(
            "For the 50-item groups: all, none, or some of per-member, table, explanation, "
            "examples, titles and top-10.",
            metavar="NAME,…",
        ),
    ] = "all",
    seed: Annotated[int, option("Chooses the groups.")] = 0,
    concurrency: Annotated[int, option("Requests at once.", min=1, max=256)] = 1,
    timeout: Annotated[float, seconds("For each reply.")] = 300.0,
    retries: Annotated[int, option("When the endpoint is busy.", min=0, max=100)] = 6,
    max_tokens: Annotated[int, option("The longest reply.", min=1)] = 1000,
    no_schema: Annotated[bool, option("Do not ask for structured output.")] = False,
    fields: Annotated[
        dict[str, Any] | None,
        option(
            "Add or change a field of each request, or drop it with NAME=null. It may be repeated.",
            "--field",
            parser=_read_fields,
            repeatable=True,
            metavar="NAME=VALUE",
        ),
    ] = None,
    fresh: Annotated[bool, option("Ask again, even where a reply is cached.")] = False,
    runs_dir: RunsDir = Path("runs"),
    as_json: Json = False,
) -> None:
    """Waterschoot, Tintarev and Barile's experiment: can a language model apply a group's rule?

    With all variants, a model gets about 2.5 requests a group. More groups extend the same
    sequence. Ten requests in a row without a reply stop the study. --json gives
    models.NAME.baseline and models.NAME.variants.VARIANT, each with overall, by_rule and
    by_complexity, and every answer under trials.
    """
    from data_container.cache import cache_dir
    from orchestrator import messages
    from orchestrator.studies.llm.experiment import Settings, run_experiment
    from orchestrator.studies.llm.report import describe
    from recommender_env.llm.cache import CachedClient
    from recommender_env.llm.client import ChatClient

    distinct = list(dict.fromkeys(models))
    settings = Settings(
        distinct, groups, _variants(variants), seed, max_tokens, not no_schema, fields or {}
    )
    direct = ChatClient(endpoint, timeout, retries, concurrency)
    client = CachedClient(direct, cache_dir() / "llm", fresh)

    def work() -> Findings:
        with messages.progress_bar("Asking") as progress:
            results = run_experiment(client, settings, concurrency, progress)
        return results, describe(results)

    run_study("llm", work, runs_dir, as_json)


def _variants(given: str) -> tuple[str, ...]:
    from orchestrator.studies.llm.scenarios import VARIANTS

    names = {name.strip() for name in given.split(",")}
    if names not in ({"all"}, {"none"}) and not names <= VARIANTS.keys():
        raise InputError(
            f"--variants takes all, none, or some of {', '.join(VARIANTS)}, not {given!r}."
        )
    return tuple(name for name in VARIANTS if names & {name, "all"})
