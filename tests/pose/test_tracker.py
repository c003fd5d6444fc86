"""The tracker, with coloured boxes for people and a mock in place of the networks."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from harflow.pose.blazepose import JOINTS, Crop, PoseEstimate
from harflow.pose.identities import assign_identities
from harflow.pose.tracker import Tracker

RED, GREEN, BLUE = range(3)
RADIUS = 30
SHAPE = np.random.default_rng(0).uniform((-8, -25), (8, 25), (JOINTS, 2))


class MockNetworks:
    """Mock networks that detect one person per colour; blue has a low certainty."""

    detection_count = 0

    def iter_crops(self, frame):
        for colour in (RED, GREEN, BLUE):
            if (pixels := np.argwhere(frame[..., colour])).size:
                hips = pixels.mean(axis=0)[::-1]
                yield colour, Crop(hips, hips - (0, RADIUS))

    def detect_people(self, frame):
        self.detection_count += 1
        return [crop for _, crop in self.iter_crops(frame)]

    def estimate_pose(self, frame, crop):
        offsets = {
            crop.measure_offset(target): (colour, target)
            for colour, target in self.iter_crops(frame)
        }
        if min(offsets, default=1) >= 1:
            return None
        colour, target = offsets[min(offsets)]
        certainty = 0.9 if colour == BLUE else 1.0
        return PoseEstimate(
            target.hips + SHAPE, np.ones((JOINTS, 3)), np.ones(JOINTS), certainty, target
        )


def track_scenes(scenes, networks=None):
    """Return each individual's (frames, 2) x, from one {colour: x} scene per 0.1 s."""
    tracker = Tracker(networks or MockNetworks())
    for index, scene in enumerate(scenes):
        frame = np.zeros((80, 240, 3), np.uint8)
        for colour, x in scene.items():
            frame[10:70, x - 10 : x + 11, colour] = 255
        tracker.step(index / 10, frame)
    positions = assign_identities(tracker.to_arrays() | {"times": np.arange(len(scenes)) / 10})
    return (positions["picture"][:, :, 0, 0] - SHAPE[0, 0]).round()


def test_identities_persist_after_two_people_leave_and_swap_sides():
    before, after = {RED: 40, GREEN: 200}, {RED: 200, GREEN: 40}
    positions = track_scenes([before] * 10 + [{}] * 20 + [{GREEN: 40}] * 10 + [after] * 10)
    red = int(positions[0, 1] == 40)
    assert_array_equal(positions[:, red], [40] * 10 + [np.nan] * 30 + [200] * 10)
    assert_array_equal(positions[:, 1 - red], [200] * 10 + [np.nan] * 20 + [40] * 20)


def test_identities_persist_when_two_people_cross():
    path = np.arange(20, 221, 5)
    positions = track_scenes([{RED: x, GREEN: 240 - x} for x in path])
    positions = positions[:, np.argsort(positions[0])]
    separated = np.abs(path - 120) > 10
    assert_array_equal(positions[separated], np.column_stack([path, 240 - path])[separated])


def test_the_detector_runs_about_once_a_second_while_one_person_is_tracked():
    networks = MockNetworks()
    assert_allclose(
        track_scenes([{RED: 60 + n} for n in range(50)], networks)[:, 0], range(60, 110)
    )
    assert networks.detection_count <= 2 * 5


def test_a_low_certainty_track_counts_only_without_a_high_certainty_one():
    assert_array_equal(track_scenes([{RED: 40, BLUE: 200}] * 30), [[40, np.nan]] * 30)
    assert_array_equal(track_scenes([{BLUE: 200}] * 30), [[200, np.nan]] * 30)
    late = track_scenes([{BLUE: 200}] * 2 + [{RED: 40, BLUE: 200}] * 28)
    assert_array_equal(late, [[np.nan, np.nan]] * 2 + [[40, np.nan]] * 28)
