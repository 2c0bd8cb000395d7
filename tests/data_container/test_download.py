import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from data_container import cache as download
from data_container.load import load
from tests.data_container.logs import refusal

NAME = "ml-latest-small"


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path != f"/{NAME}.zip":
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.archive)))
        self.end_headers()
        self.wfile.write(self.server.archive[: self.server.cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAYBENCH_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "movielens"


@pytest.fixture
def mirror(real_data, cache, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.asked, server.cut = [], None
        server.archive = (real_data / f"{NAME}.zip").read_bytes()
        monkeypatch.setenv("REPLAYBENCH_MOVIELENS_URL", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def kept(cache):
    return [path.name for path in cache.iterdir() if path.name != "TERMS.txt"]


def test_a_set_is_downloaded_once(mirror, capsys):
    log = load(NAME)
    assert (log.name, log.is_rating.sum()) == (NAME, 100_836)
    shown = capsys.readouterr()
    assert (shown.out, "GroupLens Research" in shown.err, "100%" in shown.err) == ("", True, True)
    assert load(NAME, download=False).fingerprint() == log.fingerprint()
    assert (mirror.asked, capsys.readouterr().err) == ([f"/{NAME}.zip"], "")


def test_a_download_can_be_forbidden(mirror):
    assert "has not been downloaded" in refusal(NAME, download=False)
    assert not mirror.asked


def test_a_damaged_copy_is_replaced_without_showing_the_terms_again(mirror, cache, capsys):
    archive = download.fetch(NAME)
    archive.write_bytes(mirror.archive[:-1] + b"x")
    capsys.readouterr()
    assert "is damaged" in refusal(NAME, download=False)
    assert download.fetch(NAME).read_bytes() == mirror.archive
    assert "GroupLens" not in capsys.readouterr().err


def test_a_wrong_checksum_leaves_nothing(mirror, cache):
    mirror.archive = b"<html>Sign in first</html>"
    assert "checksum is wrong" in refusal(NAME)
    assert not kept(cache)


def test_an_interrupted_download_leaves_nothing(mirror, cache):
    mirror.cut = 200_000
    assert "was interrupted" in refusal(NAME)
    assert not kept(cache)


def test_ctrl_c_leaves_nothing(mirror, cache, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("rich.progress.Progress.advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        load(NAME)
    assert not kept(cache)


def test_an_endless_download_is_stopped(mirror, cache, monkeypatch):
    monkeypatch.setattr(download, "MAX_DOWNLOAD", 100_000)
    assert "over 100,000 bytes" in refusal(NAME)
    assert not kept(cache)


def test_a_missing_archive_leaves_nothing(mirror, cache):
    assert "status 404" in refusal("ml-1m")
    assert not kept(cache)


def test_an_unreachable_server_says_what_to_do(cache, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(download, "TIMEOUT_S", 1)
        monkeypatch.setenv("REPLAYBENCH_MOVIELENS_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        problem = refusal(NAME)
    assert "cannot be reached" in problem
    assert "give its path as DATA" in problem
    assert not kept(cache)


def test_an_unwritable_cache_says_what_to_do(mirror, cache):
    cache.write_text("a file where the folder should be")
    assert "set REPLAYBENCH_CACHE" in refusal(NAME)
