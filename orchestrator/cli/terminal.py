"""Prints a command's results on standard output, or saves them in a file."""

import os
import sys
from pathlib import Path

import msgspec
from rich.console import Console

from data_container.errors import InputError
from evaluator.report.document import Document
from evaluator.report.render.terminal import print_on
from evaluator.report.text import plain
from orchestrator.messages import say

_PIPE_WIDTH = 240

# Bound now, since a model in this process has its own output sent to its log.
out = Console(file=sys.stdout, markup=False, highlight=False, emoji=False)


def print_text(text: str) -> None:
    out.print(plain(text), soft_wrap=True)


def print_document(document: Document) -> None:
    if not out.is_terminal and "COLUMNS" not in os.environ:
        out.width = _PIPE_WIDTH
    print_on(out, document)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
    sys.stdout.flush()


def save_text(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    say(f"Saved {path}")
