"""Kernel ridge regression in closed form, with each clip's scores when its group is left out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harflow.model_selection.groups import BORDER
from harflow.models.weighting import fit_weights


@dataclass(frozen=True)
class Solution:
    dual: np.ndarray
    root: np.ndarray
    """Inverse Cholesky factor: the inverse of the system is `root.T @ root`."""
    held_out: np.ndarray
    """Each clip's scores when its group is left out; 0 for a `BORDER` clip."""
    variance: np.ndarray
    """Each clip's held-out predictive variance."""


@dataclass(frozen=True)
class GroupRidgeSolver:
    """Ridge regression on one-hot `targets`, with closed-form hold-out of `subjects`."""

    targets: np.ndarray
    subjects: np.ndarray
    """The groups that are left out. If there is only one, each clip is a group."""
    classes: int

    @cached_property
    def groups(self) -> np.ndarray:
        """Numbers from 0; -1 for `BORDER` clips, which are left out with every group."""
        names, indices = np.unique(self.subjects, return_inverse=True)
        if len(names) == 1:
            return np.arange(len(indices))
        return indices - 1 if names[0] == BORDER else indices

    @cached_property
    def responses(self) -> np.ndarray:
        """(clips, classes): the scores that are regressed on."""
        return np.eye(self.classes)[self.targets] - 1 / self.classes

    def select_clips(self, indices: np.ndarray) -> GroupRidgeSolver:
        """Return the solver for the clips at `indices`."""
        return GroupRidgeSolver(self.targets[indices], self.subjects[indices], self.classes)

    def solve(self, kernel: np.ndarray, ridge: float) -> Solution:
        """Solve for a (clips, clips) `kernel` with regularization strength `ridge`."""
        from scipy.linalg import lapack

        responses = self.responses
        system = kernel.astype(float).T
        system += 1  # The intercept.
        np.einsum("ii->i", system)[:] += ridge
        factor, _ = lapack.dpotrf(system, lower=True, overwrite_a=True)
        root, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
        dual = root.T @ (root @ responses)
        if self.groups.max() + 1 == len(responses):
            diagonal = np.einsum("ij,ij->j", root, root)
            return Solution(dual, root, responses - dual / diagonal[:, None], 1 / diagonal - ridge)
        held_out, variance = np.zeros_like(responses), np.ones(len(responses))
        for group in range(self.groups.max() + 1):
            members = self.groups == group
            excluded = members | (self.groups < 0)
            columns = root[:, excluded]
            covariance = np.linalg.inv(columns.T @ columns)
            held_out[members] = responses[members] - covariance[members[excluded]] @ dual[excluded]
            variance[members] = np.diag(covariance)[members[excluded]] - ridge
        return Solution(dual, root, held_out, variance)

    def compute_similarity(self, kernel: np.ndarray) -> np.ndarray:
        """Return the (clips, classes) mean `kernel` to each class's clips in other groups."""
        others = (self.groups[:, None] != self.groups) & (self.groups >= 0)
        members = np.eye(self.classes, dtype=np.float32)[self.targets]
        return np.asarray((kernel * others) @ members / np.maximum(others @ members, 1))

    def compute_loss(self, solution: Solution) -> float:
        """Return the log-loss of the held-out scores of `solution`, at the best temperature."""
        return fit_weights(solution.held_out[None], self.targets)[1]
