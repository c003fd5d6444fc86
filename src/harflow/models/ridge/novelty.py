"""Detect clips that are unlike the training clips of their predicted class.

The top logit alone misses two cases. A new action that resembles one class scores high,
yet has a higher predictive variance than that class. An atypical subject scores low on a
trained action, because all their similarities are lower.
"""

from dataclasses import dataclass

import numpy as np

from harflow.core import Arrays
from harflow.models.ridge.config import CONFIG


@dataclass(frozen=True)
class Evidence:
    """The outputs of ridge regression for clips outside its training set."""

    logits: np.ndarray
    """(clips, classes)."""
    variance: np.ndarray
    """The part of each clip that the training clips leave unexplained, as in a Gaussian process."""
    similarity: np.ndarray
    """(clips, classes): the mean kernel to each class's training clips."""

    def compute_statistics(self) -> np.ndarray:
        """Return (clips, 3): top logit, log variance, and similarity to the top class."""
        top = self.logits.max(axis=1) - self.logits.mean(axis=1)
        similarity = self.similarity[np.arange(len(top)), self.logits.argmax(axis=1)]
        return np.column_stack([top, np.log(np.maximum(self.variance, 1e-6)), similarity])


def calibrate_detector(
    held_out: Evidence, targets: np.ndarray, groups: int, rejection_rate: float, sharpness: float
) -> Arrays:
    """Fit each class's mean statistics and the familiarity threshold.

    Parameters
    ----------
    held_out, targets
        The training clips' held-out evidence and class indices.
    groups
        The number of hold-out groups.
    rejection_rate, sharpness
        As in `fit_ridge`.

    Returns
    -------
    state
        The arrays that `detect_novelty` reads.
    """
    statistics, predicted = held_out.compute_statistics(), held_out.logits.argmax(axis=1)
    correct = predicted == targets
    overall = statistics[correct].mean(axis=0) if correct.any() else statistics.mean(axis=0)
    members = np.eye(held_out.logits.shape[1])[predicted] * correct[:, None]
    state = {
        "usual": (members.T @ statistics + overall) / (members.sum(axis=0)[:, None] + 1),
        "usual_logit": np.array(max(statistics[:, 0].mean(), 1e-12)),
        "contrast": np.array(2 - sharpness),  # A flatter kernel shows differences less.
        "most_variance": held_out.variance.max(),
    }
    familiarity = _compute_familiarity(held_out, state)
    return state | {"threshold": _compute_threshold(familiarity, groups, rejection_rate)}


def _compute_threshold(held_out: np.ndarray, groups: int, rejection_rate: float) -> np.ndarray:
    rejection_rate *= min(1 + (CONFIG.doubling_groups / groups) ** 2, CONFIG.max_rate_factor)
    quantile = np.quantile(held_out, rejection_rate, method="weibull")
    return np.array(min(CONFIG.max_threshold, quantile))


def _compute_familiarity(evidence: Evidence, state: Arrays) -> np.ndarray:
    statistics = evidence.compute_statistics()
    logit, variance, similarity = (statistics - state["usual"][evidence.logits.argmax(axis=1)]).T
    strength = (statistics[:, 0] + CONFIG.class_logit_weight * logit) / state["usual_logit"] - 1
    dissimilarity = CONFIG.variance_weight * variance + CONFIG.similarity_weight * similarity
    return np.asarray(strength - state["contrast"] * dissimilarity)


def detect_novelty(evidence: Evidence, state: Arrays) -> np.ndarray:
    """Mask the clips in `evidence` with low familiarity, or more variance than any held out."""
    unexplained = evidence.variance > state["most_variance"]
    return np.asarray(unexplained | (_compute_familiarity(evidence, state) < state["threshold"]))


def detect_low_logits(logits: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Mask novel clips by top logit alone, for model files with only `held_out` logits."""
    new, stored = (scores.max(axis=1) - scores.mean(axis=1) for scores in (logits, held_out))
    mean_logit = max(stored.mean(), 1e-12)
    threshold = _compute_threshold(stored / mean_logit - 1, len(stored), CONFIG.rejection_rate)
    return np.asarray(new / mean_logit - 1 < threshold)
