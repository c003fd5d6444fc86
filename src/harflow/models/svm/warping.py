"""Dynamic time warping to nominal curves, and the Fourier temporal pyramid."""

from functools import cache

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def _match_frames(cost: np.ndarray) -> np.ndarray:
    """Return the frame matched to each nominal frame, for a (clips, frames, nominal) `cost`.

    The path has three step types and no band. Of several matched frames the closest is
    selected.
    """
    clips, rows, columns = cost.shape
    matches = np.empty((clips, columns), np.int64)
    total = np.full((rows + 1, columns + 1), np.inf)
    total[0, 0] = 0
    for clip in range(clips):
        for i in range(rows):
            left = np.inf
            for j in range(columns):
                left = cost[clip, i, j] + min(left, min(total[i, j], total[i, j + 1]))
                total[i + 1, j + 1] = left
        i, j = rows - 1, columns - 1
        matches[clip, j] = i
        while i > 0 or j > 0:
            diagonal, up, left = total[i, j], total[i, j + 1], total[i + 1, j]
            if j == 0 or (up < diagonal and up <= left):
                i -= 1
                if cost[clip, i, j] <= cost[clip, matches[clip, j], j]:
                    matches[clip, j] = i
            else:
                if i > 0 and diagonal <= left:
                    i -= 1
                j -= 1
                matches[clip, j] = i
    return matches


def align_curves(curves: np.ndarray, nominal: np.ndarray) -> np.ndarray:
    """Warp curves in time to a nominal curve, at squared Euclidean cost.

    Parameters
    ----------
    curves
        (clips, frames, features).
    nominal
        (frames, features).

    Returns
    -------
    aligned
        (clips, frames, features).
    """
    centre = nominal.mean(axis=0)  # Keeps the expansion below exact enough in float32.
    centred, target = curves - centre, nominal - centre
    cost = centred @ (-2 * target.T)
    cost += np.einsum("ntf,ntf->nt", centred, centred)[..., None]
    cost += np.einsum("tf,tf->t", target, target)
    return curves[np.arange(len(curves))[:, None], _match_frames(cost)]


def fit_nominal_curve(curves: np.ndarray, rounds: int) -> np.ndarray:
    """Align `curves` to their mean, from the first curve, until convergence or for `rounds`."""
    nominal = curves[0]
    for _ in range(rounds):
        previous, nominal = nominal, align_curves(curves, nominal).mean(axis=0)
        if np.array_equal(previous, nominal):
            break
    return nominal


@cache
def _build_pyramid_basis(frames: int, levels: int) -> np.ndarray:
    """Stack the zero-padded Fourier transforms of all segments: real rows, then imaginary."""
    orders = np.arange(frames // 4)[:, None]
    waves = np.exp(-2j * np.pi * orders * np.arange(frames) / frames) * np.where(orders, 2, 1)
    indices = np.arange(frames)
    rows = [
        waves * ((indices >= k * frames // count) & (indices < (k + 1) * frames // count))
        for count in 2 ** np.arange(levels)
        for k in range(count)
    ]
    basis = np.concatenate(rows)
    return np.concatenate([basis.real, basis.imag]).astype(np.float32)


def compute_fourier_pyramid(curves: np.ndarray, levels: int) -> np.ndarray:
    """Return (clips, magnitudes) for (clips, frames, features) `curves`, over `levels` levels."""
    parts = _build_pyramid_basis(curves.shape[1], levels) @ curves
    real, imaginary = np.split(np.square(parts, out=parts), 2, axis=1)
    return np.sqrt(real + imaginary).reshape(len(curves), -1)
