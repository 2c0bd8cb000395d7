"""What the dashboard and other web apps share: the socket, the Host check and the headers."""

import logging
import re
import socket
from collections.abc import Callable, Sequence

from flask import Flask, Response, abort, request
from werkzeug.serving import make_server, select_address_family

from data_container.errors import InputError

_EVERY_ADDRESS = ("", "0.0.0.0", "::")
LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'unsafe-inline'; img-src data:; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def serve_app(
    make_app: Callable[[list[str]], Flask],
    host: str,
    port: int,
    names: Sequence[str],
    announce: Callable[[str], None],
) -> None:
    """Serves an app until interrupted. `make_app` is given `names` and the announced name."""
    try:
        listener = socket.create_server((host, port), family=select_address_family(host, port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from error
    name = "localhost" if host in _EVERY_ADDRESS else f"[{host}]" if ":" in host else host
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    with listener:
        app = make_app([name, *names])
        server = make_server(host, port, app, threaded=True, fd=listener.fileno())
        announce(f"http://{name}:{listener.getsockname()[1]}/")
        server.serve_forever()


def guard(app: Flask, hosts: Sequence[str]) -> None:
    """Answer only to `hosts` and the names of loopback."""
    trusted = {host_name(host) for host in (*LOOPBACK, *hosts)}

    @app.before_request
    def refuse_other_hosts() -> None:
        # Flask's own TRUSTED_HOSTS cannot admit an IPv6 address.
        if host_name(request.headers.get("Host", "")) not in trusted:
            abort(400, "This server does not answer to this name. Add it with --allow-host.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response


def host_name(host: str) -> str:
    return re.sub(r":\d+$", "", host).lower()
