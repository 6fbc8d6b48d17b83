"""Live sources on loopback, which a test can make drop, stall or send rubbish."""

import http.server
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from pydarknet.media.opencv import cv2


class MjpegCamera(http.server.ThreadingHTTPServer):
    """Each connection follows the next of `scripts`: a list of frames, raw bytes, and seconds to stay silent."""

    def __init__(self, *scripts, rate=20):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scripts = iter(scripts)
        self.rate = rate
        self.stopped = threading.Event()
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/live"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.stopped.set()
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        script = next(self.server.scripts, 503)
        if isinstance(script, int):
            self.send_error(script)
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        due = time.monotonic()
        with suppress(OSError):
            for step in script:
                due += step if isinstance(step, float) else 1 / self.server.rate
                if not isinstance(step, float):
                    self._send(step if isinstance(step, bytes) else cv2.imencode(".jpg", step)[1].tobytes())
                if self.server.stopped.wait(due - time.monotonic()):
                    return

    def _send(self, jpeg):
        self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg))

    def log_message(self, *_):
        pass


@contextmanager
def rtsp_camera(port=0, source="videotestsrc is-live=true ! video/x-raw,width=160,height=120,framerate=10/1"):
    """GStreamer's RTSP server, which Debian's own Python can load. Yields its process and its port."""
    script = Path(__file__).with_name("rtsp_server.py")
    with subprocess.Popen(["/usr/bin/python3", script, str(port), source], stdout=subprocess.PIPE) as server:
        try:
            yield server, int(server.stdout.readline())
        finally:
            server.kill()


def has_rtsp_server():
    probe = ["/usr/bin/python3", "-c", "import gi; gi.require_version('GstRtspServer', '1.0')"]
    return Path(probe[0]).exists() and subprocess.run(probe, capture_output=True).returncode == 0
