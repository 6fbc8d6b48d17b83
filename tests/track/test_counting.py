"""From boxes to ids, events and totals."""

import numpy as np
import pytest

from pydarknet import DarknetError, Detections, Tracker
from pydarknet.track.counting import EventDetector
from pydarknet.track.geometry import Line, Places, Zone
from pydarknet.track.totals import Totals

GATE = Line("gate", (300, 100), (300, 400))
YARD = Zone("yard", ((200, 200), (400, 200), (400, 480), (200, 480)))


def boxes(*feet, score=0.9, class_id=0):
    xyxy = np.array([(x - 20, y - 100, x + 20, y) for x, y in feet], np.float32).reshape(-1, 4)
    scores = np.resize(np.float32(score), len(feet))
    return Detections(xyxy, scores, np.resize(class_id, len(feet)), ["car", "truck"], 640, 480)


def count(frames, places=None):
    places = places or Places((GATE,), (YARD,))
    tracker = Tracker(10)
    events = EventDetector(places, 2.5)
    totals = Totals(places)
    for number, found in enumerate(frames):
        ids = tracker.identify(found)
        tracked = Detections(found.xyxy, found.confidence, found.class_id, found.names, 640, 480, ids)[ids > 0]
        totals.add(events.update(tracked, found.xyxy[ids == 0], number / 10), number / 10)
    return totals.report()


def walk(xs, y=300, **settings):
    return [boxes((x, y), **settings) for x in xs]


def crossings(frames, line=GATE):
    ways = count(frames, Places((line,)))["lines"]["gate"].get("car", {"in": 0, "out": 0})
    return ways["in"], ways["out"]


def test_ids_are_stable_through_a_gap_and_weak_boxes():
    tracker = Tracker(frame_rate=10)
    for step in range(40):
        feet = [(50 + 5 * step, 150), (600 - 5 * step, 400)][: 1 if 10 <= step < 18 else 2]
        tracked = tracker.update(boxes(*feet, score=0.2 if 25 < step < 30 else 0.9))
        assert dict(zip(tracked.track_id, tracked.xyxy[:, 3], strict=True)) == dict(enumerate([y for _, y in feet], 1))
    assert tracked[tracked.track_id == 2].track_id.tolist() == [2]


def test_a_box_seen_once_gets_no_id():
    tracker = Tracker()
    results = [tracker.update(found) for found in (boxes(), boxes((99, 200)), boxes(), boxes())]
    assert [result.track_id.tolist() for result in results] == [[]] * 4


@pytest.mark.parametrize("settings", [{"frame_rate": 0}, {"start_conf": 2}, {"lost_seconds": float("nan")}])
def test_bad_settings(settings):
    with pytest.raises(DarknetError, match=next(iter(settings))):
        Tracker(**settings)


def test_directions():
    assert crossings(walk(range(250, 350, 5))) == (1, 0)
    assert crossings(walk(range(350, 250, -5))) == (0, 1)
    upwards = [boxes((300, y)) for y in range(350, 250, -5)]
    assert crossings(upwards, Line("gate", (0, 300), (640, 300))) == (1, 0)


def test_a_box_that_jitters_on_a_line_counts_once():
    jitter = 300 + np.random.default_rng(0).uniform(-8, 8, 60)
    assert crossings(walk([*range(250, 300, 5), *jitter, *range(305, 350, 5)])) == (1, 0)
    assert crossings(walk([*range(250, 300, 5), *jitter, *range(295, 250, -5)])) == (0, 0)


def test_going_round_a_lines_end_does_not_count():
    assert crossings(walk(range(250, 350, 5), y=440)) == (0, 0)


def test_crossings_at_a_tracks_very_start_and_end():
    assert crossings([boxes(), *walk(range(297, 350, 5))]) == (1, 0)
    assert crossings(walk(range(250, 306, 5)) + [boxes()] * 30) == (1, 0)


def test_dwell_time():
    through = count(walk(range(150, 450, 5)))["zones"]["yard"]["car"]
    assert through == {"entered": 1, "exited": 1, "inside": 0, "dwell_seconds": 4.0, "mean_dwell_seconds": 4.0}
    parked_at_the_edge = count(walk([300] * 51, y=480))["zones"]["yard"]["car"]
    assert (parked_at_the_edge["inside"], parked_at_the_edge["dwell_seconds"]) == (1, 5.0)
    vanished = count(walk([300] * 11) + [boxes()] * 50)["zones"]["yard"]["car"]
    assert (vanished["exited"], vanished["dwell_seconds"]) == (1, 1.0)


def test_an_object_with_two_classes_counts_once_as_the_likelier():
    both = [boxes((x, 300), (x, 300), score=[0.9, 0.8], class_id=[1, 0]) for x in range(220, 350, 5)]
    report = count(walk([210, 215]) + both)
    assert report["tracks"] == {"truck": 1} and report["lines"] == {"gate": {"truck": {"in": 1, "out": 0}}}
