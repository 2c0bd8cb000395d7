"""Saves and prints what a study or an experiment has found."""

import shlex
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from evaluator.report.document import Document


Findings: TypeAlias = tuple[object, "Document"]
"""The results, as a struct or a dict, and the document that shows them."""


def run_study(name: str, work: Callable[[], Findings], runs_dir: Path, as_json: bool) -> None:
    """Does the work, saves its findings with an HTML report, and prints them."""
    import msgspec

    from evaluator.report.render.html import to_html
    from evaluator.studies import REPORT, Study, prepare_runs_dir, save_study
    from orchestrator import messages
    from orchestrator.cli import terminal

    prepare_runs_dir(runs_dir)
    when, command = datetime.now(UTC), shlex.join(["replaybench", *sys.argv[1:]])
    found, document = work()
    results = msgspec.to_builtins(found, str_keys=True)
    study = Study(name=name, when=when, command=command, results=results, document=document)
    folder = save_study(study, runs_dir)
    (folder / REPORT).write_text(to_html(document), "utf-8")
    if as_json:
        terminal.print_json({"id": folder.name} | results)
    else:
        terminal.print_document(document)
    messages.say(f"Saved {folder / REPORT}")
