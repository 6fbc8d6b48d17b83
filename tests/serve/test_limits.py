"""One client must not be able to exhaust the server. Every server here has a cap on its memory."""

import os
import signal
import socket
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.helpers.runs import wait_for
from tests.serve.conftest import serving

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and /proc")

MEMORY_CAP = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))\n"
USUAL_FILE_LIMIT = "resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))\n"
SHORT_HEADER_TIMEOUT = "from pydarknet.serve import connections; connections.HEADER_SECONDS = 0.3\n"
WAIT_FOR_GATE = """
import pathlib, time
from pydarknet.serve.service import Service
answer = Service._answer
def gated(*arguments):
    with open("begun", "a") as begun:
        begun.write("x")
    while not pathlib.Path("gate").exists():
        time.sleep(0.01)
    return answer(*arguments)
Service._answer = gated
"""
KEY = {"Authorization": "Bearer open"}
FORM_START = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a.jpg"\r\n\r\n'


def capped(*arguments, setup=""):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each of its threads would count towards the cap
    return serving("--threads", 1, *arguments, setup=MEMORY_CAP + setup, env=environment)


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=60)


def upload(url, body, length=None, headers=""):
    """Send a request whose body may be shorter than its declared length, and do not wait for the reply."""
    connection = connect(url)
    head = f"POST /detect HTTP/1.1\r\nHost: x\r\nContent-Length: {length or len(body)}\r\n{headers}\r\n"
    with suppress(ConnectionError):  # the server may refuse it before all of it is sent
        connection.sendall(head.encode() + body)
    return connection


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1000


def assert_stops_cleanly(process):
    process.terminate()
    assert process.stderr.read() == "" and process.wait() in (0, -signal.SIGTERM)


def test_stalled_and_wrong_key_connections_lock_nobody_out(jpeg, requests):
    large = FORM_START + bytes(8_000_000)
    form = "Content-Type: multipart/form-data; boundary=b\r\n"
    kinds = [
        (b"", form),
        (large, form),  # the key might still follow in a field
        (large, form + "Authorization: Bearer wrong\r\n"),
        (large, form + "Authorization: Bearer open\r\n"),
    ]
    with capped("-m", "codes", "--api-key", "open", "--queue", 0) as (process, url):
        expected = requests.post(f"{url}/detect", jpeg, headers=KEY).json()
        before = peak_megabytes(process)
        with ExitStack() as connections:
            for _ in range(50):
                for body, headers in kinds:
                    connections.enter_context(upload(url, body, 30_000_000, headers))
                assert requests.post(f"{url}/detect", jpeg, headers=KEY).json() == expected
                assert requests.post(f"{url}/detect", {"api_key": "open"}, files={"image": jpeg}).ok
        assert peak_megabytes(process) - before < 400  # as docs/serve.md states; the clients sent 1,200 MB
        assert_stops_cleanly(process)


def test_a_wrong_key_in_a_header_is_refused_before_the_body_is_read(tiny):
    with capped("-m", tiny.cfg, "--api-key", "open") as (_, url):
        for headers in ("", "Authorization: Bearer wrong\r\n"):
            with upload(url, b"", 1000, headers) as connection:
                assert connection.recv(12) == b"HTTP/1.1 401"


def test_faulty_forms_do_not_fill_the_log(tiny, requests):
    with capped("-m", tiny.cfg) as (process, url):
        headers = {"Content-Type": "multipart/form-data; boundary=b"}
        for body in (b"no boundary", b"--b\r\n: no name\r\n\r\n", b"--b\r\n\r\n\r\n--b--\r\nmore"):
            assert requests.post(f"{url}/detect", body, headers=headers).status_code == 400
        assert_stops_cleanly(process)


def test_more_silent_connections_than_the_server_can_open_files(tiny, requests):
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with capped("-m", tiny.cfg, setup=USUAL_FILE_LIMIT) as (process, url):
        with ExitStack() as connections:
            for count in range(1030):
                connections.enter_context(connect(url))
                if count % 100 == 29:
                    assert requests.get(f"{url}/health").ok
        assert_stops_cleanly(process)


def test_a_connection_that_sends_no_whole_header_is_closed(tiny):
    with capped("-m", tiny.cfg, setup=SHORT_HEADER_TIMEOUT) as (_, url), connect(url) as silent, connect(url) as slow:
        slow.sendall(b"GET /health HTTP/1.1\r\nHo")
        assert silent.recv(1) == slow.recv(1) == b""


def test_a_threshold_of_zero_with_tiles_stays_within_the_cap(jpeg, requests):
    with capped("-m", "codes") as (process, url):
        before = peak_megabytes(process)
        assert len(requests.post(f"{url}/detect?conf=0.000001&tile=true", jpeg).json()["detections"]) > 100
        for query in ("conf=0&tile=true", "conf=0&nms=0&tile=true"):
            refused = requests.post(f"{url}/detect?{query}", jpeg)
            assert refused.status_code == 413 and "higher confidence threshold" in refused.json()["error"]
        assert peak_megabytes(process) - before < 400


def test_the_queue_drops_clients_that_left_and_sigterm_finishes_the_rest(tiny, photo, requests):
    image = photo.read_bytes()
    with capped("-m", tiny.cfg, "--queue", 1, setup=WAIT_FOR_GATE) as (process, url), upload(url, image) as first:

        def wait_for_active_requests(count):
            wait_for(lambda: f"pydarknet_requests_in_hand {count}.0" in requests.get(f"{url}/metrics").text)

        wait_for(Path("begun").exists)
        with upload(url, image):
            wait_for_active_requests(2)
            refused = requests.post(f"{url}/detect", image)
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        wait_for_active_requests(1)
        process.terminate()
        wait_for(lambda: is_closed(url))
        Path("gate").touch()
        with first.makefile("rb") as reply:
            assert b'"detections"' in reply.read()
        assert process.wait() == 0 and "Traceback" not in process.stderr.read()
    assert Path("begun").read_text() == "x"


def is_closed(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) != 0
