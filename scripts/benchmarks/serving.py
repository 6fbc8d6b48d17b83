"""Compare `pydarknet serve` with `Detector.stream` on your PHOTOS, then load-test it with valid and invalid requests.

\b
pip install '.[serve]'
python -m scripts.benchmarks.serving PHOTOS
"""

import json
import random
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import click

from pydarknet import Detector
from pydarknet.pipeline.records import detections_record
from pydarknet.support.system import usable_cores
from scripts.benchmarks.timing import describe_machine, race, resident_megabytes


@contextmanager
def server(*options: str) -> Iterator[tuple[int, int]]:
    """Start a server, and yield its process id and its port."""
    command = [sys.executable, "-m", "pydarknet", "serve", "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            matches = (re.search(r"1:(\d+)$", line) for line in process.stderr)
            port = next(int(match[1]) for match in matches if match)
            yield process.pid, port
        finally:
            process.terminate()


def post(connection: HTTPConnection, body: bytes) -> tuple[int, dict[str, object]]:
    connection.request("POST", "/detect", body)
    reply = connection.getresponse()
    return reply.status, json.loads(reply.read())


def compare(detector: Detector, jpegs: Sequence[bytes]) -> None:
    clients = 2 * usable_cores()
    with server() as (_, port), ThreadPoolExecutor(clients) as pool:

        def client(first: int) -> None:
            with closing(HTTPConnection("127.0.0.1", port)) as connection:
                assert all(post(connection, jpeg)[0] == 200 for jpeg in jpegs[first::clients])

        times = race(
            {"stream": lambda: [*detector.stream(jpegs)], "serve": lambda: [*pool.map(client, range(clients))]}
        )
    rates = {name: 1000 * len(jpegs) / milliseconds for name, milliseconds in times.items()}
    share = rates["serve"] / rates["stream"]
    print(
        f"serve handles {rates['serve']:.0f} images per second, which is {share:.0%} of stream's {rates['stream']:.0f}."
    )


def load(detector: Detector, jpegs: Sequence[bytes], clients: int, seconds: float) -> None:
    good = [(jpeg, 200, {"source": "image"} | detections_record(detector.detect(jpeg))) for jpeg in jpegs]
    bad = [(b"<html>", 400, None), (jpegs[0][:2000], 400, None), (bytes(3_000_000), 413, None)]
    deadline = time.monotonic() + seconds

    def client(seed: int) -> Counter[int]:
        choices = random.Random(seed)
        statuses: Counter[int] = Counter()
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            while time.monotonic() < deadline:
                body, expected, record = choices.choice(bad if choices.random() < 0.2 else good)
                status, reply = post(connection, body)
                assert status in (expected, 503) and (reply == record if status == 200 else reply["error"])
                statuses[status] += 1
                time.sleep(0.2 if status == 503 else 0)
        return statuses

    with (
        server("--max-megabytes", "2", "--queue", str(clients * 3 // 4)) as (pid, port),
        ThreadPoolExecutor(clients) as pool,
    ):
        results = pool.map(client, range(clients))
        memory = []
        while time.monotonic() < deadline:
            time.sleep(1)
            memory.append(resident_megabytes(pid))
        statuses = sum(results, Counter[int]())
    quarter = len(memory) // 4
    second = statistics.median(memory[quarter : 2 * quarter])
    last = statistics.median(memory[-quarter:])
    print(f"Replies to {clients} clients in {seconds:g} s, counted by HTTP status: {dict(statuses)}")
    print(f"The server used {second:.0f} MB in the second quarter of the test, and {last:.0f} MB in the last quarter.")


@click.command(help=__doc__)
@click.argument("photos", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--clients", default=64, show_default=True, help="Use this many clients in the load test.")
@click.option("--seconds", default=60.0, show_default=True, help="Run the load test for this many seconds.")
def main(photos: Path, clients: int, seconds: float) -> None:
    print(describe_machine())
    jpegs = [path.read_bytes() for path in sorted(photos.glob("*.jpg"))]
    detector = Detector()
    compare(detector, jpegs * 2)
    load(detector, jpegs, clients, seconds)


if __name__ == "__main__":
    main()
