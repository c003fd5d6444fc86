"""Re-identification: keep a person in one slot after the pose tracker loses them or restarts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harflow.core import Arrays
from harflow.utils.linking import Assignment, link_observations

type Tracklet = tuple[np.ndarray, int]
"""Frame indices and the slot that is tracked in them. There are no frames if the slot is empty."""


@dataclass(frozen=True)
class IdentityConfig:
    """The cost of assigning a tracklet to a person. The position's cost lies in [0, 1]."""

    position_timeout: float = 1.0
    """The seconds for which a person's last position predicts where they reappear."""
    unknown_position_cost: float = 0.5
    """The position's cost before the first tracklet and after `position_timeout`."""
    colour_weight: float = 2.0
    """The weight of the distance between clothing colours, relative to the position's cost."""


CONFIG = IdentityConfig()


def assign_identities(landmarks: Arrays) -> Arrays:
    """Swap the two slots wherever that matches clothing colours and positions better.

    There are two identities only if both slots are tracked in some frame.

    Parameters
    ----------
    landmarks
        The tracker's arrays, each (frames, 2, ...), and `times`, (frames,) in seconds. `track`
        holds the track IDs, with 0 for an empty slot.

    Returns
    -------
    dict
        The same arrays with one person in each slot, by descending total area in the image.
    """
    track_ids = landmarks["track"]
    visible = track_ids > 0
    if not visible.any():
        return landmarks
    swapped = ~visible[:, 0]
    if visible.all(axis=1).any():
        continued = ((track_ids[1:] == track_ids[:-1]) & visible[1:]).any(axis=1)
        segments = np.split(np.arange(len(visible)), np.flatnonzero(~continued) + 1)
        for person, tracklets in enumerate(_link_segments(landmarks, visible, segments)):
            for frames, slot in tracklets:
                swapped[frames] = slot != person
    order = np.where(swapped[:, None], [1, 0], [0, 1])
    areas = np.nan_to_num(landmarks["picture"].var(axis=2).sum(axis=2))
    total_areas = np.take_along_axis(areas, order, axis=1).sum(axis=0)
    index = np.arange(len(order))[:, None], order[:, np.argsort(-total_areas, kind="stable")]
    return {name: array[index] if array.ndim > 1 else array for name, array in landmarks.items()}


def _link_segments(
    landmarks: Arrays, visible: np.ndarray, segments: list[np.ndarray]
) -> list[list[Tracklet]]:
    """Return the tracklets of both people. A segment holds frames that some track connects."""
    times, points, colours = landmarks["times"], landmarks["picture"], landmarks["colours"]
    reference_frames = max(segments, key=lambda frames: visible[frames].all(axis=1).sum())
    reference_colours = np.nanmean(colours[reference_frames], axis=0)

    def compute_position_cost(history: list[Tracklet], frame: int, slot: int) -> float:
        last = next(((frames[-1], i) for frames, i in reversed(history) if len(frames)), None)
        if last is None or times[frame] - times[last[0]] > CONFIG.position_timeout:
            return CONFIG.unknown_position_cost
        distance = np.linalg.norm(points[frame, slot].mean(axis=0) - points[last].mean(axis=0))
        return min(float(2 * distance / np.ptp(points[frame, slot], axis=0).max()), 1.0)

    def compute_costs(people: list[list[Tracklet]], batch: Sequence[Tracklet]) -> np.ndarray:
        costs = np.zeros((2, 2))
        for person, history in enumerate(people):
            for frames, slot in batch:
                if len(frames):
                    difference = colours[frames, slot].mean(axis=0) - reference_colours[person]
                    cost = compute_position_cost(history, frames[0], slot)
                    costs[person, slot] = cost + CONFIG.colour_weight * np.linalg.norm(difference)
        return costs

    occupied = (frames for frames in segments if visible[frames].any())
    batches = ([(frames[visible[frames, slot]], slot) for slot in (0, 1)] for frames in occupied)
    return link_observations(batches, compute_costs, initial_count=2, solve=_solve_swap)


def _solve_swap(costs: np.ndarray) -> Assignment:
    """Return the cheaper matching of a (2, 2) matrix; on a tie, the one that swaps nothing."""
    return enumerate((1, 0) if costs[::-1].trace() < costs.trace() else (0, 1))
