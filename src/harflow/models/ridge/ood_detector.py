"""A small kernel model that detects novel clips, for models without a cheap hold-out.

It reads one series per clip, such as joint positions or coarse motion, and predicts no
class.
"""

from collections.abc import Iterable
from itertools import compress

import numpy as np

from harflow.core import Arrays
from harflow.models.classifier import Model
from harflow.models.ridge import training
from harflow.models.ridge.config import CONFIG
from harflow.utils.arrays import add_prefix, select_prefix
from harflow.utils.numerics import build_pooling_weights, get_random_projection


def _compute_sketches(series: Iterable[np.ndarray]) -> Arrays:
    """Return trajectory and moment blocks for (time, channels) `series` of one shape."""
    projected = []
    for values in series:
        width = values.shape[1]
        projected.append(values @ get_random_projection(width, min(width, CONFIG.sketch_channels)))
    reduced = np.stack(projected)
    reduced = build_pooling_weights(reduced.shape[1], CONFIG.sketch_frames) @ reduced
    reduced /= np.sqrt(np.square(reduced).mean(axis=(1, 2), keepdims=True)) + 1e-9
    change = reduced - reduced.mean(axis=1, keepdims=True)
    both = np.concatenate([reduced + change, 4 * np.gradient(reduced, axis=1)], axis=2)
    # The square root of the second moments, by the smaller of the two Gram matrices.
    values, vectors = np.linalg.eigh(both @ both.swapaxes(1, 2))
    root = (vectors * np.maximum(values[:, None], 1e-9) ** -0.25).swapaxes(1, 2) @ both
    first, second = np.triu_indices(both.shape[2])
    course = build_pooling_weights(CONFIG.sketch_frames, 6) @ change
    blocks = {
        "course": course.reshape(len(change), -1),
        "moments": (root.swapaxes(1, 2) @ root)[:, first, second],
    }
    even = {f"{name}:mirror_even": rows.astype(np.float16) for name, rows in blocks.items()}
    return even | {f"{name}:mirror_odd": np.zeros((len(change), 0), np.float16) for name in blocks}


def _sample_balanced_mask(targets: np.ndarray) -> np.ndarray:
    """Mask the detector's training clips: all, or equally many of each class."""
    mask = np.full(len(targets), len(targets) <= CONFIG.sketch_clips)
    shuffled = np.random.RandomState(0).permutation(len(targets))
    classes = np.unique(targets)
    per_class = max(2, CONFIG.sketch_clips // len(classes))
    for target in classes:
        mask[shuffled[targets[shuffled] == target][:per_class]] = True
    return mask


class SeriesNovelty(Model):
    """Mixin that detects novel clips with a small kernel model of one series for each clip."""

    def _get_series(self, features: Arrays) -> Iterable[np.ndarray]:
        """Return a (time, channels) series for each clip."""
        raise NotImplementedError

    def _fit_novelty(self, features: Arrays, targets: np.ndarray, groups: np.ndarray) -> Arrays:
        mask = _sample_balanced_mask(targets)
        blocks = _compute_sketches(compress(self._get_series(features), mask))
        rate = CONFIG.sketch_rejection_rate
        state = training.fit_ridge(blocks, targets[mask], groups[mask], "never", rate)
        return add_prefix("gate", add_prefix("clips", blocks) | state)

    def _detect_novelty(self, features: Arrays) -> np.ndarray:
        if not (state := select_prefix("gate", self.ood_state_)):  # A file of format 1 has none.
            return super()._detect_novelty(features)
        blocks = _compute_sketches(self._get_series(features))
        return training.predict_with_novelty(blocks, select_prefix("clips", state), state)[1]
