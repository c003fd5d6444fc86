"""Islam et al. (2018): skeleton curves, warped to each class, into linear SVMs."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from harflow.core import Arrays, Clip
from harflow.features.skeleton.curves import STAGES
from harflow.models.classifier import DEFAULT_RULE
from harflow.models.pose_input import PoseInput
from harflow.models.ridge.ood_detector import SeriesNovelty
from harflow.models.weighting import combine_weighted, softmax
from harflow.utils.arrays import add_prefix, select_prefix
from harflow.utils.settings import Count, Positive


class Svm(PoseInput, SeriesNovelty):
    """Each group of features is concatenated for one set of SVMs, whose decisions are averaged.

    Probabilities are the softmax of the decision values: they rank, but are not calibrated.
    """

    spec = replace(PoseInput.spec, section="svm")
    groups: ClassVar[tuple[tuple[str, ...], ...]]

    c: Positive = 1.0
    rounds: Count = 25
    levels: Annotated[int, Ge(1), Le(5)] = 3

    def __init_subclass__(cls) -> None:
        cls.stages = tuple(STAGES[feature] for group in cls.groups for feature in group)
        super().__init_subclass__()

    def _preprocess(self, clip: Clip) -> Clip:
        if self.preprocessor_.pose_stage:
            return self._estimate_actor(clip)
        return super()._preprocess(clip)

    def learn(self, features: Arrays, targets: np.ndarray, subjects: np.ndarray) -> Arrays:
        state: Arrays = {}
        for group in self.groups:
            scales = np.ones(len(group), np.float32)
            if len(group) > 1:  # Metres and radians: each feature gets the same spread.
                scales /= [np.sqrt(features[name].var(axis=(0, 1)).sum()) or 1 for name in group]
            curves = _join_curves(features, group, scales)
            machines = [self._fit_class(curves, targets == k) for k in range(len(self.classes_))]
            learned = {name: np.stack([m[name] for m in machines]) for name in machines[0]}
            state |= add_prefix("+".join(group), learned | {"scales": scales})
        return state

    def _get_series(self, features: Arrays) -> Iterable[np.ndarray]:
        return features[self.groups[0][0]]

    def _fit_class(self, curves: np.ndarray, member: np.ndarray) -> Arrays:
        from sklearn.svm import SVC

        from harflow.models.svm import warping

        nominal = warping.fit_nominal_curve(curves[member], self.rounds)
        aligned = warping.align_curves(curves, nominal)
        pyramids = warping.compute_fourier_pyramid(aligned, self.levels)
        centre = pyramids.mean(axis=0)  # Changes no decision, and keeps float32 exact enough.
        pyramids -= centre
        balance = {1: (~member).sum() / member.sum()}
        machine = SVC(kernel="precomputed", C=self.c, class_weight=balance, random_state=0)
        machine.fit(pyramids @ pyramids.T, member.astype(int))
        weights = machine.dual_coef_[0] @ pyramids[machine.support_]
        bias = machine.intercept_[0] - weights @ centre
        return {"nominal": nominal, "weights": weights, "bias": np.asarray(bias)}

    def _score_group(self, features: Arrays, group: tuple[str, ...]) -> np.ndarray:
        from harflow.models.svm import warping

        state = select_prefix("+".join(group), self.state_)
        curves = _join_curves(features, group, state["scales"])
        columns = []
        for nominal, weights in zip(state["nominal"], state["weights"], strict=True):
            aligned = warping.align_curves(curves, nominal)
            columns.append(warping.compute_fourier_pyramid(aligned, self.levels) @ weights)
        return np.stack(columns, axis=1) + state["bias"]

    def variants(self, features: Arrays) -> Arrays:
        decisions = [self._score_group(features, group) for group in self.groups]
        weights = [1 / len(decisions)] * len(decisions)
        return {DEFAULT_RULE: softmax(combine_weighted(decisions, weights))}


def _join_curves(features: Arrays, group: tuple[str, ...], scales: np.ndarray) -> np.ndarray:
    return np.concatenate([features[n] * s for n, s in zip(group, scales, strict=True)], axis=2)


class SvmPositions(Svm):
    name = "svm-positions"
    groups = (("positions",),)


class SvmQuaternions(Svm):
    name = "svm-quaternions"
    groups = (("quaternions",),)


class SvmSe3(Svm):
    name = "svm-se3"
    groups = (("se3",),)


class SvmSe3Relative(Svm):
    name = "svm-se3-relative"
    spec = replace(Svm.spec, max_clips=1000)
    groups = (("se3-relative",),)


class SvmFeatureFusion(Svm):
    name = "svm-feature-fusion"
    groups = (("positions", "se3"),)


class SvmDecisionFusion(Svm):
    name = "svm-decision-fusion"
    groups = (("positions",), ("quaternions",), ("se3",))
