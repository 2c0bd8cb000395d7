"""`replaybench run`."""

import typer

from orchestrator.cli.flags import Json
from orchestrator.config.parts.gates import GateOptions
from orchestrator.config.run_config import RunConfig


def run(config: RunConfig, gating: GateOptions, as_json: Json = False) -> None:
    """Replay a data set to recommenders, and score their answers."""
    from data_container.support.imports import keep_arrow_from_importing_pandas
    from evaluator.store.run import open_run
    from orchestrator import messages
    from orchestrator.cli import tables, terminal
    from orchestrator.cli.exit_status import enforce, exit_status
    from orchestrator.jobs.from_config import execute_each, recommenders_of, scored_jobs
    from orchestrator.launch.configured import broker_of

    recommenders, opening = recommenders_of(config), broker_of(config.kafka, config.config)
    if all(each.is_built_in or each.transport != "inprocess" for each in recommenders):
        keep_arrow_from_importing_pandas()
    gates = gating.prepare(config.runs_dir)
    with opening as broker:
        plan = config.make_plan(config.plan_settings())
        gates.admit(plan.data, plan.facts)
        messages.say(tables.describe_plan(plan.data, plan.facts, plan.schedule.scale is not None))
        jobs = scored_jobs(config, plan, recommenders)
        results = execute_each(jobs, config.run_settings(), broker)
    summaries = [result.summary for result in results]
    if as_json:
        terminal.print_json(summaries)
    else:
        tables.print_runs(summaries, plan.schedule.k, [result.folder for result in results])
    verdict = enforce(gates, [open_run(result.folder) for result in results], gating.junit)
    raise typer.Exit(exit_status(results) or verdict)
