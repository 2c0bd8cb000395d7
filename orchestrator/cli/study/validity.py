"""`replaybench study validity`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from data_container.errors import InputError
from data_container.options import AS_FOUND
from orchestrator.cli.flags import Json
from orchestrator.cli.studies import Findings, run_study
from orchestrator.config import values
from orchestrator.config.option import argument, option
from orchestrator.config.parts.data import DataOptions
from orchestrator.config.parts.measuring import RunsDir

if TYPE_CHECKING:
    from data_container.log.log import Log


class CompleteData(DataOptions):
    data: Annotated[
        str,
        argument("[DATA]", "A table in which everyone rated everything. By default, synthetic."),
    ] = ""

    def check(self) -> None:
        if not self.data and self.reading() != AS_FOUND:
            raise InputError("The options for reading data need DATA. Give it, or leave them out.")

    def load(self) -> "Log":
        """Reads the table. The study ignores times, so it may have none."""
        try:
            return super().load()
        except InputError as error:
            if self.order or "--order file" not in str(error):
                raise
        return replace(self, order="file").load()


def _strengths(given: object) -> tuple[int, ...]:
    parts = values.as_text(given).split(",")
    return tuple(sorted({int(values.number(int, 0, 10, part)) for part in parts}))


def validity(
    data: CompleteData,
    strengths: Annotated[
        tuple[int, ...],
        option("Strengths of the bias, from 0 to 10.", parser=_strengths, metavar="N,…"),
    ] = (0, 1, 2),
    seeds: Annotated[int, option("How many seeds to average over.", min=1, max=100)] = 4,
    seed: Annotated[int, option("The first of those seeds.", min=0, max=2**31)] = 0,
    group_count: Annotated[int, option("Groups of each size, 2 to 5.", min=2, max=5000)] = 375,
    runs_dir: RunsDir = Path("runs"),
    as_json: Json = False,
) -> None:
    """Whether group metrics rank recommenders as people's complete ratings would.

    The table needs at least 20 people and 40 items, and at most five million ratings. It need have
    no times. The defaults take a few minutes.
    """
    from orchestrator import messages
    from orchestrator.studies.validity.experiment import run_experiment
    from orchestrator.studies.validity.report import describe
    from orchestrator.studies.validity.tables import complete_table, synthetic_table

    def work() -> Findings:
        given = complete_table(data.load()) if data.data else None
        with messages.progress_bar("Validity") as progress:
            results = run_experiment(
                lambda seed: given or synthetic_table(seed),
                strengths,
                range(seed, seed + seeds),
                group_count,
                progress,
            )
        return results, describe(results)

    run_study("validity", work, runs_dir, as_json)
