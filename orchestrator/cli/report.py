"""`replaybench report`."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from data_container.errors import InputError
from orchestrator.cli.flags import Json
from orchestrator.config import values
from orchestrator.config.option import argument, option
from orchestrator.config.parts.gates import GateOptions
from orchestrator.config.parts.measuring import RunsDir

if TYPE_CHECKING:
    from evaluator.report.document import Document

_AGAIN = "Scoring again"


def report(
    gating: GateOptions,
    names: Annotated[
        list[str] | None,
        argument(
            metavar="RUNS...",
            help="Folders or ids of runs, or folders of runs; by default, all in --runs-dir. "
            "Or one experiment or study, by its folder, its id or its TOML file.",
        ),
    ] = None,
    chosen_format: Annotated[
        Literal["table", "markdown", "csv", "json", "latex", "html"] | None,
        option("By default, what --output's suffix says, or else a table.", "--format"),
    ] = None,
    output: Annotated[
        Path | None, option("Save the report here.", "--output", "-o", metavar="FILE")
    ] = None,
    figures: Annotated[
        Path | None, option("Save each figure here as SVG, and for LaTeX as PDF.", metavar="DIR")
    ] = None,
    metric: Annotated[
        list[str] | None,
        option("A metric to show, such as map@10, or all. It may be repeated.", metavar="NAME"),
    ] = None,
    k: Annotated[
        tuple[int, ...] | None,
        option(
            "List lengths, up to the longest that was asked.",
            "--k",
            "-k",
            panel=_AGAIN,
            parser=values.cutoffs,
            metavar="K,…",
        ),
    ] = None,
    relevant: Annotated[
        float | None, option("The lowest relevant rating.", panel=_AGAIN, metavar="RATING")
    ] = None,
    runs_dir: RunsDir = Path("runs"),
    as_json: Json = False,
) -> None:
    """Compare stored runs, or show an experiment or a study, to read, publish or gate on."""
    from evaluator.compare.plans import require_one_plan
    from evaluator.report.comparison_report import compare
    from evaluator.report.text import slug
    from evaluator.store.run import Run, Unreadable, find_runs, open_run, ranked
    from evaluator.studies import find_study
    from orchestrator.cli.exit_status import enforce

    if as_json and chosen_format not in (None, "json"):
        raise InputError(f"--json and --format {chosen_format} are two formats. Choose one.")
    name = _format_name("json" if as_json else chosen_format, output)
    if study := next(filter(None, (find_study(each, runs_dir) for each in names or ())), None):
        if len(names or ()) > 1 or gating != GateOptions():
            raise InputError(
                f"{study.name} is a study, which is reported alone and without gates. "
                "To compare or gate runs, name only runs."
            )
        if output and name in ("latex", "markdown"):
            figures = figures or output.with_name(f"{slug(output.stem)}-figures".lstrip("-"))
        document = _study_document(study, metric or [], k, relevant)
        _deliver(document, name, output, figures, include_figures=True)
        return
    gates = gating.prepare(runs_dir)
    opened: dict[Path, Run | Unreadable] = {}
    if gates.baseline:
        opened[gates.baseline.folder.path] = gates.baseline
    paths = [path for each in names or [str(runs_dir)] for path in find_runs(each, runs_dir)]
    if gates.baseline and set(paths) == set(opened):
        raise InputError(
            f"--baseline {gates.baseline.id} is the only run, so nothing would be tested. "
            "Name a run to compare with it."
        )
    opened |= {path: open_run(path) for path in paths if path not in opened}
    if all(isinstance(run, Unreadable) for run in opened.values()):
        raise InputError(" ".join(r.reason for r in opened.values() if isinstance(r, Unreadable)))
    for run in opened.values():
        if relevant is not None and isinstance(run, Run) and run.manifest.kind == "live":
            raise InputError(f"--relevant cannot change the live run {run.id}. Name other runs.")
    usable = ranked([*opened.values()])
    require_one_plan(usable)
    again = {run.folder.path: run.scored_again(k, relevant) for run in usable}
    if gates.baseline:
        gates = replace(gates, baseline=again[gates.baseline.folder.path])
    opened |= again
    document = compare([*opened.values()], gates.baseline, metric or ())
    _deliver(document, name, output, figures)
    raise typer.Exit(enforce(gates, [opened[path] for path in dict.fromkeys(paths)], gating.junit))


def _study_document(
    folder: Path, metrics: list[str], k: tuple[int, ...] | None, relevant: float | None
) -> "Document":
    from evaluator.studies import open_study
    from orchestrator.messages import say

    study = open_study(folder)
    say(f"Showing {folder}, saved by: {study.command}")
    if not (metrics or k or relevant is not None):
        return study.document
    if not study.is_experiment:
        raise InputError("--metric, --k and --relevant are for runs and experiments. Remove them.")
    from orchestrator.experiment.report import scored_again

    return scored_again(study, folder.resolve().parent, metrics, k, relevant)


def _format_name(chosen: str | None, output: Path | None) -> str:
    from evaluator.report.formats import FORMATS

    if output is None:
        return chosen or "table"
    by_suffix = {each.suffix: name for name, each in FORMATS.items()}
    name = chosen or by_suffix.get(output.suffix.lower())
    if name not in FORMATS:
        raise InputError(
            f"--output needs a name that ends in {', '.join(by_suffix)}, or a --format other "
            "than table."
        )
    return name


def _deliver(
    document: "Document",
    name: str,
    output: Path | None,
    figures: Path | None,
    include_figures: bool = False,
) -> None:
    from evaluator.report.document import Figure
    from evaluator.report.formats import FORMATS
    from orchestrator.cli import terminal

    if figures:
        from evaluator.report.render.svg import to_pdf, to_svg

        for figure in document.blocks(Figure):
            terminal.save_text(path := figures / f"{figure.id}.svg", to_svg(figure, document))
            if name == "latex":
                (path := path.with_suffix(".pdf")).write_bytes(to_pdf(figure, document))
            if include_figures:
                figure.file = os.path.relpath(path, output.parent if output else ".")
    if output:
        terminal.save_text(output, FORMATS[name].render(document))
    elif name == "table":
        terminal.print_document(document)
    else:
        sys.stdout.buffer.write(FORMATS[name].render(document).encode())
        sys.stdout.flush()
