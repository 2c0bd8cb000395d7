"""The `replaybench` command. Commands import their libraries only when they run."""

import gc
import importlib
import sys
from typing import Annotated, Any

import typer
import typer.main

from data_container.errors import InputError, ReplaybenchError
from data_container.support.garbage import own_this_process
from orchestrator.cli.flags import PlainCommand, PlainGroup, with_flags
from orchestrator.runner.interrupts import interrupt_when_stopped

_COMMANDS = [
    "measure.run",
    "report",
    "export",
    "apps.dashboard",
    "data.inspect",
    "data.convert",
    "data.groups",
    "apps.serve",
    "measure.check",
    "data.replay",
    "measure.load",
    "measure.live",
    "study.group_testing",
    "study.llm",
    "study.negotiation",
    "study.validity",
    "apps.decide",
    "measure.experiment",
]
_OUT_OF_MEMORY = (
    "The machine ran out of memory. Free some, or ask for less: a smaller data set, or a lower "
    "--max-requests or --k."
)

app = typer.Typer(
    cls=PlainGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
study_app = typer.Typer(cls=PlainGroup, no_args_is_help=True)
app.add_typer(study_app, name="study", help="Run a whole experiment, and save its report.")
for module in _COMMANDS:
    package, _, name = module.rpartition(".")
    command = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    group = study_app if package == "study" else app
    # Without a summary of its own, the list of commands would cut it short.
    summary = (command.__doc__ or "").partition("\n")[0]
    group.command(cls=PlainCommand, short_help=summary)(with_flags(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"replaybench {version('replaybench')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Replay a rating stream to a recommender, and measure its accuracy and speed in one run.

    Try: replaybench run sample -r popular -r mf+average
    """


def main() -> None:
    own_this_process()
    interrupt_when_stopped()
    try:
        if odd := [each for each in sys.argv if each.encode(errors="ignore").decode() != each]:
            raise InputError(f"The argument {odd[0]!a} is not valid UTF-8.")
        commands: Any = typer.main.get_command(app)
        # For the list of commands and for errors, rich would take longer than all else together.
        commands.rich_markup_mode = None
        commands(prog_name="replaybench")
    except (ReplaybenchError, OSError, MemoryError) as error:
        from orchestrator.messages import complain

        complain(_OUT_OF_MEMORY if isinstance(error, MemoryError) else str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        # Spares the exit a walk over everything that was imported.
        gc.freeze()
