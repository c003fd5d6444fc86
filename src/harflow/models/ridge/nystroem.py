"""Kernel ridge regression on a subset of the rows, the landmarks, by Nyström's method.

The scores are a weighted sum of kernels to the landmarks, and the weights are fitted to all rows.
Time is linear in the number of rows, and memory does not depend on it.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np


class NystroemSolver:
    """Normal equations accumulated by group, so that a hold-out costs one factorization.

    Parameters
    ----------
    penalty
        (landmarks, landmarks) float64 regularization matrix. It becomes `gram`, the total that
        `add_rows` updates in place.
    """

    def __init__(self, penalty: np.ndarray) -> None:
        self.gram = penalty
        self.grams: dict[int, Any] = defaultdict(float)
        self.moments: dict[int, Any] = defaultdict(float)

    def add_rows(self, group: int, kernel: np.ndarray, responses: np.ndarray) -> None:
        """Add a (rows, landmarks) `kernel` and its (rows, outputs) `responses` to `group`."""
        gram = kernel.T @ kernel
        self.gram += gram
        self.grams[group] += gram
        self.moments[group] += kernel.T @ responses

    def fit_coefficients(self, excluded: Iterable[int], mask: np.ndarray) -> np.ndarray:
        """Solve the normal equations without the `excluded` groups.

        Parameters
        ----------
        excluded
            The groups whose rows are held out. A group may have no rows.
        mask
            (landmarks,) booleans. The coefficients of the other landmarks are 0.

        Returns
        -------
        coefficients
            (landmarks, outputs), in the dtype of the rows.
        """
        from scipy.linalg import cho_factor, cho_solve

        gram = self.gram
        moment: Any = sum(self.moments.values())
        for group in excluded:
            gram, moment = gram - self.grams[group], moment - self.moments[group]
        factor = cho_factor(gram[mask][:, mask], overwrite_a=True, check_finite=False)
        coefficients = np.zeros_like(moment)
        coefficients[mask] = cho_solve(factor, moment[mask], check_finite=False)
        return coefficients
