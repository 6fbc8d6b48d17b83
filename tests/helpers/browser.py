"""Headless Chromium, kept to loopback."""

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
