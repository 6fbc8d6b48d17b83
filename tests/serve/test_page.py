import pytest

from pydarknet import Detector
from tests.helpers.browser import chromium_page
from tests.helpers.common import ROOT
from tests.serve.conftest import serving

SAMPLE = ROOT / "docs/sample.jpg"
HAND_OVER = """([kind, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], "a.jpg"));
    const Event = kind === "drop" ? DragEvent : ClipboardEvent;
    document.dispatchEvent(new Event(kind, {dataTransfer: data, clipboardData: data}));
}"""


def test_from_an_image_to_its_boxes_on_a_phone(url):
    found = Detector("codes").detect(SAMPLE)
    with chromium_page(viewport={"width": 360, "height": 700}) as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(url)
        page.set_input_files("#file", SAMPLE)
        page.wait_for_selector(".box")
        assert sorted(page.locator(".box").all_inner_texts()) == sorted(f"{b.name} {b.confidence:.0%}" for b in found)
        image, best = (page.locator(each).last.bounding_box() for each in ("#image", ".box"))
        assert (best["x"] - image["x"]) / image["width"] == pytest.approx(found[0].x1 / found.width, abs=0.01)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        page.select_option("#model", "first")
        page.fill("#conf", "0.9")
        page.wait_for_selector(".box")
        assert page.locator(".box").count() == len(Detector("codes-v1").detect(SAMPLE, 0.9))
        assert page.inner_text("#curl") == f"curl -F image=@photo.jpg '{url}/detect?model=first&conf=0.9'"
        page.evaluate(HAND_OVER, ["paste", [*b"<html>"]])
        assert "HTML web page" in page.wait_for_selector("#status.error").inner_text()
        page.evaluate(HAND_OVER, ["drop", [*SAMPLE.read_bytes()]])
        assert page.wait_for_selector(".box") and all(each.startswith((url, "blob:", "data:")) for each in asked)


def test_names_stay_text_and_a_key_is_asked_for(tiny, photo):
    tiny.names.write_text("<img src=x>\n" * 3)
    with serving("-m", tiny.cfg, "--api-key", "open") as (_, url), chromium_page() as page:
        page.goto(url)
        page.fill("#key", "open")
        page.press("#key", "Enter")
        page.wait_for_selector("#model option", state="attached")
        page.set_input_files("#file", photo)
        assert page.wait_for_selector(".box").inner_text().startswith("<img src=x>")
        assert page.locator("img").count() == 1 and "open" not in page.inner_text("#curl")
