"""The permutation tests tell a model that learned nothing from a weak or a good one."""

import numpy as np
import pytest

from harflow import Interval
from harflow.metrics.chance import detect_chance_events, detect_chance_labels

SPAN = Interval(0, 300, "")


def make_events(seed):
    random = np.random.default_rng(seed)
    borders = random.uniform(1, 4, 100).cumsum().reshape(-1, 2).tolist()
    return [Interval(start, end, str(random.choice(list("abc")))) for start, end in borders]


def move_events(events, scale=1.0, offset=0.0):
    moved = (Interval(e.start * scale + offset, e.end * scale + offset, e.label) for e in events)
    return [event for event in moved if event.end < SPAN.end]


@pytest.mark.parametrize(
    ("scale", "offset", "expected"),
    [(1, 0, False), (1, 0.8, False), (1.2, 0, True), (1.02, 0, True), (30, 0, True), (1, 9, True)],
)
def test_events_on_another_clock_are_at_chance(scale, offset, expected):
    timelines = [(SPAN, move_events(e, scale, offset), e) for e in map(make_events, range(4))]
    assert detect_chance_events(timelines) == expected


def test_predicting_nothing_or_one_label_throughout_is_at_chance():
    for predicted in ([], [Interval(0, 300, "a")]):
        assert detect_chance_events([(SPAN, make_events(0), predicted)])


def test_annotations_that_no_shift_changes_raise_no_alarm():
    assert not detect_chance_events([(SPAN, [], make_events(0))])
    assert not detect_chance_events([(SPAN, [Interval(0, 300, "a")], [Interval(0, 90, "a")])])


def test_labels_are_tested_against_their_permutations():
    random = np.random.default_rng(0)
    true = np.repeat(list("abcd"), 30)
    assert detect_chance_labels(true, random.permutation(true))
    weak = np.where(random.random(120) < 0.4, true, random.permutation(true))
    assert not detect_chance_labels(true, weak)


def test_always_predicting_the_majority_class_is_at_chance():
    true = np.repeat(["a", "b"], [90, 10])
    assert detect_chance_labels(true, np.full(100, "a"))


def test_one_class_or_a_few_correct_clips_raise_no_alarm():
    assert not detect_chance_labels(np.array(list("aaaa")), np.array(list("abab")))
    assert not detect_chance_labels(np.array(list("abab")), np.array(list("abab")))
