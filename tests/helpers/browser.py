"""Headless browsers, kept to loopback."""

import shutil
from contextlib import contextmanager

from tests.helpers.common import extra, unavailable


@contextmanager
def chromium_page(**settings):
    program = shutil.which("chromium") or unavailable("needs Chromium: see .ci/run")
    only_loopback = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with extra("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=only_loopback)
        try:
            yield browser.new_page(**settings)
        finally:
            browser.close()


@contextmanager
def firefox_page(**settings):
    program = shutil.which("firefox-esr") or unavailable("needs Firefox ESR: see .ci/run")
    # Firefox never uses a proxy for loopback, so a proxy that does not exist stops only its other requests.
    only_loopback = {"network.proxy.type": 1, "network.proxy.failover_direct": False}
    for scheme in ("http", "ssl"):
        only_loopback |= {f"network.proxy.{scheme}": "127.0.0.1", f"network.proxy.{scheme}_port": 1}
    with extra("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.firefox.launch(
            channel="moz-firefox", executable_path=program, firefox_user_prefs=only_loopback
        )
        try:
            yield browser.new_page(**settings)
        finally:
            browser.close()


def seconds_played(video):
    """Play a file to its end."""
    with chromium_page() as page:
        page.goto(video.absolute().as_uri())
        return page.evaluate("""async () => {
            const video = document.querySelector("video");
            Object.assign(video, {muted: true, playbackRate: 4, currentTime: 0});
            await video.play();
            await new Promise((resolve, reject) => Object.assign(video, {onended: resolve, onerror: reject}));
            return video.getVideoPlaybackQuality().totalVideoFrames && video.currentTime;
        }""")
