"""Select the primary actor, or the interacting pair, among the individuals of a recording."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from harflow.core import HarflowError, Skeleton, Tracks
from harflow.preprocessing import anatomy, aspect_ratio
from harflow.preprocessing.anatomy import PoseSample, average_finite, get_presence_mask
from harflow.preprocessing.geometry import compute_length
from harflow.preprocessing.tracklets import merge_tracklets


@dataclass(frozen=True)
class ActorSelectionConfig:
    """The scores of actors and pairs. Lengths are in body sizes; see `measure_movement`."""

    motion_range: tuple[float, float] = (0.2, 0.55)
    """Motion is clipped to this range: less is tracker jitter, and more is no further evidence."""
    travel_threshold: float = 1.4
    """An individual who travels this far is not stationary, and scores half."""
    near_size_ratio: float = 0.8
    """In 2D, this fraction of the largest body size counts as equally near to the camera."""
    ambiguity_ratio: float = 0.7
    """A second individual with this fraction of the best score makes the actor ambiguous."""
    min_span: float = 0.8
    """The fraction of a clip from a persistent individual's first frame to their last."""
    min_coverage: float = 0.4
    """The fraction of a clip's frames in which a persistent individual is visible."""


CONFIG = ActorSelectionConfig()


@dataclass(frozen=True)
class IndividualStatistics:
    """The visibility of one individual, and the results of `measure_movement`."""

    coverage: float = 0
    """The fraction of the non-empty frames in which the individual is visible."""
    is_persistent: bool = False
    """Whether the individual is present throughout the clip."""
    size: float = 0
    motion: float = 0
    travel: float = 0


def measure_individuals(tracks: Tracks) -> list[IndividualStatistics]:
    """Return the statistics of each individual of `tracks`; zeros if it has under 2 frames."""
    mask = get_presence_mask(tracks)
    statistics = [IndividualStatistics()] * len(tracks.individuals)
    for index, visible in enumerate(mask[mask.any(axis=1)].T):
        if len(frames := np.flatnonzero(visible)) >= 2:
            coverage, span = float(visible.mean()), (frames[-1] - frames[0] + 1) / len(visible)
            is_persistent = bool(span >= CONFIG.min_span and coverage >= CONFIG.min_coverage)
            movement = measure_movement(PoseSample.from_tracks(tracks, index))
            statistics[index] = IndividualStatistics(coverage, is_persistent, *movement)
    return statistics


def measure_movement(body: PoseSample) -> tuple[float, float, float]:
    """Measure how large an individual is and how much they move.

    Parameters
    ----------
    body
        Frames of one individual.

    Returns
    -------
    size : float
        A person's trunk length, about 50 cm on an adult, or another body's radius, in the units of
        `body`. All three results are 0 if it cannot be measured.
    motion : float
        The summed distances of the two most mobile joints from their mean positions, in sizes.
    travel : float
        The extent of the centre's path over the floor, in sizes.
    """
    if body.axes == 2 and aspect_ratio.has_normalized_coordinates(body):
        ratio = aspect_ratio.BASE ** aspect_ratio.estimate_exponent(body)
        body = replace(body, positions=body.positions * (ratio, 1))
    joints = dict.fromkeys([*anatomy.select_main_joints(body.joints), "nose", "head"])
    points = body.get_joints(joints)
    visible = np.isfinite(points[..., 0])
    points = points[visible.any(axis=1)][:, visible.any(axis=0)]
    if points.shape[1] < 2 or not (size := _measure_trunk(body) or anatomy.measure_radius(points)):
        return 0, 0, 0
    if len(points) > 4:  # A median of three frames removes spikes. NaN counts as the largest.
        low, high = np.fmin(points[:-2], points[1:-1]), np.maximum(points[:-2], points[1:-1])
        points[1:-1] = np.maximum(low, np.fmin(high, points[2:]))
    offsets = points - average_finite(points)
    amplitudes = np.sort(np.fmax(compute_length(offsets), 0), axis=0)[int(0.95 * len(points))]
    # The median offset follows the whole body, whichever joints are occluded.
    counts = np.isfinite(offsets[..., 0]).sum(axis=1)
    path = np.sort(offsets, axis=1)[np.arange(len(offsets)), counts // 2][counts > 0]
    if anatomy.get_up_sign(anatomy.measure_uprightness(body)):
        path[:, 1] = 0
    travel = compute_length(np.ptp(path, axis=0))
    return size, float(np.sort(amplitudes)[-2:].sum() / size), float(travel / size)


def _measure_trunk(body: PoseSample) -> float:
    """Estimate the trunk length from the least foreshortened bones; 0 if `body` is not human."""
    lengths = np.sort(compute_length(aspect_ratio.compute_scaled_bones(body)), axis=0)
    counts = np.isfinite(lengths).sum(axis=0)
    if len(bones := np.flatnonzero(counts)) < 3:
        return 0
    estimates = np.sort(lengths[(0.9 * counts[bones]).astype(int), bones])
    return float(np.interp(0.75 * (len(bones) - 1), np.arange(len(bones)), estimates))


def score_primary_actor(
    tracks: Tracks, allow_travel: bool = False, weights: Sequence[float] | None = None
) -> np.ndarray:
    """Score how likely each individual is the primary actor.

    The primary actor is visible, moves, stays in one location and, in 2D, is near the camera.

    Parameters
    ----------
    tracks
        A clip or a long recording.
    allow_travel
        Whether to omit the penalty on travel, as for actions that include locomotion.
    weights
        A factor for each individual, such as their area in the image. The default is 1, or 0 for
        an individual whose size cannot be measured.

    Returns
    -------
    ndarray
        (individuals,) non-negative scores.
    """
    people = measure_individuals(tracks)
    near_size = CONFIG.near_size_ratio * max(person.size for person in people)
    scores = np.array(weights or [person.size != 0 for person in people], float)
    for index, person in enumerate(people):
        scores[index] *= person.coverage
        scores[index] *= np.clip(person.motion, *CONFIG.motion_range)
        if tracks.positions.shape[3] == 2 and person.size < near_size:
            scores[index] *= person.size / near_size
        if not allow_travel:
            scores[index] /= 1 + (person.travel / CONFIG.travel_threshold) ** 4
    return scores


def select_actor(tracks: Tracks, allow_travel: bool = False, strict: bool = False) -> Tracks:
    """Select the individual with the highest `score_primary_actor`.

    Parameters
    ----------
    tracks, allow_travel
        As for `score_primary_actor`.
    strict
        Whether an ambiguous actor is an error.

    Returns
    -------
    Tracks
        One individual.

    Raises
    ------
    HarflowError
        If `strict`, and several individuals score about equally.
    """
    if len(tracks.individuals) == 1:
        return tracks
    scores = score_primary_actor(tracks, allow_travel)
    names = np.array(tracks.individuals)[scores >= CONFIG.ambiguity_ratio * scores.max()]
    if strict and len(names) > 1 and scores.any():
        raise HarflowError(
            f"the individuals {', '.join(names[:-1])} and {names[-1]} perform about equally; "
            "select one with --individual NAME, or in the table's `individual` column"
        )
    return tracks.select_individuals(tracks.individuals[scores.argmax()])


def is_pair(tracks: Tracks) -> bool:
    """Return whether exactly two individuals are present throughout `tracks`."""
    people = measure_individuals(tracks) if len(tracks.individuals) > 1 else []
    return sum(person.is_persistent for person in people) == 2


def select_pair(tracks: Tracks) -> Tracks:
    """Select the two individuals that are most often visible together, close and moving.

    Parameters
    ----------
    tracks
        A clip or a long recording. It is returned unchanged if it has at most two individuals.

    Returns
    -------
    Tracks
        The pair in the order of `tracks`, or the primary actor if no two are visible together.
    """
    if len(tracks.individuals) <= 2:
        return tracks
    people = measure_individuals(tracks)
    centres = [average_finite(positions, axis=1) for positions in tracks.positions.swapaxes(0, 1)]

    def score_pair(pair: tuple[int, int]) -> float:
        first, second = (people[index] for index in pair)
        distances = compute_length(centres[pair[0]] - centres[pair[1]])
        distances = distances[np.isfinite(distances)]
        if not (len(distances) and (size := min(first.size, second.size))):
            return 0
        motion = np.clip(max(first.motion, second.motion), *CONFIG.motion_range)
        penalty = 1 + (max(first.travel, second.travel) / (3 * CONFIG.travel_threshold)) ** 4
        return float(len(distances) * motion / penalty / (1 + distances.mean() / size))

    best = max(combinations(range(len(people)), 2), key=score_pair)
    if not score_pair(best):
        return select_actor(tracks)
    return tracks.select_individuals(*(tracks.individuals[index] for index in best))


def select_participants(tracks: Tracks) -> list[Skeleton]:
    """Return the pair or the primary actor of `tracks` without a fitted model, for previews."""
    tracks = merge_tracklets(tracks)
    tracks = select_pair(tracks) if is_pair(tracks) else select_actor(tracks)
    return [tracks.select_individuals(name).skeleton() for name in tracks.individuals]
