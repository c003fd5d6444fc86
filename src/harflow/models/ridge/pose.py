"""`pose`, and the decision fusion that it shares with `video`."""

import logging
from collections.abc import Sequence

import numpy as np

from harflow.core import Arrays, Clip, HarflowError, Tracks
from harflow.core.errors import EmptyClipError
from harflow.features.video.landmarks import landmarks
from harflow.features.video.pose_features import pose_features
from harflow.models.base import ModelSpec
from harflow.models.ridge import training
from harflow.models.ridge.base import RidgeModel
from harflow.models.ridge.config import CONFIG
from harflow.models.weighting import combine_weighted, fit_weights
from harflow.pose.tracks import UPRIGHT, estimate_pixel_size, to_world_tracks
from harflow.utils.arrays import add_prefix, select_prefix


class Pose(RidgeModel):
    """`kernel` on keypoints that are estimated from the video: the actor's, and a pair's.

    Each part is a ridge model, and their decisions are added, with weights fitted on held-out
    training subjects. A clip in which no person is detected gets `(none)`.
    """

    name = "pose"
    stages = (pose_features,)
    spec = ModelSpec(max_clips=3000)

    networks: str = "blazepose"

    def estimate_keypoints(self, clip: Clip) -> Tracks:
        return to_world_tracks(landmarks.run_clip(clip, landmarks.get_settings(self)))

    def describe_keypoints(self, clip: Clip, bodies: Sequence[Tracks]) -> list[Arrays]:
        estimate = landmarks.run_clip(clip, landmarks.get_settings(self))
        worlds = (tracks.positions * UPRIGHT for tracks in bodies)
        return [pose_features(_replace_world_points(estimate, world)) for world in worlds]

    def _select_parts(self, features: Arrays) -> list[str]:
        """Return the parts that can be trained on `features`."""
        if not (parts := select_body_parts(features)):
            detected, clips = features["body_found"].sum(), len(features["body_found"])
            raise EmptyClipError(
                f"a person was found in only {detected} of the {clips} training clips; "
                "the models video and backbone need none"
            )
        if missed := np.count_nonzero(~features["body_found"]):
            logging.getLogger(__name__).warning(
                "No person was detected in %d training clips", missed
            )
        return parts

    def learn(self, features: Arrays, targets: np.ndarray, subjects: np.ndarray) -> Arrays:
        state, held_out = {"networks": features["networks"][0]}, []
        parts = self._select_parts(features)
        for part in parts:
            blocks = _select_blocks(part, features)
            if part != "video":
                blocks = _impute_blocks(blocks, features["body_found"])
            fit = training.fit_ridge(blocks, targets, subjects, self.mirror, CONFIG.rejection_rate)
            state |= add_prefix(part, fit | add_prefix("clips", blocks))
            held_out.append(fit["held_out"])
        weights = np.ones(1)
        if len(parts) > 1:
            scored = features["body_found"] & held_out[0].any(axis=1)
            scores = np.stack(held_out)[:, scored]
            weights, _ = fit_weights(scores, targets[scored], CONFIG.fusion_uniformity)
        return state | {f"{part}/say": np.array(w) for part, w in zip(parts, weights, strict=True)}

    def predict_with_novelty(self, features: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Fuse the parts. A clip is novel unless a part accepts it and agrees with the fusion."""
        parts = sorted(name.partition("/")[0] for name in self.state_ if name.endswith("/say"))
        if parts != ["video"] and (features["networks"] != self.state_["networks"]).any():
            raise HarflowError(f"{self.networks} holds other networks than the model learned from")
        body, part_logits, weights, familiar = features["body_found"], [], [], []
        # The backbone sees both people, so it abstains where one of them is selected.
        selected = body & features["individual_selected"] & (len(parts) > 1)
        for part in parts:
            state = select_prefix(part, self.state_)
            stored = select_prefix("clips", state)
            logits, novel = training.predict_with_novelty(features, stored, state)
            applicable = ~selected if part == "video" else body
            part_logits.append(logits * applicable[:, None])
            weights.append(float(state["say"]))
            familiar.append(applicable & ~novel)
        fused = np.where(body[:, None], combine_weighted(part_logits, weights), sum(part_logits))
        agreeing = np.argmax(part_logits, axis=2) == fused.argmax(axis=1)
        return fused, ~(agreeing & familiar).any(axis=0)

    def _detect_novelty(self, features: Arrays) -> np.ndarray:
        return self._predict_cached(features)[1]


def _replace_world_points(estimate: Arrays, world: np.ndarray) -> Arrays:
    """Return `estimate` with `world` points, and its image points displaced equally."""
    offsets = (world - estimate["world"])[..., :2] / estimate_pixel_size(estimate)[..., None, None]
    return estimate | {"world": world, "picture": estimate["picture"] + offsets}


def select_body_parts(features: Arrays) -> list[str]:
    """Return the pose parts of `features`: none unless over half the clips show a person."""
    if features["body_found"].mean() <= 0.5:
        return []
    actor = ["world", "flat"]
    return [*actor, "pair"] if features["two_found"].mean() >= CONFIG.min_pair_fraction else actor


def _select_blocks(part: str, features: Arrays) -> Arrays:
    return {name: block for name, block in features.items() if name.startswith(f"{part}_")}


def _impute_blocks(blocks: Arrays, detected: np.ndarray) -> Arrays:
    """Fill the clips outside `detected` with the others' mean, which resembles no class."""
    if detected.all():
        return blocks
    imputed = {}
    for name, block in blocks.items():
        mean = block[detected].mean(axis=0, dtype=np.float32).astype(block.dtype)
        imputed[name] = np.where(detected[:, None], block, mean)
    return imputed
