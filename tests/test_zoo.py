"""Downloads, against a server on loopback."""

import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pydarknet import DownloadError, download, zoo

BODY = bytes(range(256)) * 1000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        kind = self.path.split("/")[1]
        body = {"page": b"<!doctype html><p>Sign in", "other": BODY[::-1], "long": BODY * 2}.get(kind, BODY)
        refused = kind == "gone" or "Python" in self.headers["User-Agent"]
        self.send_response(302 if kind == "moved" else 404 if refused else 200)
        self.send_header("Location", "/good/demo.weights")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:1000] if kind == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYDARKNET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def model_at(port, kind="good"):
    return zoo.ZooModel("demo", f"http://127.0.0.1:{port}/{kind}", len(BODY), hashlib.sha256(BODY).hexdigest())


@pytest.fixture(scope="module")
def port():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.parametrize("kind", ["good", "moved"])
def test_download_then_cache(port, kind):
    assert model_at(port, kind).fetch().read_bytes() == BODY
    assert model_at(port, "gone").fetch().read_bytes() == BODY


@pytest.mark.parametrize(
    ("kind", "message"),
    [("cut", "cut after 1,000"), ("page", "HTML"), ("other", "sha256"), ("long", "sha256"), ("gone", "404")],
)
def test_failed_download_leaves_nothing(port, kind, message, tmp_path):
    model = model_at(port, kind)
    with pytest.raises(DownloadError, match=message) as raised:
        model.fetch()
    assert model.url in str(raised.value) and str(model.cache_path) in str(raised.value)
    assert "-m codes" in str(raised.value)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_server_that_never_answers(monkeypatch):
    monkeypatch.setattr(download, "_ANSWER_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(DownloadError, match="no answer"):
        model_at(silent.getsockname()[1]).fetch()


def test_models_folder_comes_first_and_is_checked(port, tmp_path, monkeypatch):
    monkeypatch.setenv("PYDARKNET_MODELS", str(tmp_path))
    (tmp_path / "demo.weights").write_bytes(BODY)
    assert model_at(port, "gone").fetch() == tmp_path / "demo.weights"
    (tmp_path / "demo.weights").write_bytes(BODY[:9])
    with pytest.raises(DownloadError, match="has 9 bytes"):
        model_at(port).fetch()
    assert (tmp_path / "demo.weights").read_bytes() == BODY[:9]


def test_models_command(cli, port, monkeypatch):
    monkeypatch.setitem(zoo.ZOO, "yolov3", model_at(port))
    assert "demo.weights" not in cli("models").stdout
    path = cli("models", "pull", "yolov3").stdout.strip()
    assert path in cli("models").stdout
