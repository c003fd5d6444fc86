"""Convert the arrays of the `landmarks` stage to `Tracks`.

The functions read `picture`, (frames, 2, joints, 2) in pixels, and `world`, (frames, 2, joints, 3)
in metres. Both are NaN where a slot is empty.
"""

from dataclasses import replace

import numpy as np

from harflow.core import Arrays, HarflowError, Layout, Tracks
from harflow.io.keypoints.joints import MEDIAPIPE
from harflow.preprocessing.imputation import interpolate_frames

LAYOUT = Layout(MEDIAPIPE)
SLOT_NAMES = ("0", "1")
POSE_KEYS = ("picture", "world", "visibility", "certainty")
"""The (frames, 2, ...) arrays."""
UPRIGHT = np.array([1, -1, -1])
"""A half turn about x, after which y is up and z points at the camera."""
HIPS = [MEDIAPIPE.index("left_hip"), MEDIAPIPE.index("right_hip")]


def get_slot(individual: str) -> int:
    """Return the index of `individual` in `SLOT_NAMES`, or raise `HarflowError`."""
    if individual not in SLOT_NAMES:
        raise HarflowError(
            f"no individual {individual!r}; the individuals of a video are 0, who fills more of "
            "it, and 1"
        )
    return SLOT_NAMES.index(individual)


def mask_detections(landmarks: Arrays, mask: np.ndarray) -> Arrays:
    """Return `landmarks` with NaN outside `mask`, of shape (frames, 2) or (2,)."""
    masked = {key: landmarks[key].copy() for key in POSE_KEYS}
    for array in masked.values():
        array[~np.broadcast_to(mask, array.shape[:2])] = np.nan
    return landmarks | masked


def select_individual(landmarks: Arrays, individual: str) -> Arrays:
    """Return `landmarks` with the other slot empty, and with the flag `selected`."""
    slot = get_slot(individual)
    detected = np.isfinite(landmarks["certainty"]).any(axis=0)
    if detected.any() and not detected[slot]:
        other = SLOT_NAMES[1 - slot]
        raise HarflowError(f"no individual {individual!r} is detected, only {other!r}")
    masked = mask_detections(landmarks, np.arange(2) == slot)
    return masked | {"selected": np.array(detected.all())}


def select_frames(landmarks: Arrays, frames: np.ndarray) -> Arrays:
    """Return the tracked frames of `landmarks` that the mask or the indices `frames` select."""
    return landmarks | {key: landmarks[key][frames] for key in ("times", *POSE_KEYS)}


def to_image_tracks(landmarks: Arrays) -> Tracks:
    """Return `landmarks` in pixels, with y down and the visibility as confidence."""
    positions = landmarks["picture"].astype(float)
    return Tracks(positions, LAYOUT, SLOT_NAMES, landmarks["times"], landmarks["visibility"])


def to_world_tracks(landmarks: Arrays) -> Tracks:
    """Return `landmarks` in metres from a person's hips, y up, invariant to pan and zoom."""
    return Tracks(landmarks["world"] * UPRIGHT, LAYOUT, SLOT_NAMES, landmarks["times"])


def to_planar_tracks(landmarks: Arrays) -> Tracks:
    """Return `landmarks` as `to_world_tracks` does, but in 2D from the more precise pixels."""
    centred = landmarks["picture"] - landmarks["picture"][:, :, HIPS].mean(axis=2, keepdims=True)
    positions = centred * estimate_pixel_size(landmarks)[..., None, None] * UPRIGHT[:2]
    return Tracks(positions, LAYOUT, SLOT_NAMES, landmarks["times"])


def estimate_pixel_size(landmarks: Arrays) -> np.ndarray:
    """Return the (frames, people) metres per pixel, from the spread of the `landmarks`."""
    world, image = (landmarks[key][..., :2].var(axis=2).sum(axis=2) for key in ("world", "picture"))
    return np.asarray(np.sqrt(world / image))


def to_scene_tracks(landmarks: Arrays) -> Tracks:
    """Return the world tracks of `landmarks`, translated to their image positions at one depth."""
    tracks, pixels = to_world_tracks(landmarks), landmarks["picture"]
    visible = np.isfinite(pixels[:, :, 0, 0])
    if not visible.any():
        return tracks
    hips = pixels[:, :, HIPS].mean(axis=2, keepdims=True)
    shifts = (hips - hips[visible].mean(0)) * np.median(estimate_pixel_size(landmarks)[visible])
    return replace(tracks, positions=tracks.positions + np.insert(shifts, 2, 0, axis=3) * UPRIGHT)


def interpolate_tracks(tracks: Tracks, times: np.ndarray) -> Tracks:
    """Interpolate positions and confidences linearly; next to a gap, use the nearest frame.

    Parameters
    ----------
    tracks
        Tracks with times.
    times
        (frames,) increasing seconds.

    Returns
    -------
    Tracks
        One frame for each of `times`.
    """
    assert tracks.times is not None
    indices = np.interp(times, tracks.times, np.arange(len(tracks)))

    def sample_values(values: np.ndarray) -> np.ndarray:
        linear, nearest = interpolate_frames(values, indices), values[indices.round().astype(int)]
        linear[indices % 1 == 0] = np.nan  # Copy a tracked frame without rounding errors.
        return np.where(np.isnan(linear), nearest, linear)

    positions = sample_values(tracks.positions)
    confidence = None if tracks.confidence is None else sample_values(tracks.confidence)
    return replace(tracks, positions=positions, times=times, confidence=confidence)
