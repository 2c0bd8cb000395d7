"""Describes a plan, and prints the tables that end a run, a load or a live run."""

from collections.abc import Sequence
from pathlib import Path

from data_container.times import format_date
from evaluator.compare.labels import data_label
from evaluator.plan.records import DataRecord, PlanRecord
from evaluator.report.overviews import runs_overview
from evaluator.report.run_report import overview
from evaluator.store.folder import RunFolder
from evaluator.store.run import Run, open_run
from evaluator.store.summary import Summary
from orchestrator.cli.terminal import print_document, print_text


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_plan(data: DataRecord, plan: PlanRecord, is_rated: bool) -> str:
    warm_up = _counted(plan.warm_up_ratings, "rating" if is_rated else "interaction")
    purpose = "validate" if plan.settings.split == "validation" else "test"
    people = f" of {plan.people_in_groups:,} people in all" if plan.people_in_groups else ""
    first = (
        f"{data_label(data.name, data.synthetic)}: {warm_up} to warm up, "
        f"then {plan.test_ratings:,} to {purpose} on, in {_counted(plan.test_steps, 'step')} from "
        f"{format_date(plan.cut)}, with {_counted(plan.groups, 'group')}{people}."
    )
    return "\n".join([first, *plan.notes])


def print_overviews(folders: Sequence[Path]) -> None:
    for folder in folders:
        if isinstance(run := open_run(folder), Run) and run.summary:
            print_document(overview(run))
        print_text(f"Saved {folder}")


def print_runs(summaries: list[Summary], k: int, folders: Sequence[Path]) -> None:
    stored = zip(map(RunFolder, folders), summaries, strict=True)
    runs = [Run(folder, folder.manifest(), summary) for folder, summary in stored]
    print_document(runs_overview(runs, k))
    print_text("\n".join(f"Saved {folder}" for folder in folders))
