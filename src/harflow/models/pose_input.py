"""The pose stage as the first preprocessing step of a keypoint model whose data is only video."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from harflow.core import Arrays, Clip, HarflowError, Interval, Video
from harflow.core.errors import EmptyClipError
from harflow.models.base import Estimator, ModelSpec, Preprocessor
from harflow.pose import keypoint_file
from harflow.pose.reliability import find_reliable_detections
from harflow.pose.tracks import (
    SLOT_NAMES,
    mask_detections,
    select_frames,
    select_individual,
    to_scene_tracks,
    to_world_tracks,
)
from harflow.preprocessing import actor_selection
from harflow.preprocessing.anatomy import get_presence_mask
from harflow.preprocessing.intervals import get_span
from harflow.utils.devices import get_worker_count
from harflow.utils.parallel import map_clips

NO_PERSON = "no person is detected reliably in the video"
FALSE_DETECTIONS = (
    "most detections in the video are doubtful, as those of objects and animals are; this model "
    "learns from a person's keypoints, or from the keypoint files of another tracker"
)
OTHER_TRACKER = (
    "this model was trained on video, and reads no keypoints but the unconverted CSV files of "
    "`harflow pose`; pass the video, or write them with `harflow pose --world`"
)
NO_DEPTH = (
    "this model was trained on video and reads 3D points, but these keypoints are in pixels, "
    "and their video is not found; write them with `harflow pose --world`, or pass the video with "
    "this file as --keypoints"
)
MIN_EVENT_FRAMES, MIN_EVENTS = 2.5, 3
"""A label with `MIN_EVENTS` in a training video needs this many tracked frames an event."""


class PoseInput(Estimator):
    """Mixin for a keypoint model that accepts a pose stage. Each `fit` selects it anew."""

    spec = ModelSpec(shared_settings={"networks": "pose"})

    networks: str = "blazepose"

    def _select_input(self, *, video_only: bool) -> None:
        self.preprocessor_ = Preprocessor()
        vars(self).pop("kinds", None)
        if video_only:
            from harflow.features.video.landmarks import landmarks

            self.preprocessor_ = Preprocessor(pose_stage=landmarks)
            vars(self)["kinds"] = landmarks.kinds

    def _wrap_arrays(self, clips: Any) -> Any:
        """Wrap uint8 arrays as video clips; any other array holds keypoints."""
        if not isinstance(clips, list | tuple) and getattr(clips, "ndim", 0) < 4:
            return clips
        return [
            Clip(str(index), video=item) if getattr(item, "dtype", None) == np.uint8 else item
            for index, item in enumerate(clips)
        ]

    def check_labels(self, clips: Sequence[Clip]) -> None:
        """Also raise unless most videos show a person: one short clip is too little evidence."""
        super().check_labels(clips)
        if not self.preprocessor_.pose_stage:
            return
        flags = list(map_clips(partial(shows_person, self), clips, "pose", get_worker_count()))
        if 2 * sum(flags) <= len(flags):
            raise EmptyClipError(
                f"a person is detected reliably in only {sum(flags)} of the {len(flags)} clips; "
                f"{self.name} needs one, and the models video and backbone do not"
            )
        for clip in (clip for clip, flag in zip(clips, flags, strict=True) if not flag):
            logging.getLogger(__name__).warning("%s: %s", clip.location, NO_PERSON)

    def _estimate_actor(self, clip: Clip) -> Clip:
        """Return a clip of the primary actor's keypoints, centred on the hips."""
        landmarks = self._load_landmarks(clip)
        if (reliable := _find_reliable_people(landmarks)).any():
            landmarks = mask_detections(landmarks, reliable)
        actor = _select_actor(landmarks)
        if actor is None:
            raise EmptyClipError(NO_PERSON)
        return Clip(clip.id, tracks=to_world_tracks(landmarks).select_individuals(actor))

    def _estimate_scene(self, clip: Clip) -> Clip:
        """Return `clip` with the keypoints of the pair, or of the primary actor, in the scene."""
        from harflow.features.video.pose_features import find_present_people

        normalizer, intervals = self.preprocessor_.normalizer, clip.intervals
        actors = {interval.individual for interval in intervals or ()} - {""}
        detections = self._load_landmarks(clip, numbered=bool(actors))
        landmarks = _mask_unreliable(detections)
        tracks = to_scene_tracks(landmarks)
        counts = get_presence_mask(tracks).sum(axis=0)
        if not counts.any():
            raise EmptyClipError(NO_PERSON)
        if not normalizer:
            if 2 * counts.max() < np.isfinite(detections["certainty"]).any(axis=1).sum():
                raise EmptyClipError(FALSE_DETECTIONS)
            _check_event_durations(intervals or (), landmarks)
        count = normalizer.individuals if normalizer else find_present_people(landmarks).sum()
        if count < 2:
            actor = _select_actor(landmarks) or SLOT_NAMES[counts.argmax()]
            tracks = tracks.select_individuals(actor)
            if others := sorted(actors.intersection(SLOT_NAMES) - {actor}):
                raise HarflowError(
                    f"the annotations have events of individual {others[0]}, but only individual "
                    f"{actor} is followed; select one in the table's `individual` column"
                )
            intervals = intervals and tuple(replace(i, individual="") for i in intervals)
        source = clip if clip.video is None else replace(clip, tracks=None, recording=None)
        start, end = get_span(source)
        tracks = replace(tracks, positions=tracks.positions.astype(np.float32))
        return replace(
            clip, tracks=tracks, recording=None, start=start, end=end, intervals=intervals
        )

    def _load_landmarks(self, clip: Clip, numbered: bool = False) -> Arrays:
        """Return the landmarks of `clip`; if `numbered`, with the slots of the whole file."""
        from harflow.features.video.landmarks import landmarks, remove_span, select_span

        if clip.tracks is not None and (clip.video is None or has_pose_file(clip)):
            return read_landmarks(clip, self.networks)
        video, settings = clip.require_video(), landmarks.get_settings(self)
        if not numbered:
            return landmarks.run_clip(clip, settings)
        whole = replace(clip, video=remove_span(video))
        return select_span(landmarks.run_clip(whole, settings), video)


def shows_person(model: PoseInput, clip: Clip) -> bool:
    """Return whether the pose stage of `model` detects a person reliably in `clip`."""
    return bool(_find_reliable_people(model._load_landmarks(clip)).any())


def has_pose_file(clip: Clip) -> bool:
    """Return whether the keypoints of `clip` were read from a file of `harflow pose`."""
    return bool(clip.recording and keypoint_file.find_pose_axes(clip.recording.keypoints))


def read_landmarks(clip: Clip, networks: str) -> Arrays:
    """Return the output of the pose stage from the keypoints of `clip`, instead of its video.

    Parameters
    ----------
    clip
        Its keypoints are a file of `harflow pose`. Those in pixels take their depth from the
        clip's video, or else from the one that they were written for.
    networks
        The setting `pose.networks`.

    Raises
    ------
    HarflowError
        If the keypoints are of another tracker, or are in pixels and have no video.
    """
    from harflow.features.video import landmarks as stages

    recording = clip.recording
    if not (recording and recording.keypoints and recording.tracks and has_pose_file(clip)):
        raise HarflowError(OTHER_TRACKER)
    arrays = keypoint_file.read_pose_file(recording.keypoints)
    if "world" in arrays:
        arrays = select_frames(arrays, stages.select_sampled_frames(arrays["times"]))
    else:
        source = keypoint_file.find_source_video(recording.keypoints)
        if clip.video is None and not source:
            raise HarflowError(NO_DEPTH)
        whole = Clip(
            clip.id, video=source if clip.video is None else stages.remove_span(clip.video)
        )
        estimate = stages.landmarks.run_clip(whole, {"networks": networks})
        arrays = keypoint_file.add_depth(arrays, estimate)
    if (selected := clip.require_tracks().individuals) != recording.tracks.individuals:
        arrays = select_individual(arrays, selected[0])
    return stages.select_span(arrays, Video(recording.keypoints, clip.start, clip.end))


def _find_reliable_people(landmarks: Arrays) -> np.ndarray:
    """Return the (2,) mask of the slots that are present, and detected reliably at some time."""
    from harflow.features.video.pose_features import find_present_people

    return find_present_people(landmarks) & find_reliable_detections(landmarks).any(axis=0)


def _mask_unreliable(landmarks: Arrays) -> Arrays:
    return mask_detections(landmarks, find_reliable_detections(landmarks))


def _select_actor(landmarks: Arrays) -> str | None:
    """Return the primary actor's name, or None; raise `HarflowError` if it is ambiguous."""
    from harflow.features.video.pose_features import find_present_people, score_actors

    present = find_present_people(landmarks)
    if not present.all():
        return SLOT_NAMES[present.argmax()] if present.any() else None
    scores = score_actors(landmarks)
    if scores.min() >= actor_selection.CONFIG.ambiguity_ratio * scores.max():
        x = np.nanmedian(landmarks["picture"][..., 0], axis=(0, 2))
        sides = ("left", "right") if x[0] <= x[1] else ("right", "left")
        raise HarflowError(
            f"the individuals 0 (on the {sides[0]}) and 1 (on the {sides[1]}) perform about "
            "equally; select one with --individual NAME, or in the table's `individual` column"
        )
    return SLOT_NAMES[scores.argmax()]


def _check_event_durations(intervals: Sequence[Interval], landmarks: Arrays) -> None:
    """Raise `HarflowError` if a label's events fall between the frames that are tracked."""
    times = landmarks["times"]
    if not 2 <= len(times) < len(landmarks["frame_times"]):
        return
    step = float(np.median(np.diff(times)))
    for label in sorted({interval.label for interval in intervals}):
        durations = [i.end - i.start for i in intervals if i.label == label]
        if len(durations) >= MIN_EVENTS and np.median(durations) < MIN_EVENT_FRAMES * step:
            raise HarflowError(
                f"the events {label!r} last a median {np.median(durations):.2g} s, and only "
                f"{1 / step:.3g} frames a second of a video are tracked; write the keypoints of "
                "every frame with `harflow pose`, and list those files instead of the videos"
            )
