"""The features of `pose`: those of `kernel`, for the primary actor and for a pair in a video."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from harflow.core import Arrays, Skeleton, Tracks
from harflow.features.skeleton.descriptors import describe_pair, describe_skeleton
from harflow.features.stages import stage
from harflow.features.video.landmarks import landmarks
from harflow.pose import tracker, tracks
from harflow.preprocessing.actor_selection import measure_individuals, score_primary_actor
from harflow.preprocessing.anatomy import get_presence_mask


@dataclass(frozen=True)
class PoseFeatureConfig:
    """The people and frames of a video that are described."""

    min_coverage: float = 0.25
    """A person who is visible in a smaller fraction of the frames is ignored."""
    min_frames: int = 3
    """The minimum number of frames of a person, and of a trimmed action."""
    onset_fraction: float = 0.3
    """An action starts when the pose has changed by this fraction of its maximum change."""
    margin: float = 0.5
    """The seconds that are retained before and after an action."""


CONFIG = PoseFeatureConfig()


@stage(landmarks, rule="pose_features")
def pose_features(arrays: Arrays) -> Arrays:
    """Compute the feature blocks of one video.

    Parameters
    ----------
    arrays
        The output of the `landmarks` stage.

    Returns
    -------
    dict
        The blocks of the primary actor (`world_*`, `flat_*`) and of the pair (`pair_*`), which are
        zero if no person is detected; the checksum `networks`; and the flags `body_found`,
        `body_sure`, `two_found` and `individual_selected` (one of two people was selected).
    """
    present = find_present_people(arrays)
    blocks, confident = _build_zero_blocks(), False
    if present.any():
        actor = select_actor_index(arrays, present)
        presence = get_presence_mask(tracks.to_image_tracks(arrays))
        visible = presence[:, actor]
        world = tracks.to_world_tracks(arrays).positions[visible, actor]
        planar = tracks.to_planar_tracks(arrays).positions[visible, actor]
        active = find_active_frames(planar, arrays["times"][visible])
        pair = tracks.to_scene_tracks(arrays).positions[presence[:, present].any(axis=1)]
        pair[:, ~present] = np.nan
        pair = pair if present[0] else pair[:, ::-1]
        blocks = _describe_views(world[active], planar[active], pair)
        confident = np.median(arrays["certainty"][visible, actor]) > tracker.CONFIG.low_certainty
    flags = {"body_found": present.any(), "body_sure": confident, "two_found": present.all()}
    flags["individual_selected"] = arrays.get("selected", False)
    return blocks | {"networks": arrays["networks"]} | {k: np.array(v) for k, v in flags.items()}


def _describe_views(world: np.ndarray, planar: np.ndarray, pair: np.ndarray) -> Arrays:
    views = {
        "world": describe_skeleton(Skeleton(world, tracks.LAYOUT)),
        "flat": describe_skeleton(Skeleton(planar, tracks.LAYOUT)),
        "pair": describe_pair(Tracks(pair, tracks.LAYOUT, tracks.SLOT_NAMES)),
    }
    return {f"{view}_{name}": views[view][name] for view in views for name in views[view]}


@cache
def _build_zero_blocks() -> Arrays:
    pair = np.random.default_rng(0).normal(size=(3, 2, len(tracks.LAYOUT.joints), 3))
    blocks = _describe_views(pair[:, 0], pair[:, 0, :, :2], pair)
    return {name: np.zeros_like(block) for name, block in blocks.items()}


def find_present_people(arrays: Arrays) -> np.ndarray:
    """Return the (2,) mask of the slots that are tracked often enough in the landmark `arrays`."""
    mask = get_presence_mask(tracks.to_image_tracks(arrays))
    return np.asarray(mask.sum(axis=0) >= max(CONFIG.min_frames, CONFIG.min_coverage * len(mask)))


def select_actor_index(arrays: Arrays, present: np.ndarray) -> int:
    """Select the person who is visible, large in the image and moving.

    Travel is not penalized, because the camera may pan.

    Parameters
    ----------
    arrays
        The output of the `landmarks` stage.
    present
        The result of `find_present_people`.

    Returns
    -------
    int
        The slot of the primary actor.
    """
    return int(score_actors(arrays).argmax() if present.all() else present.argmax())


def score_actors(arrays: Arrays) -> np.ndarray:
    """Return the (2,) scores by which `select_actor_index` ranks the slots of `arrays`."""
    areas = [person.size**2 for person in measure_individuals(tracks.to_image_tracks(arrays))]
    return score_primary_actor(tracks.to_world_tracks(arrays), allow_travel=True, weights=areas)


def find_active_frames(poses: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Trim the idle time before and after an action.

    Parameters
    ----------
    poses
        (frames, joints, axes), without gaps.
    times
        (frames,) seconds.

    Returns
    -------
    ndarray
        The (frames,) mask of the action and its margins; all True if that leaves too few frames.
    """
    padded = np.concatenate([poses[:1], poses, poses[-1:]])
    smoothed = np.median([padded[:-2], poses, padded[2:]], axis=0)

    def find_onset(series: np.ndarray) -> int:
        change = np.linalg.norm(series - np.median(series[:3], axis=0), axis=2).max(axis=1)
        return int(np.argmax(change >= CONFIG.onset_fraction * change.max()))

    start, end = sorted([times[find_onset(smoothed)], times[-1 - find_onset(smoothed[::-1])]])
    active = (times >= start - CONFIG.margin) & (times <= end + CONFIG.margin)
    return np.asarray(active | (active.sum() < CONFIG.min_frames))
