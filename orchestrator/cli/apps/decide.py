"""`replaybench decide`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from data_container.errors import InputError
from orchestrator.cli.flags import AllowHost, Host, Port
from orchestrator.config.option import option
from orchestrator.config.parts.data import DataOptions


def decide(
    data: DataOptions,
    database: Annotated[
        Path, option("The SQLite file that keeps the decisions.", metavar="FILE")
    ] = Path("decisions.sqlite"),
    pool: Annotated[
        int, option("Offer this many of the most-rated items.", min=6, max=10_000)
    ] = 40,
    export: Annotated[
        Path | None,
        option("Write the decisions as event lines, and exit.", metavar="FILE.jsonl"),
    ] = None,
    host: Host = "127.0.0.1",
    port: Port = 8060,
    allow_host: AllowHost = None,
) -> None:
    """Serve a web app in which real people choose items together, through negotiating agents."""
    from data_container.formats.events import SUFFIXES
    from evaluator.compare.labels import data_label
    from evaluator.hosting import serve_app
    from orchestrator import messages
    from orchestrator.decide.app import create_app
    from orchestrator.decide.catalog import best_known
    from orchestrator.decide.export import export as export_to
    from orchestrator.decide.store import Store

    if export and export.suffix not in SUFFIXES:
        raise InputError(f"Give --export a name that ends in .jsonl, so that run reads {export}.")
    if export and not database.exists():
        raise InputError(f"There is no {database}. Give --database the file with the decisions.")
    log = data.load()
    items, label = best_known(log, pool), data_label(log.name, log.synthetic)
    store = Store(database, log.name)
    del log
    if export:
        count, total = export_to(store.all(), export)
        messages.say(f"Wrote {export}. Groups with a judged result: {count} of {total}.")
        return

    def announce(url: str) -> None:
        messages.say(f"Start a group at {url} (Ctrl-C stops). Decisions are kept in {database}.")

    serve_app(partial(create_app, store, items, label), host, port, allow_host or [], announce)
