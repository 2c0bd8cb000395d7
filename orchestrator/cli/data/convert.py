"""`replaybench convert`."""

from pathlib import Path
from typing import Annotated

from orchestrator.cli.flags import Json
from orchestrator.config.option import argument, option
from orchestrator.config.parts.data import DataOptions


def convert(
    data: DataOptions,
    target: Annotated[
        Path,
        argument(
            metavar="FILE",
            help="Its ending chooses: .parquet, .jsonl (event lines) or .dat (Idomaar).",
        ),
    ],
    overwrite: Annotated[bool, option("Replace FILE if it exists.")] = False,
    as_json: Json = False,
) -> None:
    """Write a data set in another format, and check that it reads back the same."""
    from data_container.formats import convert as conversion
    from orchestrator.cli import terminal

    conversion.check_target(target, overwrite)
    fingerprint = conversion.convert(data.load(), target, overwrite=overwrite)
    if as_json:
        terminal.print_json({"path": str(target), "fingerprint": fingerprint})
    else:
        terminal.print_text(f"Saved {target}, which reads back the same.")
