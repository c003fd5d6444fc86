"""Seeded properties of the identity linker, on detections and on tracklets."""

from itertools import pairwise

import numpy as np
import pytest
from figures import FRAMES, make_action, make_clip, mask_outside, shift_x
from numpy.testing import assert_array_equal

from harflow.preprocessing.tracklets import TrackletConfig, merge_tracklets
from harflow.utils.linking import link_detections, link_observations

pytestmark = pytest.mark.parametrize("seed", range(5))


def test_linker_partitions_observations_within_gate_and_timeout(seed):
    random = np.random.default_rng(seed)
    batches = [[(time, x) for x in random.random(random.integers(1, 4))] for time in range(40)]

    def compute_costs(identities, batch):
        return np.array([[abs(identity[-1][1] - x) for _, x in batch] for identity in identities])

    identities = link_observations(batches, compute_costs, 0.1, lambda a, b: b[0] - a[0] <= 3)
    observations = sorted(observation for batch in batches for observation in batch)
    assert sorted(item for identity in identities for item in identity) == observations
    assert 3 < len(identities) < len(observations)
    for identity in identities:
        assert all(0 < b[0] - a[0] <= 3 and abs(b[1] - a[1]) < 0.1 for a, b in pairwise(identity))


def test_shuffled_detections_recover_their_identities(seed):
    random = np.random.default_rng(seed)
    people = np.stack([shift_x(make_action("wave", seed + i), 3 * i) for i in range(3)], axis=1)
    frames = np.repeat(np.arange(FRAMES), 3)
    expected = random.permuted(np.tile(np.arange(3), (FRAMES, 1)), axis=1).ravel()
    assert_array_equal(link_detections(people[frames, expected], frames), expected)


def test_renamed_tracklets_are_merged_in_any_order(seed):
    random = np.random.default_rng(seed)
    people = [shift_x(make_action("wave", seed + i), 3 * i) for i in range(2)]
    tracklets = {}
    for name, positions in zip("ab", people, strict=True):
        boundaries = [0, *np.sort(random.choice(np.arange(1, FRAMES), 3, replace=False)), FRAMES]
        for start, end in pairwise(boundaries):
            tracklets[f"{name}{start}"] = mask_outside(positions, start, end)
    names = random.permutation(list(tracklets)).tolist()
    merged = merge_tracklets(make_clip(*map(tracklets.get, names), names=names).tracks)
    assert merged.individuals == tuple(name for name in names if name in ("a0", "b0"))
    assert_array_equal(merged.select_individuals("a0", "b0").positions, np.stack(people, axis=1))


def test_tracklets_outside_the_gate_remain_separate(seed):
    positions, gap = make_action(None, seed), seed + 2
    first, second = mask_outside(positions, 0, 5), mask_outside(positions, 4 + gap, FRAMES)
    near, far = make_clip(first, second).tracks, make_clip(first, shift_x(second, 3)).tracks
    assert merge_tracklets(near, TrackletConfig(max_gap=gap / 20)).individuals == ("0",)
    assert merge_tracklets(near, TrackletConfig(max_gap=(gap - 1) / 20)) is near
    assert merge_tracklets(far) is far


def test_tracklets_may_overlap_briefly(seed):
    positions = make_action("wave", seed)
    first, second = mask_outside(positions, 0, 10), mask_outside(positions, 9 - seed, FRAMES)
    assert_array_equal(merge_tracklets(make_clip(first, second).tracks).positions[:, 0], positions)
    assert len(merge_tracklets(make_clip(first, shift_x(second, 0.5)).tracks).individuals) == 2


def test_returns_are_linked_up_to_the_capacity(seed):
    positions = np.tile(make_action("wave", seed), (10, 1, 1))
    first, second = mask_outside(positions, 0, 50), mask_outside(shift_x(positions, 3), 150, 200)
    assert merge_tracklets(make_clip(first, second).tracks, capacity=1).individuals == ("0",)
    pair = make_clip(first, shift_x(positions, 6), second).tracks
    assert merge_tracklets(pair, capacity=1) is pair
    merged = merge_tracklets(pair, capacity=2)
    assert merged.individuals == ("0", "1")
    assert_array_equal(merged.positions[:, 0], np.fmax(first, second))


def test_proper_names_are_not_linked(seed):
    positions = np.tile(make_action("wave", seed), (3, 1, 1))
    tracklets = [mask_outside(positions, start, start + FRAMES) for start in (0, 20, 40)]
    tracks = make_clip(*tracklets, names=["ana", "track_3", "ben"]).tracks
    assert merge_tracklets(tracks, capacity=1).individuals == ("ana", "ben")
