"""An HTTP/1.1 client on non-blocking sockets, with one request at a time on each connection.

No connection is reused that has been idle for 0.9 s, or for half as long as one that the server has
closed. A server that hangs up without `Connection: close` gets a connection for each request. A
request that times out has its connection closed. One goes out again only if TCP shows that the
connection closed before all of it arrived, or if it changes nothing and is the first to meet a
server's limit on the replies of one connection. From then on, connections are closed halfway to
that limit.
"""

import errno
import fcntl
import os
import re
import select
import socket
import ssl
import sys
import termios
from collections import deque
from time import perf_counter_ns
from typing import Any
from urllib.parse import quote, urlsplit

import httptools

from data_container.errors import InputError
from data_container.limits import MAX_MESSAGE, allow_open_files
from orchestrator.clients import GARBLED, LOST, Reply
from orchestrator.clients.access import Access

_IDLE_CHECK_NS = 500_000
_LONGEST_IDLE_NS = 900_000_000
"""Servers' idle timeouts begin at a second. A request must not arrive just as one runs out."""
_SHORTEST_IDLE_NS = 2_000_000
_RESET_WAIT_MS = 100
_CHANGE_NOTHING = ("recommend", "predict", "sync")
_FRAMING = (b"content-length", b"transfer-encoding")
_JSON_TEXT = re.compile(rb'"(?:[^"\\]|\\.)*+"?')
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_QUICK_ACK = getattr(socket, "TCP_QUICKACK", None)


class _Connection:
    """A socket and the reply that is arriving on it. The `on_…` methods are httptools'."""

    def __init__(self, peer: socket.socket) -> None:
        self.peer, self.descriptor = peer, peer.fileno()
        self.headers: dict[bytes, bytes] = {}
        # A method in Python, called for every header, would take a tenth of a request's time.
        self.on_header = self.headers.__setitem__
        self.parser = httptools.HttpResponseParser(self)
        self.connected = False
        self.replies = 0
        self.tag: int | None = None
        self.operation = ""
        self.request = self.unsent = b""
        self.sent_ns = self.idle_since_ns = self.received = self.status = 0
        self.handshake_ns = self.first_try_ns = 0
        self.body: list[bytes] = []
        self.complete = self.keep_alive = False

    @property
    def framed(self) -> bool:
        """Whether the reply says where it ends."""
        return any(name.lower() in _FRAMING for name in self.headers)

    def on_headers_complete(self) -> None:
        if not self.complete:
            self.status = self.parser.get_status_code()

    def on_body(self, body: bytes) -> None:
        if not self.complete:
            self.body.append(body)

    def on_message_complete(self) -> None:
        if self.status >= 200:
            # A second reply to one request means that this connection is out of step.
            self.keep_alive = self.parser.should_keep_alive() and not self.complete
            self.complete = True


class HttpClient:
    """Sends requests on kept connections, avoiding those that the server may be about to close.

    A reset looks the same whether or not the request was read. So only the first is taken to mean
    that it was not, and only for a request that changes nothing, whose latency then includes both
    tries. Other requests that the server may have read fail, except for `info`.
    """

    def __init__(self, url: str, access: Access | None = None) -> None:
        allow_open_files()
        self._url, self._access = urlsplit(url), access or Access()
        self._tls = self._access.tls_context() if self._url.scheme == "https" else None
        self._secrets = self._access.secrets_pattern(self._url)
        self._heads: dict[str, bytes] = {}
        self._addresses: list[Any] = []
        # poll walks every connection on each call, but macOS has no epoll.
        self._poller: Any = select.epoll() if hasattr(select, "epoll") else select.poll()
        self._units_per_s = 1 if hasattr(select, "epoll") else 1000
        self._connections: dict[int, _Connection] = {}
        self._idle: deque[_Connection] = deque()
        self._replies: list[Reply] = []
        self._polled_ns = 0
        self._longest_idle_ns = _LONGEST_IDLE_NS
        """Zero if the server hangs up after replies without saying so."""
        self._reply_limit = sys.maxsize
        """How many replies a connection had carried when the server first dropped a request."""

    def send(self, tag: int, operation: str, body: bytes) -> None:
        head = self._heads.get(operation) or self._head(operation)
        request = b"%b%d\r\n\r\n%b" % (head, len(body), body)
        idle, now = self._idle, perf_counter_ns()
        # Spare connections are kept in use, since opening them anew would hold up a burst.
        if len(idle) > 1 and (age_ns := now - idle[0].idle_since_ns) > self._longest_idle_ns // 4:
            if age_ns > self._longest_idle_ns // 2:
                self._close(idle[0])
            else:
                idle.rotate(-1)
        while idle:
            connection = idle.pop()
            if now - connection.idle_since_ns > self._longest_idle_ns:
                # The rest are older still, and closing them all now would delay the request.
                self._close(connection)
                break
            # Checking would delay the request, and a recent poll has shown any hang-up.
            if now - self._polled_ns < _IDLE_CHECK_NS or not _is_ready(connection.peer):
                connection.tag, connection.operation = tag, operation
                connection.request = connection.unsent = request
                connection.sent_ns = perf_counter_ns()
                return self._write(connection)
            self._on_idle_closed(connection)
        self._connect(tag, operation, request)

    def receive(self, timeout_s: float) -> list[Reply]:
        if not self._replies:
            ready = self._poller.poll(timeout_s * self._units_per_s)
            self._polled_ns = perf_counter_ns()
            for descriptor, events in ready:
                connection = self._connections[descriptor]
                if not connection.connected:
                    self._on_connect(connection)
                elif events == select.POLLOUT:
                    self._write(connection)
                else:
                    self._read(connection)
        replies, self._replies = self._replies, []
        return replies

    def abandon(self, tag: int) -> None:
        self._replies = [reply for reply in self._replies if reply.tag != tag]
        for connection in [each for each in self._connections.values() if each.tag == tag]:
            self._close(connection)

    def close(self) -> None:
        for connection in list(self._connections.values()):
            self._close(connection)

    def _route(self, operation: str, base: str) -> tuple[str, str, str]:
        """The method, the path and the content type."""
        content = "x-ndjson" if operation == "events" else "json"
        return "POST", f"{base.rstrip('/')}/{operation}", f"application/{content}"

    def _head(self, operation: str) -> bytes:
        url = self._url
        method, path, content_type = self._route(operation, url.path)
        target = f"{path}{'?' if url.query else ''}{url.query}"
        target, own = quote(target, safe="/%?=&:@+,;"), {"Content-Type": content_type}
        self._heads[operation] = self._access.head(method, target, url, own)
        return self._heads[operation]

    def _connect(self, tag: int, operation: str, request: bytes, first_try_ns: int = 0) -> None:
        port = self._url.port or (443 if self._tls else 80)
        try:
            self._addresses = self._addresses or socket.getaddrinfo(
                self._url.hostname, port, type=socket.SOCK_STREAM
            )
            family, kind, _, _, address = self._addresses[0]
            peer = socket.socket(family, kind)
        except OSError as error:
            now = perf_counter_ns()
            self._addresses = self._addresses[1:]
            return self._replies.append(Reply(tag, LOST, str(error.strerror).encode(), now, now))
        peer.setblocking(False)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection = self._connections[peer.fileno()] = _Connection(peer)
        connection.tag, connection.operation = tag, operation
        connection.request = connection.unsent = request
        connection.sent_ns, connection.first_try_ns = perf_counter_ns(), first_try_ns
        self._poller.register(peer, select.POLLOUT)
        if (code := peer.connect_ex(address)) not in (0, errno.EINPROGRESS):
            self._on_connect(connection, code)

    def _on_connect(self, connection: _Connection, code: int = 0) -> None:
        if isinstance(connection.peer, ssl.SSLSocket):
            return self._shake_hands(connection, connection.peer)
        if code := code or connection.peer.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            # A name such as localhost has several addresses, and the server may have only one.
            self._addresses = self._addresses[1:]
            if self._addresses:
                return self._reconnect(connection)
            return self._fail(connection, LOST, os.strerror(code))
        connection.sent_ns = perf_counter_ns()
        if self._tls is None:
            connection.connected = True
            return self._write(connection)
        try:
            connection.peer = self._tls.wrap_socket(
                connection.peer, do_handshake_on_connect=False, server_hostname=self._url.hostname
            )
        except OSError as error:
            return self._fail(connection, LOST, str(error.strerror))
        self._shake_hands(connection, connection.peer)

    def _shake_hands(self, connection: _Connection, peer: ssl.SSLSocket) -> None:
        """Takes the TLS handshake a step further, and sends the request once it is complete."""
        try:
            peer.do_handshake()
        except ssl.SSLWantReadError:
            self._poller.modify(connection.descriptor, select.POLLIN)
            return None
        except ssl.SSLWantWriteError:
            self._poller.modify(connection.descriptor, select.POLLOUT)
            return None
        except ssl.SSLCertVerificationError as error:
            raise InputError(
                f"Its certificate was refused: {error.verify_message.rstrip('.')}. Use the name "
                "that it was issued for, and set SSL_CERT_FILE if its authority is a private one."
            ) from None
        except OSError as error:
            return self._fail(connection, LOST, f"The TLS handshake failed: {error.strerror}")
        now = perf_counter_ns()
        connection.handshake_ns = now - connection.sent_ns
        connection.connected, connection.sent_ns = True, now
        self._write(connection)

    def _write(self, connection: _Connection) -> None:
        first = connection.replies and connection.unsent is connection.request
        try:
            sent = connection.peer.send(connection.unsent)
        except _NOT_YET:
            sent = 0
        except OSError as error:
            return self._on_closed(connection, str(error.strerror))
        connection.unsent = connection.unsent[sent:]
        if connection.unsent:
            self._poller.modify(connection.descriptor, select.POLLIN | select.POLLOUT)
        elif not first:
            self._poller.modify(connection.descriptor, select.POLLIN)

    def _read(self, connection: _Connection) -> None:
        if connection.tag is None:
            return self._on_idle_closed(connection)
        try:
            data = connection.peer.recv(1 << 16)
        except _NOT_YET:
            return None
        except OSError as error:
            return self._on_closed(connection, str(error.strerror))
        now = perf_counter_ns()
        if not data:
            if connection.status >= 200 and not connection.framed:
                return self._deliver(connection, now)
            # Only a close in good order acknowledges all that the server had received by then.
            unread = _has_unacknowledged(connection.peer)
            return self._on_closed(connection, "Connection closed before the reply", unread)
        connection.received += len(data)
        if connection.received > MAX_MESSAGE:
            return self._fail(connection, GARBLED, f"The reply is over {MAX_MESSAGE:,} bytes")
        try:
            connection.parser.feed_data(data)
        except httptools.HttpParserCallbackError as error:
            # It would pass off a Ctrl-C in a callback as a garbled reply.
            raise error.__context__ or error from None
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            if not connection.complete:
                return self._fail(connection, GARBLED, f"The reply is not HTTP ({error})")
            connection.keep_alive = False
        if connection.complete:
            self._deliver(connection, now)
        elif _QUICK_ACK:
            # A server that writes head and body apart waits for this ACK, 40 ms if it is delayed.
            connection.peer.setsockopt(socket.IPPROTO_TCP, _QUICK_ACK, 1)

    def _deliver(self, connection: _Connection, now: int) -> None:
        assert connection.tag is not None
        body = b"".join(connection.body)
        status, sent_ns = connection.status, connection.sent_ns - connection.first_try_ns
        if status >= 300 and self._secrets:
            body = self._secrets.sub(b"***", body)
        elif connection.operation == "stop" and (secrets := self._secrets):
            # Its notes are stored. In an answer, what looks like a secret may be an item's id.
            body = _JSON_TEXT.sub(lambda text: secrets.sub(b"***", text[0]), body)
        self._replies.append(
            Reply(connection.tag, status, body, sent_ns, now, connection.handshake_ns)
        )
        connection.replies += 1
        usable = connection.keep_alive and not connection.unsent
        if usable and self._longest_idle_ns and 2 * connection.replies < self._reply_limit:
            connection.tag, connection.body, connection.idle_since_ns = None, [], now
            connection.received = connection.status = connection.handshake_ns = 0
            connection.first_try_ns = 0
            connection.complete = connection.keep_alive = False
            connection.headers.clear()
            self._idle.append(connection)
        else:
            self._close(connection)

    def _on_idle_closed(self, connection: _Connection) -> None:
        self._note_idle_timeout(perf_counter_ns() - connection.idle_since_ns)
        self._close(connection)

    def _on_closed(self, connection: _Connection, cause: str, unread: bool = False) -> None:
        """Fails the request, or sends it again if a kept connection closed before it arrived."""
        if not connection.replies or connection.received:
            return self._fail(connection, LOST, cause)
        is_info = connection.operation == "info"
        waited_ns = perf_counter_ns() - connection.sent_ns
        if (
            connection.operation in _CHANGE_NOTHING
            and not unread
            and self._met_reply_limit(connection)
        ):
            connection.first_try_ns = waited_ns
            return self._reconnect(connection)
        self._note_idle_timeout(connection.sent_ns - connection.idle_since_ns)
        # `info` is asked several times running, to find servers that hang up without saying so.
        # Later, a close that is followed by a reset is the sign of one.
        if is_info or connection.peer.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._longest_idle_ns = 0
        if is_info or unread or connection.unsent:
            return self._reconnect(connection)
        return self._fail(connection, LOST, cause)

    def _met_reply_limit(self, connection: _Connection) -> bool:
        """Whether a close looks like the end of the replies that the server allows a connection.

        Closing with a request unread causes a reset, which may come just after an orderly close.
        """
        first = self._reply_limit == sys.maxsize
        if first:
            self._reply_limit = connection.replies
        return connection.replies == self._reply_limit and _is_ready(
            connection.peer, select.POLLHUP, _RESET_WAIT_MS if first else 0
        )

    def _note_idle_timeout(self, idle_ns: int) -> None:
        """Keep well short of a time after which the server has closed a connection."""
        self._longest_idle_ns = min(self._longest_idle_ns, max(idle_ns // 2, _SHORTEST_IDLE_NS))

    def _reconnect(self, connection: _Connection) -> None:
        assert connection.tag is not None
        self._close(connection)
        self._connect(
            connection.tag, connection.operation, connection.request, connection.first_try_ns
        )

    def _fail(self, connection: _Connection, status: int, cause: str) -> None:
        assert connection.tag is not None
        self._close(connection)
        self._replies.append(
            Reply(connection.tag, status, cause.encode(), connection.sent_ns, perf_counter_ns())
        )

    def _close(self, connection: _Connection) -> None:
        del self._connections[connection.descriptor]
        self._poller.unregister(connection.descriptor)
        connection.peer.close()
        if connection.tag is None and connection in self._idle:
            self._idle.remove(connection)


def _is_ready(peer: socket.socket, event: int = select.POLLIN, wait_ms: int = 0) -> bool:
    poller = select.poll()
    poller.register(peer, event)
    return bool(poller.poll(wait_ms))


def _has_unacknowledged(peer: socket.socket) -> bool:
    """Whether some of what was sent never reached the other end. Only Linux tells."""
    return sys.platform == "linux" and any(fcntl.ioctl(peer, termios.TIOCOUTQ, bytes(4)))
