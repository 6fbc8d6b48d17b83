"""rtsp_server.py PORT SOURCE: serves a GStreamer source as H.264 at rtsp://127.0.0.1:PORT/live, and prints the port."""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtsp", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtsp, GstRtspServer  # noqa: E402

Gst.init(None)
encoder = "videoconvert ! x264enc tune=zerolatency speed-preset=ultrafast key-int-max=10"
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(f"( {sys.argv[2]} ! {encoder} ! rtph264pay name=pay0 config-interval=-1 )")
factory.set_shared(True)
factory.set_protocols(GstRtsp.RTSPLowerTrans.TCP)  # so that nothing listens beyond loopback
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=sys.argv[1])
server.get_mount_points().add_factory("/live", factory)
server.attach(None)
print(server.get_bound_port(), flush=True)
GLib.MainLoop().run()
