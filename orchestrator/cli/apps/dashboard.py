"""`replaybench dashboard`."""

import gc
from pathlib import Path

from orchestrator.cli.flags import AllowHost, Host, Port
from orchestrator.config.parts.measuring import RunsDir


def dashboard(
    runs_dir: RunsDir = Path("runs"),
    host: Host = "127.0.0.1",
    port: Port = 8050,
    allow_host: AllowHost = None,
) -> None:
    """Browse and compare the stored runs in a web page. It changes nothing."""
    from flask import Flask

    from evaluator.dashboard.app import create_app
    from evaluator.hosting import serve_app
    from orchestrator import messages

    def make_app(names: list[str]) -> Flask:
        app = create_app(runs_dir, names)
        # Loads the libraries, fonts and templates, so that the first visitor need not wait.
        app.test_client().get("/")
        gc.freeze()
        return app

    def announce(url: str) -> None:
        messages.say(f"The runs in {runs_dir} are at {url} (Ctrl-C stops).")

    serve_app(make_app, host, port, allow_host or [], announce)
