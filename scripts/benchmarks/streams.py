"""Run `pydarknet track` on two MJPEG and two RTSP streams on loopback, and print its delay and memory each minute.

\b
apt-get install python3-gi gir1.2-gst-rtsp-server-1.0 gstreamer1.0-plugins-{base,good,ugly}
python -m scripts.benchmarks.streams
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from importlib import import_module
from itertools import cycle

import click

from pydarknet.media.opencv import cv2
from scripts.benchmarks.timing import describe_machine, resident_megabytes
from scripts.scenes.make_belt import belt_frames

_BALL = "videotestsrc is-live=true pattern=ball ! video/x-raw,width=640,height=360,framerate=10/1"


def watch(urls: list[str], minutes: int, out: str) -> None:
    """Track the streams. The delay is the time from a frame's arrival until its record is printed."""
    options = ["-m", "codes", "--line", "gate=320,0,320,360", "--segment", "120", "--format", "jsonl", "-q", "-o", out]
    with subprocess.Popen([sys.executable, "-m", "pydarknet", "track", *urls, *options], stdout=subprocess.PIPE) as run:
        assert run.stdout
        for minute in range(1, minutes + 1):
            delays = []
            end = time.monotonic() + 60
            while time.monotonic() < end:
                record = json.loads(run.stdout.readline())
                delays.append(time.time() - datetime.fromisoformat(record["clock"]).timestamp())
            delay = f"delay {1000 * statistics.median(delays):.0f} ms"
            print(f"minute {minute}: {len(delays)} frames, {delay}, {resident_megabytes(run.pid):.0f} MB", flush=True)
        run.terminate()
        run.communicate()


@click.command(help=__doc__)
@click.option("--minutes", default=10, show_default=True, help="Run for this many minutes.")
def main(minutes: int) -> None:
    print(describe_machine())
    servers = import_module("tests.helpers.streams")
    jpegs = [cv2.imencode(".jpg", image)[1].tobytes() for image in belt_frames()]
    with (
        servers.MjpegCamera(cycle(jpegs), cycle(jpegs), rate=10) as mjpeg,
        servers.rtsp_camera(source=_BALL) as (_, port),
        tempfile.TemporaryDirectory() as out,
    ):
        watch([mjpeg.url] * 2 + [f"rtsp://127.0.0.1:{port}/live"] * 2, minutes, out)


if __name__ == "__main__":
    main()
