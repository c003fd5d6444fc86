"""Draw the labels of the active events onto the frames of a video."""

import io
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imread

from harflow.core import Interval
from harflow.core.tracks import TIME_TOLERANCE
from harflow.report.style import DPI, apply_style, get_colour, render_figure, truncate_label

_TEXT_FRACTION, _MIN_TEXT_PIXELS = 1 / 18, 10
"""The text height as a fraction of the frame's shorter side, and its minimum."""


def draw_captions(
    frames: Iterable[tuple[float, np.ndarray]], events: Sequence[Interval], classes: Sequence[str]
) -> Iterator[tuple[float, np.ndarray]]:
    """Draw one line for each active event into the top left corner of each frame.

    Parameters
    ----------
    frames : iterable of (float, ndarray of shape (height, width, 3))
        Times in seconds, in ascending order, and RGB images, which are not modified.
    events : sequence of Interval
    classes : sequence of str
        All labels. A label's index selects its colour.

    Yields
    ------
    (float, ndarray of shape (height, width, 3))
        The time and a captioned copy of each frame.
    """
    pending = deque(sorted(events))
    active: list[Interval] = []
    for time, frame in frames:
        while pending and pending[0].start <= time + TIME_TOLERANCE:
            active.append(pending.popleft())
        active = [event for event in active if time + TIME_TOLERANCE < event.end]
        size = max(round(_TEXT_FRACTION * min(frame.shape[:2])), _MIN_TEXT_PIXELS)
        canvas, top = frame.copy(), 0
        for label, individual in sorted({(event.label, event.individual) for event in active}):
            text = ": ".join(truncate_label(name) for name in (individual, label) if name)
            caption = _render_caption(text, get_colour(classes.index(label)), size)
            corner = canvas[top : top + caption.shape[0], : caption.shape[1]]
            corner[:] = caption[: corner.shape[0], : corner.shape[1]]
            top += len(caption)
        yield time, canvas


@cache
@apply_style
def _render_caption(text: str, colour: str, size: int) -> np.ndarray:
    """Render a square of `colour` and white `text` on black as RGB. `size` is in pixels."""
    figure = Figure(dpi=DPI, facecolor="black")
    font = {"size": size * 72 / DPI, "va": "center"}
    square = figure.text(0, 0.5, "■ ", font, color=colour).get_window_extent()
    figure.text(square.width / figure.bbox.width, 0.5, text, font, color="white")
    png = render_figure(figure, "png", bbox_inches="tight", pad_inches=0.25 * size / DPI)
    return (255 * imread(io.BytesIO(png))[..., :3]).round().astype(np.uint8)
