"""Studies on disk: a folder among the runs, whose `study.json` appears whole or not at all."""

import os
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from data_container.errors import InputError
from evaluator.report.cells import INTERVALS, interval_text
from evaluator.report.document import Document, Figure, Table
from evaluator.report.leaders import with_verdicts
from evaluator.store.folder import RunFolder, folder_name, new_id

FORMAT = 1
STUDY = "study.json"
REPORT = "report.html"


class Study(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    name: str
    when: datetime
    command: str
    results: dict[str, Any]
    document: Document

    @property
    def is_experiment(self) -> bool:
        return self.name.startswith("experiment ")


def is_study(path: Path) -> bool:
    return os.path.lexists(path / STUDY)


def prepare_runs_dir(runs_dir: Path) -> None:
    """Makes the folder and tries writing in it, so that a study fails before its work."""
    try:
        runs_dir.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=runs_dir):
            pass
    except OSError as error:
        raise InputError(
            f"Cannot save a study in {runs_dir}: {error.strerror}. Choose another --runs-dir."
        ) from error


def save_study(study: Study, runs_dir: Path) -> Path:
    """Saves a study in a new folder, and returns that."""
    prepare_runs_dir(runs_dir)
    path = runs_dir / new_id(study.name, study.when)
    path.mkdir()
    RunFolder(path).write_json(STUDY, study)
    return path


def open_study(path: Path) -> Study:
    """Opens a stored study. Raises InputError if it is missing, damaged or of a newer format."""
    with RunFolder(path).reading(STUDY) as file:
        content = msgspec.json.decode(file.read_bytes(), type=dict[str, Any])
        if (version := msgspec.convert(content["format"], int)) > FORMAT:
            raise InputError(
                f"{path} is a study of format {version}, and this replaybench reads up to "
                f"{FORMAT}. Upgrade replaybench to open it."
            )
        return _as_shown_today(msgspec.convert(content, Study))


def _as_shown_today(study: Study) -> Study:
    """Gives an older study its intervals' ends, verdicts and figures, from its stored numbers."""
    for table in study.document.blocks(Table):
        table.note = table.note.replace("± is the reach of the 95% interval.", INTERVALS)
        for cell in (cell for row in table.rows for cell in row.cells):
            if cell.interval and cell.aside.startswith("±"):
                decimals = len(cell.aside.rstrip("%").partition(".")[2])
                form = f".{decimals}{'%' if cell.aside.endswith('%') else 'f'}"
                cell.aside = interval_text(cell.interval, form)
    if study.is_experiment and not any(study.document.blocks(Figure)):
        study.document = with_verdicts(study.document)
    return study


def find_study(name: str, runs_dir: Path) -> Path | None:
    """Finds a study by its folder or id, or an experiment's latest results by its TOML file."""
    given = Path(name).expanduser()
    if found := next(filter(is_study, (given, runs_dir / name)), None):
        return found
    if given.suffix != ".toml":
        return None
    wanted = f"experiment {given.stem}"
    folders = filter(is_study, runs_dir.glob(f"*-{folder_name(wanted)}-????"))
    studies = {path: study for path in folders if (study := open_study(path)).name == wanted}
    if not studies:
        raise InputError(
            f"{runs_dir} holds no results of {name}. Run `replaybench experiment {name}` first, "
            "or give the --runs-dir that it was run with."
        )
    return max(studies, key=lambda path: studies[path].when)
