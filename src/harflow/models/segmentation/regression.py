"""Kernel ridge regression on landmark steps, and its calibration on held-out scores."""

import numpy as np

from harflow.core import Arrays
from harflow.models.ridge.nystroem import NystroemSolver
from harflow.models.segmentation.config import CONFIG


def _normalize_rows(features: np.ndarray, centre: np.ndarray) -> np.ndarray:
    centred = features - centre
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred))[:, None] + 1e-6
    return centred


def _compute_kernel(rows: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    cosines = (CONFIG.sharpness * rows) @ landmarks.T
    cosines -= CONFIG.sharpness
    return np.exp(cosines, out=cosines)


def predict_scores(features: np.ndarray, state: Arrays) -> np.ndarray:
    """Return (rows, outputs) scores for `features`, with a `state` from `fit_regression`."""
    kernel = _compute_kernel(_normalize_rows(features, state["centre"]), state["landmarks"])
    return kernel @ state["coefficients"] + state["intercept"]


def fit_regression(
    features: np.ndarray, responses: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> tuple[Arrays, dict[int, Arrays], np.ndarray]:
    """Fit a weighted Nyström ridge regression, with and without each group.

    Parameters
    ----------
    features, responses
        (rows, features) and (rows, outputs), float32.
    weights, groups
        (rows,) sample weights and hold-out groups.

    Returns
    -------
    state
        The arrays that `predict_scores` reads.
    group_states
        For each group, the state fitted without it.
    held_out
        (rows, outputs) scores by the state without each row's group.
    """
    centre = features.mean(axis=0)
    rows = _normalize_rows(features, centre)
    indices = np.sort(np.random.RandomState(0).permutation(len(rows))[: CONFIG.landmarks])
    landmarks = rows[indices]
    kernel = _compute_kernel(rows, landmarks)
    penalty = CONFIG.ridge * kernel[indices] + CONFIG.jitter * np.eye(len(indices))
    kernel_mean, response_mean = (weights @ x / weights.sum() for x in (kernel, responses))
    kernel -= kernel_mean
    solver = NystroemSolver(penalty)
    for group in np.unique(groups).tolist():
        root = np.sqrt(weights[groups == group])[:, None]
        weighted = kernel[groups == group]
        weighted *= root
        solver.add_rows(group, weighted, (responses[groups == group] - response_mean) * root)

    def fit_state(excluded: list[int]) -> Arrays:
        coefficients = solver.fit_coefficients(excluded, ~np.isin(groups[indices], excluded))
        state = {"centre": centre, "landmarks": landmarks, "coefficients": coefficients}
        return state | {"intercept": response_mean - kernel_mean @ coefficients}

    group_states, held_out = {}, np.empty_like(responses)
    for group in np.unique(groups).tolist():
        group_states[group] = fit_state([group])
        held_out[groups == group] = kernel[groups == group] @ group_states[group]["coefficients"]
    return fit_state([]), group_states, held_out + response_mean


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Return log probabilities for (rows, classes) `logits`."""
    logits = logits - logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def apply_calibration(scores: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Return log probabilities for `scores`, with the `affine` map from `fit_calibration`."""
    return log_softmax(scores @ affine[:-1] + affine[-1])


def fit_calibration(
    scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a multinomial logistic regression to held-out scores.

    Parameters
    ----------
    scores
        (rows, parts).
    targets, weights
        (rows,) part indices and sample weights.

    Returns
    -------
    affine
        (parts + 1, parts) map to logits.
    scaling
        The map that only multiplies by one temperature, and so cannot overfit `scores`.
    """
    from scipy.optimize import minimize, minimize_scalar

    parts = scores.shape[1]
    responses = np.eye(parts, dtype=np.float32)[targets] * weights[:, None]

    def compute_loss(temperature: float) -> float:
        return -float((responses * log_softmax(float(temperature) * scores)).sum())

    temperature = minimize_scalar(compute_loss, bounds=(1, 40), options={"xatol": 0.3}).x
    mean = scores.mean(axis=0)
    bias = np.full((len(scores), 1), CONFIG.bias_input)
    inputs = np.hstack([(scores - mean) * temperature, bias])
    inputs = inputs.astype(np.float32)
    baseline = np.vstack([np.eye(parts), mean * temperature / CONFIG.bias_input])

    def compute_objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        offset = flat.reshape(baseline.shape)
        logs = log_softmax(inputs @ (baseline + offset).astype(np.float32))
        loss = CONFIG.shrinkage * (offset**2).sum() - (responses * logs).sum(dtype=float)
        error = np.exp(logs) * weights[:, None] - responses
        gradient = 2 * CONFIG.shrinkage * offset + inputs.T @ error
        return loss / len(scores), gradient.ravel() / len(scores)

    start, options = np.zeros(baseline.size), {"maxiter": CONFIG.calibration_iterations}
    result = minimize(compute_objective, start, jac=True, method="L-BFGS-B", options=options)
    affine = baseline + result.x.reshape(baseline.shape)
    slopes = temperature * affine[:-1]
    affine = np.vstack([slopes, CONFIG.bias_input * affine[-1] - mean @ slopes])
    return affine.astype(np.float32), float(temperature) * np.eye(
        parts + 1, parts, dtype=np.float32
    )
