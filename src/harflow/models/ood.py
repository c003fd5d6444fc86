"""Out-of-distribution detection from `ClipQuality` alone: blank, noisy, static and overlong clips.

A model adds the clips that resemble none of its classes, in `Model._detect_novelty`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from harflow.core import Arrays, Clip, HarflowError, Kind
from harflow.features.clip_quality import ClipQuality, get_clip_duration
from harflow.utils.arrays import add_prefix

NONE_LABEL = "(none)"
RESERVED_LABEL_MESSAGE = (
    f"the label {NONE_LABEL} is the answer for a clip of no class; call that class 'other' instead"
)


@dataclass(frozen=True)
class QualityConfig:
    """Default limits on the `ClipQuality` of one kind of recording."""

    blank_content: float
    """The largest content that counts as blank. A covered lens gives a few grey levels."""
    max_noise: float
    """Real clips stay under 0.15, and random numbers give 0.7 or more."""
    static_motion: float
    """A class with a lower median motion is static. A wave has about 1, or 0.2 in video."""
    margin: float = 2.0
    """Each limit is relaxed until it is this factor away from the training clips' values."""
    long_seconds: float = 30.0
    """A clip is too long if it exceeds this and `long_factor` times the longest trained on."""
    long_factor: float = 5.0


CONFIGS = {"skeleton": QualityConfig(0.0, 0.4, 0.35), "video": QualityConfig(6.0, 0.5, 0.08)}


def fit_limits(qualities: Arrays, targets: np.ndarray) -> Arrays:
    """Fit the limits of each kind of recording.

    Parameters
    ----------
    qualities
        For each kind, (clips, fields of `ClipQuality`) of the training clips.
    targets
        (clips,) class indices.
    """
    limits: Arrays = {}
    for kind, rows in qualities.items():
        config, overall = CONFIGS[kind], ClipQuality(*rows.T)
        classes = [ClipQuality(*rows[targets == k].T) for k in range(targets.max() + 1)]
        class_noise = max(float(np.median(quality.noise)) for quality in classes)
        content, seconds = float(np.median(overall.content)), float(np.max(overall.seconds))
        values = {
            "content": min(config.blank_content, content / config.margin**2),
            "noise": max(config.max_noise, config.margin * class_noise),
            "motion": [_fit_min_motion(np.asarray(quality.motion), config) for quality in classes],
            "seconds": max(config.long_seconds, config.long_factor * seconds),
        }
        limits |= add_prefix(kind, {name: np.array(value, float) for name, value in values.items()})
    return limits


def _fit_min_motion(motions: np.ndarray, config: QualityConfig) -> float:
    if np.median(motions) < config.static_motion:
        return 0.0
    return min(config.static_motion, float(np.quantile(motions, 0.1)) / config.margin)


def detect_degenerate(qualities: Arrays, limits: Arrays) -> np.ndarray:
    """Return a (clips,) mask of blank or noisy clips. Without `limits`, only of blank ones."""
    masks = []
    for kind, rows in qualities.items():
        quality = ClipQuality(*rows.T)
        masks.append(quality.content <= limits.get(f"{kind}/content", CONFIGS[kind].blank_content))
        masks.append(quality.noise > limits.get(f"{kind}/noise", np.inf))
    return np.asarray(np.array(masks).any(axis=0))


def detect_static(qualities: Arrays, predicted: np.ndarray, limits: Arrays) -> np.ndarray:
    """Return a (clips,) mask of clips that move much less than their `predicted` class index."""
    static = np.zeros(len(predicted), bool)
    for kind, rows in qualities.items():
        if (min_motion := limits.get(f"{kind}/motion")) is not None:
            static |= ClipQuality(*rows.T).motion < min_motion[predicted]
    return static


def reject_reserved_label(labels: Iterable[object]) -> None:
    """Raise `HarflowError` if `labels` contain `NONE_LABEL`."""
    if NONE_LABEL in labels:
        raise HarflowError(RESERVED_LABEL_MESSAGE)


def check_duration(clip: Clip, kinds: Sequence[Kind], limits: Arrays) -> None:
    """Raise `HarflowError` if a recording of `kinds` in `clip` is longer than `limits` allow."""
    for kind in kinds:
        seconds = get_clip_duration(clip, kind)
        if seconds > (limit := float(limits.get(f"{kind}/seconds", np.inf))):
            raise HarflowError(
                f"the clip lasts {seconds:.0f} s, and this model gives one label to a clip of up "
                f"to {limit:.0f} s; to find the actions in a long recording, train the model "
                "timeline on annotated recordings, or cut the clip"
            )
