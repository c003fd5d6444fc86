"""The features of `backbone`: summaries of a frozen image network's tokens, and optical flow."""

from pathlib import Path

import numpy as np

from harflow.core import Arrays
from harflow.datasets.source import Source, list_file_stamps
from harflow.features.blocks import build_mirrored_blocks, make_block
from harflow.features.stages import stage
from harflow.features.video.flow import compute_flow_blocks
from harflow.features.video.views import person_frames
from harflow.features.video.weights import get_pinned_checksum, hash_weights
from harflow.utils.filesystem import hash_json
from harflow.utils.numerics import build_pooling_weights, get_random_projection, get_upper_triangle

MAX_CHANNELS = 128
"""Tokens are projected to this many channels before their covariance is computed."""


class BackboneWeights(Source):
    """Pretrained weights. `folder` is the setting: a directory, or a model name on Hugging Face."""

    @property
    def pinned(self) -> bool:  # type: ignore[override]
        return get_pinned_checksum(self.folder) is not None

    def get_fingerprint(self) -> str:
        return get_pinned_checksum(self.folder) or hash_weights(self.folder)

    def get_state(self) -> str:
        return hash_json([self.folder, list_file_stamps(Path(self.folder).expanduser())])

    def fetch_files(self) -> None:
        hash_weights(self.folder)


@stage(person_frames, rule="embed", sources={"weights": BackboneWeights})
def embeddings(person: Arrays, *, weights: str, flip: bool, device: str, precision: str) -> Arrays:
    """Compute the DINOv2 and optical flow blocks of one clip.

    Parameters
    ----------
    person
        The result of `person_frames`.
    weights
        A directory, or a model name on Hugging Face.
    flip
        Whether to embed the mirror image too. DINOv2 is nearly invariant to mirroring, so
        otherwise one embedding is used for both, and the odd halves are empty.
    device, precision
        The names of the torch device and dtype.

    Returns
    -------
    Arrays
        The blocks, and `weights_checksum` as uint8 bytes.
    """
    from harflow.features.video.dinov2 import compute_tokens

    tokens = compute_tokens(person["keyframes"], weights, flip, device, precision)
    views = [_summarize_tokens(view) for view in tokens]
    blocks = compute_flow_blocks(person["grey"])
    if flip:
        blocks |= build_mirrored_blocks("video", *views)
    else:
        for name, summary in views[0].items():
            blocks |= make_block(f"video_{name}", summary.ravel(), np.empty(0))
    checksum = np.frombuffer(bytes.fromhex(hash_weights(weights)), np.uint8)
    return blocks | {"weights_checksum": checksum}


def _summarize_tokens(tokens: np.ndarray) -> Arrays:
    """Summarize mainly the tokens' change over time, which encodes the action, not the subject."""
    change = tokens - tokens.mean(axis=0)
    activity = np.square(change[:, 1:]).sum(axis=2).mean(axis=0) ** 2 + 1e-12
    weights = activity / activity.sum()
    reduced = change @ get_random_projection(tokens.shape[2], min(MAX_CHANNELS, tokens.shape[2]))
    patches = reduced[:, 1:].reshape(-1, reduced.shape[2])
    covariance = patches.T @ patches
    covariance = get_upper_triangle(covariance / (np.trace(covariance) + 1e-6))
    segment_weights = build_pooling_weights(len(tokens), 4)
    return {
        "scene_change": segment_weights @ change[:, 0],
        "scene_modes": _compute_covariance_root(reduced[:, 0]),
        "mover": (weights @ tokens[:, 1:]).mean(axis=0),
        "mover_change": segment_weights @ (weights @ change[:, 1:]),
        "mover_modes": _compute_covariance_root(weights @ reduced[:, 1:]),
        "patch_covariance": np.sign(covariance) * np.sqrt(np.abs(covariance)),
    }


def _compute_covariance_root(series: np.ndarray) -> np.ndarray:
    """Return the covariance's square root: the directions of change, regardless of their time."""
    _, singular_values, directions = np.linalg.svd(series, full_matrices=False)
    return get_upper_triangle(directions.T * singular_values @ directions)
