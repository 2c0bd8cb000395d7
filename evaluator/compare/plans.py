"""Refuses to compare runs of different plans, and names the options in which they differ."""

from collections.abc import Sequence

import msgspec

from data_container.errors import InputError
from data_container.times import format_duration
from evaluator.compare.labels import data_label
from evaluator.compare.settings import as_text
from evaluator.plan.records import DataRecord, PlanRecord
from evaluator.store.run import Run


def require_one_plan(runs: Sequence[Run]) -> None:
    for run in runs[1:]:
        require_plan(run, runs[0].id, runs[0].manifest.data, runs[0].manifest.plan)


def require_plan(run: Run, name: str, data: DataRecord, plan: PlanRecord) -> None:
    if run.manifest.plan.fingerprint == plan.fingerprint:
        return
    ours, theirs = plan_options(data, plan), plan_options(run.manifest.data, run.manifest.plan)
    differing = [
        f"{key}: {ours[key]} and {theirs[key]}" for key in ours if ours[key] != theirs[key]
    ]
    causes = "; ".join(differing) or "the version of replaybench, or how the data was read"
    raise InputError(
        f"{name} and {run.id} have different plans, so they cannot be compared. "
        f"They differ in {causes}. Run them with the same data and options."
    )


def plan_options(data: DataRecord, plan: PlanRecord) -> dict[str, str]:
    """A plan's data and settings, as the command line spells them."""
    options = {"data": f"{data_label(data.name, data.synthetic)} [{data.fingerprint[:8]}]"}
    return options | setting_options(plan.settings)


def setting_options(settings: msgspec.Struct) -> dict[str, str]:
    options = {}
    for name, value in msgspec.structs.asdict(settings).items():
        if value is None or value == ():
            value = "unset"
        elif name.endswith("_ms"):
            value = format_duration(value)
        text = ",".join(map(as_text, value)) if isinstance(value, tuple) else as_text(value)
        options["--" + name.removesuffix("_ms").replace("_", "-")] = text
    return options
