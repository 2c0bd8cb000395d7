"""Copies stored runs to an MLflow tracking server."""

import hashlib
import re
import shlex
from datetime import datetime
from urllib.parse import quote

import msgspec
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from evaluator.compare.labels import labels_of
from evaluator.compare.settings import as_text, leaves
from evaluator.store.folder import MANIFEST, METRICS, REQUESTS
from evaluator.store.run import Run
from evaluator.store.summary import Summary

_ID, _DIGEST = "replaybench.id", "replaybench.digest"
_SETTINGS = ("data", "plan", "pace")
_STATUS = {"complete": "FINISHED", "partial": "KILLED"}


class MlflowExperiment:
    """An experiment on a tracking server, which is created if it is absent."""

    def __init__(self, tracking_uri: str, name: str) -> None:
        self._client = client = MlflowClient(tracking_uri)
        found = client.get_experiment_by_name(name)
        self._id = found.experiment_id if found else client.create_experiment(name)

    def export(self, run: Run, with_requests: bool) -> bool:
        """Creates the run's copy or brings it up to date. False if it already was."""
        client, manifest = self._client, run.manifest
        wanted = [MANIFEST, METRICS, REQUESTS] if with_requests else [MANIFEST, METRICS]
        files = [name for name in wanted if (run.folder.path / name).exists()]
        digest = hashlib.sha256(msgspec.json.encode([manifest, run.summary, files])).hexdigest()
        start = round(datetime.fromisoformat(manifest.started).timestamp() * 1000)
        end = start + round(manifest.measured.duration_s * 1000)
        key = quote(manifest.id)
        found = client.search_runs([self._id], f"tags.`{_ID}` = '{key}'")
        if found and found[0].data.tags.get(_DIGEST) == digest:
            return False
        label = labels_of([run])[run]
        copy = found[0] if found else client.create_run(self._id, start, {_ID: key}, label)
        run_id = copy.info.run_id
        figures = _figures(run.summary) if run.summary and not run.fault else {}
        # MLflow refuses to change a parameter, as a resumed live run might.
        params = {name: text for name, text in _params(run).items() if name not in copy.data.params}
        client.log_batch(
            run_id,
            [Metric(name, value, end, 0) for name, value in figures.items()],
            [Param(name, text) for name, text in params.items()],
            [RunTag(f"replaybench.{name}", text) for name, text in _tags(run).items()],
            synchronous=True,
        )
        for name in files:
            client.log_artifact(run_id, str(run.folder.path / name))
        client.set_terminated(run_id, _STATUS.get(run.state, "FAILED"), end)
        # Last, so that the next export finishes one that was interrupted.
        client.set_tag(run_id, _DIGEST, digest, synchronous=True)
        return True


def accepted_name(path: str) -> str:
    """Rewrites a dotted path in the characters and length that MLflow takes."""
    return re.sub(r"[^\w.-]", "_", path.replace("@", "_at_"))[:250]


def _figures(summary: Summary) -> dict[str, float]:
    figures = {}
    measured = {key: part for key, part in summary.as_json().items() if key not in _SETTINGS}
    for path, value in leaves(measured):
        if path.startswith("intervals.") and value:
            figures[f"{path}.low"], figures[f"{path}.high"] = value
        elif type(value) in (int, float):
            figures[path] = value
    return {accepted_name(path): value for path, value in figures.items()}


def _params(run: Run) -> dict[str, str]:
    manifest = msgspec.to_builtins(run.manifest)
    kept = ("recommender", "kind", "transport", "feed", "settings", *_SETTINGS)
    found = leaves({key: manifest[key] for key in kept})
    return {accepted_name(path): as_text(value) for path, value in found if value is not None}


def _tags(run: Run) -> dict[str, str]:
    return {
        "state": run.state,
        "fault": run.fault or "",
        "disturbed": run.manifest.disturbed or "",
        "lower_bounds": " ".join((run.summary and run.summary.lower_bounds) or ()),
        "command": shlex.join(run.manifest.command),
    }
