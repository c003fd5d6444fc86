"""Kernel ridge classification over feature blocks, tuned on its training subjects.

Holding out a subject has a closed form, so mirroring, the block weights, the tempo weight,
the regularization and the calibration are all selected from held-out scores at little
cost.
"""

import numpy as np

from harflow.core import Arrays
from harflow.features.blocks import list_blocks
from harflow.models.ridge import kernels, novelty
from harflow.models.ridge.config import CONFIG
from harflow.models.ridge.exact import GroupRidgeSolver, Solution
from harflow.models.ridge.kernels import apply_mirror, compute_kernel
from harflow.models.ridge.nystroem import NystroemSolver
from harflow.models.weighting import combine_weighted, fit_weights
from harflow.utils.arrays import add_prefix, select_prefix, select_rows
from harflow.utils.parallel import show_progress

CHUNK_ROWS = 2000
MIRRORING = {"auto": (1.0, 0.0), "always": (1.0,), "never": (0.0,)}
"""The weights of mirrored training clips to choose from."""


def sample_stratified(targets: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` sorted indices of `targets`, with all classes in proportion."""
    shuffled = np.random.RandomState(0).permutation(len(targets))
    quantiles = np.empty(len(targets))
    for target in np.unique(targets):
        members = shuffled[targets[shuffled] == target]
        quantiles[members] = np.arange(len(members)) / len(members)
    return np.sort(np.argsort(quantiles, kind="stable")[:max_count])


def _select_hyperparameters(
    features: Arrays, solver: GroupRidgeSolver, mirror: str, sharpness: float
) -> tuple[Arrays, np.ndarray, Solution]:
    """Return the selected kernel settings and ridge, with their kernel and its solution."""
    state = kernels.compute_centres(features) | {"sharpness": np.array(sharpness)}
    ridges = [ridge * sharpness**2 for ridge in CONFIG.ridges]
    blocks = list(kernels.iter_block_kernels(features, features, state))
    mirrored, *others = MIRRORING[mirror]
    if others:
        mean = combine_weighted(blocks, [1 / len(blocks)] * len(blocks))
        solutions = {m: solver.solve(apply_mirror(mean, m), ridges[0]) for m in MIRRORING[mirror]}
        mirrored = min(solutions, key=lambda m: solver.compute_loss(solutions[m]))
    blocks = [apply_mirror(both, mirrored) for both in blocks]
    held_out = np.stack([solver.solve(kernel, ridges[0]).held_out for kernel in blocks])
    weights, _ = fit_weights(held_out, solver.targets, CONFIG.block_uniformity)
    weights /= weights.sum()
    kernel = combine_weighted(blocks, weights)
    solutions = {ridge: solver.solve(kernel, ridge) for ridge in ridges}
    losses = {ridge: solver.compute_loss(solution) for ridge, solution in solutions.items()}
    ridge = min(ridges, key=losses.__getitem__)
    solution, loss, tempo_weight = solutions[ridge], losses[ridge], 0.0
    if "tempo" in features:
        untimed, tempo = kernel, kernels.compute_tempo_kernel(features, features, state)
        for weight in CONFIG.tempo_weights:
            weighted = kernels.apply_tempo(untimed, tempo, weight)
            candidate = solver.solve(weighted, ridge)
            if (candidate_loss := solver.compute_loss(candidate)) >= CONFIG.tempo_loss_ratio * loss:
                break
            kernel, solution, loss, tempo_weight = weighted, candidate, candidate_loss, weight
    best = {"mirror": mirrored, "weights": weights, "ridge": ridge, "tempo_weight": tempo_weight}
    return state | {name: np.asarray(value) for name, value in best.items()}, kernel, solution


def _fit_readout(held_out: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Fit a (classes + 1, classes) affine map from ridge scores to calibrated logits.

    It averages the scores with a shrunken linear discriminant of the held-out ones, which
    removes the bias between similar classes.
    """
    classes = held_out.shape[1]
    ideal = np.eye(classes) - 1 / classes
    members = np.eye(classes)[targets]
    means = (members.T @ held_out + ideal) / (members.sum(axis=0)[:, None] + 1)
    residuals = held_out - means[targets]
    scatter = residuals.T @ residuals
    scatter = scatter * classes / (np.trace(scatter) or 1) + CONFIG.shrinkage * np.eye(classes)
    slopes = np.linalg.solve(scatter, means.T)
    discriminant = np.vstack([slopes, -0.5 * np.einsum("ij,ji->i", means, slopes)])
    discriminant *= classes / np.linalg.norm(slopes) / np.sqrt(classes)
    identity = np.eye(classes + 1, classes)
    affine = CONFIG.lda_weight * discriminant + (1 - CONFIG.lda_weight) * identity
    temperature, _ = fit_weights(_apply_affine(affine, held_out)[None], targets)
    return temperature[0] * affine


def _apply_affine(affine: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return scores @ affine[:-1] + affine[-1]


def _solve_nystroem(
    features: Arrays, solver: GroupRidgeSolver, support: np.ndarray, state: Arrays
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `support` clips' dual weights, fitted to all clips, and their held-out scores."""
    landmarks, size = select_rows(features, support), len(support)
    folds = np.where(solver.groups < 0, CONFIG.folds, solver.groups % CONFIG.folds)
    border = CONFIG.folds  # The last fold is held out with every other.
    batches = []
    for fold in np.unique(folds):
        members = np.flatnonzero(folds == fold)
        batches += np.split(members, range(CHUNK_ROWS, len(members), CHUNK_ROWS))
    nystroem, inner = NystroemSolver(np.zeros((size, size))), np.empty((size, size))
    for batch in show_progress(batches, "solving", "batch"):
        kernel = compute_kernel(select_rows(features, batch), landmarks, state).astype(float) + 1
        nystroem.add_rows(folds[batch[0]], kernel, solver.responses[batch])
        inner[np.isin(support, batch)] = kernel[np.isin(batch, support)]
    nystroem.gram += state["ridge"] * (inner + CONFIG.jitter * np.eye(size))
    scores, mask = np.zeros((size, solver.classes)), np.ones(size, bool)
    for fold in set(folds[support]) - {border}:
        rows = folds[support] == fold
        scores[rows] = inner[rows] @ nystroem.fit_coefficients([fold, border], mask)
    return nystroem.fit_coefficients([], mask), scores


def fit_ridge(
    features: Arrays,
    targets: np.ndarray,
    subjects: np.ndarray,
    mirror: str,
    rejection_rate: float = 0,
    support: np.ndarray | None = None,
    sharpness: float = 1.0,
) -> Arrays:
    """Select the hyperparameters and fit a calibrated classifier.

    Parameters
    ----------
    features
        Feature blocks, with one row for each clip.
    targets, subjects
        (clips,) class indices and hold-out groups.
    mirror
        A key of `MIRRORING`.
    rejection_rate
        Fraction of in-distribution clips that may be rejected. 0 fits no novelty detector.
    support
        Sorted indices of the clips that the model stores. By default it stores all, and the
        solution is exact.
    sharpness
        Factor in the exponent of each block's kernel.

    Returns
    -------
    state
        The fitted arrays, without the support clips' features. `held_out` has those clips'
        logits.
    """
    solver = GroupRidgeSolver(targets, subjects, targets.max() + 1)
    support = np.arange(len(targets)) if support is None else support
    subset = sample_stratified(targets[support], CONFIG.selection_clips)
    sample = solver.select_clips(support[subset])
    sampled = features if len(subset) == len(targets) else select_rows(features, support[subset])
    state, kernel, solution = _select_hyperparameters(sampled, sample, mirror, sharpness)
    dual, scores = solution.dual, solution.held_out
    if len(support) < len(targets):
        dual, scores = _solve_nystroem(features, solver, support, state)
    elif len(subset) < len(targets):
        full = solver.solve(compute_kernel(features, features, state), float(state["ridge"]))
        dual, scores = full.dual, full.held_out
    scored = solver.groups[support] >= 0
    affine = _fit_readout(scores[scored], targets[support][scored])
    held_out = _apply_affine(affine, scores) * scored[:, None]
    state |= {"dual": dual, "readout": affine, "held_out": held_out}
    if not rejection_rate:
        return state
    used, similarity = scored[subset], sample.compute_similarity(kernel)
    evidence = novelty.Evidence(held_out[subset][used], solution.variance[used], similarity[used])
    groups = solver.groups.max() + 1
    labels = sample.targets[used]
    limits = novelty.calibrate_detector(evidence, labels, groups, rejection_rate, sharpness)
    triangle = solution.root[np.tri(len(subset), dtype=bool)].astype(np.float32)
    arrays = {"root": triangle, "clips": subset, "targets": sample.targets}
    return state | add_prefix("novelty", limits | arrays)


def _score_kernel(kernel: np.ndarray, state: Arrays) -> np.ndarray:
    return _apply_affine(state["readout"], (kernel.astype(float) + 1) @ state["dual"])


def predict_logits(features: Arrays, stored: Arrays, state: Arrays) -> np.ndarray:
    """Return (clips, classes) logits. The parameters are those of `predict_with_novelty`."""
    return _score_kernel(compute_kernel(features, stored, state), state)


def predict_with_novelty(
    features: Arrays, stored: Arrays, state: Arrays
) -> tuple[np.ndarray, np.ndarray]:
    """Classify clips, and detect those that are unlike their predicted class.

    Parameters
    ----------
    features, stored
        Feature blocks of the new clips and of the support clips.
    state
        The result of `fit_ridge`.

    Returns
    -------
    logits
        (clips, classes).
    novel
        (clips,) booleans.
    """
    kernel = compute_kernel(features, stored, state)
    logits = _score_kernel(kernel, state)
    if not (learned := select_prefix("novelty", state)):
        return logits, novelty.detect_low_logits(logits, state["held_out"])
    kernel = kernel[:, learned["clips"]]
    root = np.zeros((kernel.shape[1],) * 2, np.float32)
    root[np.tri(len(root), dtype=bool)] = learned["root"]
    explained = np.square((kernel + 1) @ root.T).sum(axis=1)
    variance = kernels.compute_diagonal(features, list_blocks(stored), state) + 1 - explained
    members = np.eye(logits.shape[1])[learned["targets"]]
    similarity = kernel @ members / np.maximum(members.sum(axis=0), 1)
    return logits, novelty.detect_novelty(novelty.Evidence(logits, variance, similarity), learned)


def can_mirror(features: Arrays, targets: np.ndarray, subjects: np.ndarray, mirror: str) -> bool:
    """Return whether mirroring preserves the classes, so that it may augment a network's data.

    The parameters are those of `fit_ridge`. With `mirror="auto"` the held-out recalls decide.
    """
    if mirror != "auto":
        return mirror == "always"
    correct = [
        fit_ridge(features, targets, subjects, choice)["held_out"].argmax(axis=1) == targets
        for choice in ("never", "always")
    ]
    recall_drop = np.bincount(targets, correct[0].astype(float) - correct[1]) / np.bincount(targets)
    return bool(np.sort(recall_drop)[-2:].mean() < 0.3 or correct[1].sum() >= correct[0].sum())
