"""Detect a timeline model that is at chance level on its held-out groups."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from harflow.core import Arrays, Interval
from harflow.metrics.chance import CHANCE_ALARM, Timeline, detect_chance_events

if TYPE_CHECKING:
    from harflow.models.segmentation.held_out import HeldOutChunk

CHANCE_KEY = "is_at_chance"
"""The key of `detect_chance_level`'s result in the state. A model of 0.2.0 lacks it."""
MIN_TIMELINES = 3
"""With fewer recordings, each chunk is shifted separately: too many shifts of a whole recording
would be near 0, and leave it aligned."""


def estimate_chance_warning(state: Arrays) -> str:
    """Return the alarm for a trained timeline's `state` that is at chance level, or else ""."""
    return CHANCE_ALARM["timelines"] if state.get(CHANCE_KEY, False) else ""


def detect_chance_level(layer_chunks: Sequence[Sequence[HeldOutChunk]]) -> bool:
    """Test each layer's held-out chunks against circular shifts of their true events."""
    chunks = list(zip(*layer_chunks, strict=True))
    views = [list(run) for _, run in groupby(chunks, lambda layers: layers[0].view_index)]
    if len(views) < MIN_TIMELINES:
        views = [[chunk] for chunk in chunks]
    return detect_chance_events([_join_chunks(view_chunks) for view_chunks in views])


def _join_chunks(view_chunks: Sequence[Sequence[HeldOutChunk]]) -> Timeline:
    """Concatenate one view's chunks, given for each layer, to a timeline in units of steps."""
    true: list[Interval] = []
    predicted: list[Interval] = []
    offset = 0
    for chunks in view_chunks:
        for number, chunk in enumerate(chunks):
            true += _iter_intervals(chunk.true, offset, number)
            predicted += _iter_intervals(chunk.decoded.events, offset, number)
        offset += chunks[0].steps.stop - chunks[0].steps.start
    return Interval(0, offset, ""), true, predicted


def _iter_intervals(events: np.ndarray, offset: int, layer_index: int) -> Iterator[Interval]:
    for start, end, label in events.tolist():
        yield Interval(offset + start, offset + end, f"{layer_index}/{label}")
