"""Any correct HTTP server must work, and no request that changes it may reach it twice."""

import base64
import select
import socket
import struct
import time
from collections import Counter
from functools import partial

import numpy as np
import pytest

from evaluator.plan.settings import Pace
from orchestrator.clients import LOST
from orchestrator.clients.http import HttpClient
from orchestrator.config.settings import Timeouts
from orchestrator.replay.session import Session
from tests.support.running import run, run_service, small_plan
from tests.support.services import Handler, Scripted, over_http, over_zmq


class Http10(Handler):
    protocol_version = "HTTP/1.0"


class UntilClosed(Http10):
    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)


class SaysClose(Handler):
    def end_headers(self):
        self.send_header("Connection", "close")
        super().end_headers()


class Chunked(Handler):
    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in (body[:1], body[1:], b""):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))


class EarlyHints(Handler):
    def reply(self, status, body):
        self.wfile.write(b"HTTP/1.1 103 Early Hints\r\n\r\n")
        super().reply(status, body)


class NoContent(Handler):
    def reply(self, status, body):
        if body != b"{}":
            return super().reply(status, body)
        self.send_response(204)
        self.end_headers()


class HangsUpEveryFifth(Handler):
    served, most = 0, 5

    def reply(self, status, body):
        super().reply(status, body)
        self.served += 1
        self.close_connection = self.served == self.most


class HangsUpEveryFortieth(HangsUpEveryFifth):
    most = 40


class AlwaysHangsUpSlowly(Handler):
    def reply(self, status, body):
        super().reply(status, body)
        time.sleep(0.003)
        self.close_connection = True
        self.rfile.close()
        self.connection.close()


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    return run_service(small_plan(), Scripted(), runs, over_zmq).summary["metrics"]


def assert_asked_once(service):
    assert set(Counter(request["id"] for _, request, _, _ in service.asked).values()) == {1}
    assert [service.calls.count(name) for name in ("start", "train", "stop")] == [1, 1, 1]


@pytest.mark.parametrize(
    "handler",
    [
        Handler,
        Http10,
        UntilClosed,
        SaysClose,
        Chunked,
        EarlyHints,
        NoContent,
        HangsUpEveryFifth,
        HangsUpEveryFortieth,
        AlwaysHangsUpSlowly,
    ],
)
def test_every_style_of_server_scores_the_same(handler, expected, tmp_path):
    serve = partial(over_http, handler=handler)
    summary = run_service(small_plan(), service := Scripted(), tmp_path, serve).summary
    assert (summary["failures"], summary["metrics"]) == ({}, expected)
    assert_asked_once(service)


class ClosesWhenIdle(Handler):
    def handle(self):
        self.handle_one_request()
        while not self.close_connection and select.select([self.connection], [], [], 0.03)[0]:
            self.handle_one_request()


@pytest.mark.parametrize(
    "pace", [None, Pace(rate=100, deadline_ms=5000)], ids=["lockstep", "paced"]
)
@pytest.mark.parametrize("ending", ["close", "reset", "close, then reset"])
def test_a_request_that_was_read_and_dropped_fails_and_only_a_first_reset_is_doubted(
    ending, pace, tmp_path
):
    class Drops(Handler):
        def reply(self, status, body):
            if not self.path.endswith("recommend"):
                return super().reply(status, body)
            self.close_connection = True
            if "reset" in ending:
                self.connection.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
            if ending == "reset":
                self.rfile.close()
                self.connection.close()

    serve = partial(over_http, handler=Drops)
    summary = run_service(small_plan(), service := Scripted(), tmp_path, serve, pace=pace).summary
    repeats = len(service.asked) - len({request["id"] for _, request, _, _ in service.asked})
    assert repeats == 0 if ending == "close" else repeats <= 1
    assert summary["failures"] == {"lost": service.calls.count("recommend") - repeats}


@pytest.mark.parametrize("limit", [1, 2, 129, 300])
@pytest.mark.parametrize("ending", ["reset", "close, then reset"])
def test_a_server_that_silently_limits_the_replies_of_a_connection_loses_nothing(limit, ending):
    class HangsUpWithARequestUnread(HangsUpEveryFifth):
        most = limit

        def reply(self, status, body):
            super().reply(status, body)
            if self.close_connection:
                select.select([self.connection], [], [], 5)
                if ending == "reset":
                    self.rfile.close()
                    self.connection.close()

    numbers = list(range(3 * limit + 5))
    with over_http(service := Scripted(), HangsUpWithARequestUnread) as address:
        session = Session(client := HttpClient(address), Timeouts(), lambda: None)
        replies = [session.call("recommend", b'{"id":%d,"k":1}' % n, 10) for n in numbers]
        client.close()
    assert {reply.status for reply in replies} == {200}
    assert [request["id"] for _, request, _, _ in service.asked] == numbers


def after_a_slow_reset(operation, body):
    """The service, and the reply to a request that it performs and at first answers by a reset."""

    class ResetsOnce(Handler):
        def reply(self, status, body):
            if len(self.server.requests) != 2:
                return super().reply(status, body)
            time.sleep(0.2)
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            self.rfile.close()
            self.connection.close()

    with over_http(service := Scripted(), ResetsOnce) as address:
        session = Session(client := HttpClient(address), Timeouts(), lambda: None)
        session.call("info", b"{}", 10)
        reply = session.call(operation, body, 10)
        client.close()
    return service, reply


@pytest.mark.parametrize("operation", ["events", "train", "start"])
def test_a_request_that_changes_the_service_is_not_sent_again_after_a_reset(operation):
    service, reply = after_a_slow_reset(operation, b"{}")
    assert (service.calls, reply.status) == (["info", operation], LOST)


def test_the_latency_of_a_request_that_is_sent_again_includes_its_first_try():
    service, reply = after_a_slow_reset("recommend", b'{"id":1,"k":1}')
    assert (service.calls.count("recommend"), reply.status) == (2, 200)
    assert reply.received_ns - reply.sent_ns >= 0.2e9


def test_a_server_that_closes_idle_connections_loses_nothing():
    with over_http(service := Scripted(), ClosesWhenIdle) as address:
        client = HttpClient(address)
        session = Session(client, Timeouts(), lambda: None)
        for number, pause_s in enumerate([0.2, 0.1, 0.045, *np.linspace(0.028, 0.032, 30), 0]):
            assert session.call("recommend", b'{"id":%d,"k":1}' % number, 5).status == 200
            time.sleep(pause_s)
        client.close()
    assert [request["id"] for _, request, _, _ in service.asked] == list(range(34))


def test_a_path_and_a_login_are_sent_but_the_password_is_not_stored(tmp_path):
    with over_http(Scripted(), requests=(received := [])) as address:
        url = address.replace("//", "//ann:s%40cret@").replace("127.0.0.1", "localhost")
        result = run(small_plan(), f"{url}/my/model/", tmp_path)
    path, headers = next(each for each in received if "events" in each[0])
    assert (path, headers["Content-Type"]) == ("/my/model/events", "application/x-ndjson")
    assert headers["Authorization"] == f"Basic {base64.b64encode(b'ann:s@cret').decode()}"
    assert not any(b"cret" in file.read_bytes() for file in result.folder.iterdir())


def test_a_request_for_a_connection_that_had_just_been_closed_is_sent_again(monkeypatch):
    monkeypatch.setattr("orchestrator.clients.http._IDLE_CHECK_NS", 10**10)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = HttpClient(f"http://127.0.0.1:{listener.getsockname()[1]}")

        def answer_on_a_new_connection():
            while not select.select([listener], [], [], 0)[0]:
                assert not client.receive(0.01)
            peer = listener.accept()[0]
            assert not client.receive(0.01)
            request = peer.recv(1000)
            peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
            assert [reply.status for reply in client.receive(5)] == [200]
            return peer, request

        client.send(1, "recommend", b"first")
        peer, _ = answer_on_a_new_connection()
        time.sleep(0.01)
        peer.close()
        client.send(2, "recommend", b"second")
        peer, request = answer_on_a_new_connection()
        assert request.endswith(b"second")
        peer.close()
        client.close()
