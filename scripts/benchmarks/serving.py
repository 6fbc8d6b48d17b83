"""Time `pydarknet serve` on your PHOTOS against `Detector.stream`, and then load it with good and bad requests.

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
from scripts.benchmarks.timing import detections_record_machine, race, resident_megabytes


@contextmanager
def server(*options: str) -> Iterator[tuple[int, int]]:
    """Its process id and its port."""
    command = [sys.executable, "-m", "pydarknet", "serve", "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            yield process.pid, int(next(filter(None, (re.search(r"1:(\d+)$", line) for line in process.stderr)))[1])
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
    print(f"Images a second: stream {rates['stream']:.0f}, serve {rates['serve']:.0f}; {share:.0%}")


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
                time.sleep(0.2 * (status == 503))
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
    second, last = statistics.median(memory[quarter : 2 * quarter]), statistics.median(memory[-quarter:])
    print(f"{clients} clients for {seconds:g} s, by status: {dict(statuses)}")
    print(f"Memory: {second:.0f} MB in the second quarter, {last:.0f} MB in the last")


@click.command(help=__doc__)
@click.argument("photos", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--clients", default=64, show_default=True)
@click.option("--seconds", default=60.0, show_default=True)
def main(photos: Path, clients: int, seconds: float) -> None:
    print(detections_record_machine())
    jpegs = [path.read_bytes() for path in sorted(photos.glob("*.jpg"))]
    detector = Detector()
    compare(detector, jpegs * 2)
    load(detector, jpegs, clients, seconds)


if __name__ == "__main__":
    main()
