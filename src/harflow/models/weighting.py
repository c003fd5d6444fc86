"""Weighted sums of kernels or decisions, and weights fitted to held-out scores."""

from collections.abc import Iterable

import numpy as np

MIN_WEIGHT = 1e-3
MAX_STEPS, TOLERANCE = 40, 1e-7


def combine_weighted(parts: Iterable[np.ndarray], weights: Iterable[float]) -> np.ndarray:
    """Return the sum of `parts` (scores or kernels of one shape) times their `weights`."""
    total = None
    for part, weight in zip(parts, weights, strict=True):
        if total is None:
            total = float(weight) * part
        else:
            total += float(weight) * part
    assert total is not None
    return total


def softmax(scores: np.ndarray) -> np.ndarray:
    """Return float64 probabilities for (rows, classes) `scores`."""
    exponentials = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=float)
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def fit_weights(
    scores: np.ndarray, targets: np.ndarray, uniformity: float = 0.0
) -> tuple[np.ndarray, float]:
    """Fit non-negative weights that calibrate the softmax of a weighted sum of scores.

    As in Platt scaling the targets are smoothed by one clip, so that a separable training set
    does not give probabilities of 1.

    Parameters
    ----------
    scores
        (parts, clips, classes) held-out scores.
    targets
        (clips,) class indices.
    uniformity
        Penalty on differences between the weights.

    Returns
    -------
    weights
        (parts,), at least `MIN_WEIGHT`.
    loss
        The penalized log-loss per clip.
    """
    parts, clips, classes = scores.shape
    smoothed = (np.eye(classes)[targets] * clips + 1 / classes) / (clips + 1)
    flat = scores.reshape(parts, -1)
    penalty = 2 * uniformity * (np.eye(parts) - 1 / parts)

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (weights @ flat).reshape(clips, classes)
        logits -= logits.max(axis=1, keepdims=True)
        exponentials = np.exp(logits)
        total = exponentials.sum(axis=1, keepdims=True)
        value = np.log(total).sum() - np.vdot(smoothed, logits) + weights @ penalty @ weights / 2
        return float(value), exponentials / total

    # Newton's method, which the loss's convexity allows; a step that overshoots is halved.
    weights = np.ones(parts)
    loss, probabilities = compute_loss(weights)
    for _ in range(MAX_STEPS):
        gradient = flat @ (probabilities - smoothed).ravel() + penalty @ weights
        weighted = scores * probabilities
        means = weighted.sum(axis=2)
        hessian = weighted.reshape(parts, -1) @ flat.T - means @ means.T + penalty
        free = (weights > MIN_WEIGHT) | (gradient < 0)
        step = np.zeros(parts)
        step[free] = np.linalg.lstsq(hessian[free][:, free], gradient[free])[0]
        if gradient @ step < TOLERANCE * clips:
            break
        for step_size in 0.5 ** np.arange(MAX_STEPS):
            candidate = np.maximum(weights - step_size * step, MIN_WEIGHT)
            if (result := compute_loss(candidate))[0] < loss:
                weights, (loss, probabilities) = candidate, result
                break
        else:
            break
    return weights, loss / clips
