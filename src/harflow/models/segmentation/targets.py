"""One layer's events as steps. An event is a row of first step, step after the last, and label."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harflow.core import Interval
from harflow.preprocessing.resampling import Steps

PARTS = 3
"""Each event, and each pause, has a beginning, a middle and an end, learned separately."""
BACKGROUND = 0
"""Labels count from 1."""


@dataclass(frozen=True)
class Targets:
    """The events of one layer in a recording of `length` steps."""

    events: np.ndarray
    """(events, 3), sorted and disjoint."""
    length: int

    @cached_property
    def parts(self) -> np.ndarray:
        """For each step, `PARTS` × its label + its part."""
        borders = np.unique([0, *self.events[:, :2].ravel(), self.length])
        labels = np.full(len(borders) - 1, BACKGROUND)
        labels[np.searchsorted(borders, self.events[:, 0])] = self.events[:, 2]
        segment = np.repeat(np.arange(len(labels)), np.diff(borders))
        progress = (np.arange(self.length) + 0.5 - borders[segment]) / np.diff(borders)[segment]
        return PARTS * labels[segment] + (PARTS * progress).astype(int)

    def slice_steps(self, steps: slice) -> Targets:
        """Return the targets within `steps`, counted from its start."""
        events = self.events.copy()
        events[:, :2] = events[:, :2].clip(steps.start, steps.stop) - steps.start
        return Targets(events[events[:, 1] > events[:, 0]], steps.stop - steps.start)


def encode_targets(events: Sequence[Interval], labels: Sequence[str], steps: Steps) -> Targets:
    """Convert the `events` with `labels` to `steps`. Where two overlap, the shorter one counts."""
    selected = sorted((e for e in events if e.label in labels), key=lambda e: e.start - e.end)
    times = steps.times
    indices = np.full(len(steps), -1)
    for number, event in enumerate(selected):
        indices[slice(*np.searchsorted(times, (event.start, event.end)))] = number
    starts = np.flatnonzero(np.diff(indices, prepend=-2))
    numbers = np.array([labels.index(event.label) + 1 for event in selected] + [BACKGROUND])
    rows = np.stack([starts, np.append(starts[1:], len(steps)), numbers[indices[starts]]], axis=1)
    return Targets(rows[rows[:, 2] != BACKGROUND], len(steps))
