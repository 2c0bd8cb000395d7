"""The runs in a folder, read again only when their files change."""

import os
import stat
from pathlib import Path

from data_container.errors import InputError
from evaluator.store.folder import is_run
from evaluator.store.run import Run, Unreadable, open_run
from evaluator.studies import STUDY, Study, is_study, open_study


class StoredRuns:
    """Opens a folder's runs and studies. It follows no link, so nothing outside can be shown."""

    def __init__(self, runs_dir: Path) -> None:
        self.runs_dir = runs_dir
        self._opened: dict[str, tuple[object, Run | Unreadable]] = {}

    def all(self) -> list[Run | Unreadable]:
        """Lists the runs, the newest first."""
        names = sorted(self._names(), reverse=True)
        self._opened = {name: kept for name in names if (kept := self._opened.get(name))}
        return sorted(filter(None, map(self._open, names)), key=_started, reverse=True)

    def get(self, run_id: str) -> Run | Unreadable | None:
        return self._open(run_id) if run_id in self._names() else None

    def studies(self) -> dict[str, Study | Unreadable]:
        """Lists the stored studies by id, the newest first."""
        found: dict[str, Study | Unreadable] = {}
        for name in sorted(self._names(), reverse=True):
            if is_study(path := self.runs_dir / name):
                try:
                    if not stat.S_ISREG((path / STUDY).lstat().st_mode):
                        raise InputError(f"{STUDY} is a link or a device, which is not followed.")
                    found[name] = open_study(path)
                except (InputError, OSError) as error:
                    found[name] = Unreadable(name, str(error).replace(str(path), name))
        return found

    def _names(self) -> list[str]:
        try:
            folders = (e.name for e in os.scandir(self.runs_dir) if e.is_dir(follow_symlinks=False))
            return [name for name in folders if name.isprintable()]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise InputError(f"Cannot read {self.runs_dir}: {error.strerror}.") from error

    def _open(self, name: str) -> Run | Unreadable | None:
        path = self.runs_dir / name
        try:
            # A draft, whose name starts with a dot, may be gone by the time that it is looked at.
            entries = (each for each in os.scandir(path) if not each.name.startswith("."))
            files = {each.name: each.stat(follow_symlinks=False) for each in entries}
        except OSError as error:
            return Unreadable(name, f"Cannot read it: {error.strerror}.")
        state = {file: (facts.st_ctime_ns, facts.st_size) for file, facts in files.items()}
        if (kept := self._opened.get(name)) and kept[0] == state:
            return kept[1]
        if not is_run(path):
            return None
        for file, facts in files.items():
            if not (stat.S_ISREG(facts.st_mode) or stat.S_ISDIR(facts.st_mode)):
                return Unreadable(name, f"{file} is a link or a device, which is not followed.")
        run = open_run(path)
        # A harness that is killed changes no file, so a run in progress is never kept.
        if isinstance(run, Unreadable) or run.state != "running":
            self._opened[name] = state, run
        return run


def _started(run: Run | Unreadable) -> str:
    return run.manifest.started if isinstance(run, Run) else ""
