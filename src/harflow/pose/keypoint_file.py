"""The CSV files of `harflow pose`, written from and read as the arrays of the pose stage.

A model that was trained on video reads all joints, so they are read whatever their visibility.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from harflow.core import Arrays, HarflowError
from harflow.io.keypoints.joints import MEDIAPIPE
from harflow.io.keypoints.writer import write_keypoints
from harflow.pose import tracks as pose_tracks
from harflow.pose.tracks import HIPS, SLOT_NAMES, UPRIGHT
from harflow.utils.filesystem import open_text
from harflow.utils.outputs import get_relative_path, read_inputs

VIDEO_PREFIX = "video:"
MAX_HEADER_LENGTH = 10_000
MAX_MATCH_DISTANCE = 0.5
"""A file's pose is a detection's if their median joint distance is lower, in body radii."""


def write_pose_file(landmarks: Arrays, world: bool, path: Path) -> None:
    """Write `landmarks` to `path`: in metres in the scene if `world`, and else in pixels."""
    tracks = pose_tracks.to_image_tracks(landmarks)
    if world:
        tracks = replace(pose_tracks.to_scene_tracks(landmarks), confidence=tracks.confidence)
    count = 2 if np.isfinite(landmarks["certainty"][:, 1]).any() else 1
    write_keypoints(path, [tracks.select_individuals(*SLOT_NAMES[:count])], 4 if world else 2)


def get_video_id(directory: Path, video: Path) -> str:
    """Return the input that `write_outputs` records for the file of `video` in `directory`."""
    return VIDEO_PREFIX + get_relative_path(directory, video)


def find_source_video(path: Path) -> Path | None:
    """Return the video file that `harflow pose` wrote `path` for, if it has not moved."""
    inputs = read_inputs(path.parent).get(path.name, ())
    names = (name.removeprefix(VIDEO_PREFIX) for name in inputs if name.startswith(VIDEO_PREFIX))
    return next((path.parent / name for name in names if (path.parent / name).is_file()), None)


def _list_columns(axes: str) -> list[str]:
    return [f"{joint}_{quantity}" for joint in MEDIAPIPE for quantity in (*axes, "visibility")]


def find_pose_axes(path: Path | None) -> str:
    """Return "xy" or "xyz" if `path` has the columns of `write_pose_file`, and else ""."""
    if path is None or path.suffix.lower() != ".csv" or not path.is_file():
        return ""
    with open_text(path) as file:
        header = set(file.readline(MAX_HEADER_LENGTH).strip().replace('"', "").split(","))
    columns = header ^ {"frame", "time", "individual"}
    return next((axes for axes in ("xy", "xyz") if columns == {*_list_columns(axes)}), "")


def read_pose_file(path: Path) -> Arrays:
    """Read a file for which `find_pose_axes` is not empty.

    Returns
    -------
    Arrays
        `times`, `frame_times`, `picture`, `visibility` and `certainty`, which is 1. A file of 3D
        points also gives `world`, and its `picture` is in metres.
    """
    import pandas as pd

    axes = find_pose_axes(path)
    try:
        with open_text(path) as file:
            table = pd.read_csv(file, dtype=dict.fromkeys(_list_columns(axes), np.float32))
        times, frames = np.unique(table["time"].to_numpy(float), return_inverse=True)
    except ValueError as error:
        raise HarflowError(f"{path}: {error}; write it again with `harflow pose`") from None
    if len(times) < 2 or not table["individual"].isin([0, 1]).all() or np.isnan(times).any():
        raise HarflowError(f"{path}: expected 2 or more times, and the individuals 0 and 1 only")
    values = np.full((len(times), 2, len(MEDIAPIPE), len(axes) + 1), np.nan, np.float32)
    rows = table[_list_columns(axes)].to_numpy().reshape(len(table), *values.shape[2:])
    values[frames, table["individual"].to_numpy(int)] = rows
    complete = np.isfinite(values).all(axis=(2, 3))
    values[~complete] = np.nan
    arrays = {"times": times, "frame_times": times, "visibility": values[..., -1]}
    arrays |= {"picture": values[..., :2], "certainty": np.where(complete, 1.0, np.nan)}
    if axes == "xy":
        return arrays
    scene = values[..., :3] * UPRIGHT.astype(np.float32)
    centres = scene[:, :, HIPS].mean(axis=2, keepdims=True)
    centres[..., 2] = 0
    return arrays | {"picture": scene[..., :2], "world": scene - centres}


def add_depth(pixels: Arrays, estimate: Arrays) -> Arrays:
    """Complete a file's 2D keypoints with the depth that is estimated from their video.

    Parameters
    ----------
    pixels
        From `read_pose_file`, without `world`.
    estimate
        The output of the `landmarks` stage.

    Returns
    -------
    Arrays
        The file's poses in the frames of `estimate`, where that has a detection close to them.

    Raises
    ------
    HarflowError
        If that is under half of them, as for the keypoints of another video.
    """
    times = pixels["times"]
    nearest = np.interp(estimate["times"], times, np.arange(len(times))).round().astype(int)
    points = pixels["picture"][nearest]
    points[np.abs(times[nearest] - estimate["times"]) > np.median(np.diff(times))] = np.nan
    distances = np.linalg.norm(points[:, :, None] - estimate["picture"][:, None], axis=4)
    radii = np.sqrt(points.var(axis=2).sum(axis=2))[..., None]
    distances = np.nan_to_num(np.median(distances, axis=3) / radii, nan=np.inf)
    matched = distances.min(axis=2) < MAX_MATCH_DISTANCE
    if 2 * matched.sum() < np.isfinite(radii).sum():
        raise HarflowError("the keypoints do not lie on the people of this video")
    index = np.arange(len(points))[:, None], distances.argmin(axis=2)
    arrays = estimate | {key: estimate[key][index] for key in pose_tracks.POSE_KEYS}
    pixel_size = pose_tracks.estimate_pixel_size(arrays)[..., None, None]
    arrays["world"][..., :2] += (points - arrays["picture"]) * pixel_size
    return pose_tracks.mask_detections(arrays | {"picture": points}, matched)
