"""Permutation importance of body parts, on test clips.

One body part of a clip is replaced by its motion in a clip of another class, and the fold's trained
model predicts again. This needs no training, and only the model's probabilities.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from harflow.core import Arrays, Clip, HarflowError, Tracks
from harflow.metrics.classification import compute_interval
from harflow.model_selection import clip_table
from harflow.model_selection.splits import Fold
from harflow.models import classifier
from harflow.models.base import Estimator
from harflow.models.classifier import Model
from harflow.preprocessing.body_parts import list_body_parts, swap_body_parts
from harflow.preprocessing.kinematic_tree import build_tree
from harflow.utils.arrays import select_rows, stack_rows
from harflow.utils.numerics import sample_uniform_indices

BATCH_SIZE = 16
"""The number of clips whose permuted copies are in memory at once."""


@runtime_checkable
class KeypointEstimator(Protocol):
    """A video model whose features come from keypoints that it estimates."""

    def estimate_keypoints(self, clip: Clip) -> Tracks: ...

    def describe_keypoints(self, clip: Clip, bodies: Sequence[Tracks]) -> list[Arrays]: ...


def supports_permutation(model: Estimator) -> bool:
    """Return whether the features of `model` can be recomputed from permuted keypoints."""
    if isinstance(model, KeypointEstimator):
        return True
    has_stage = "skeleton" in model.kinds and any("skeleton" in s.kinds for s in model.stages)
    reads_keypoints = has_stage or model.kinds == ("skeleton",)
    return reads_keypoints and isinstance(model, Model) and not model.spec.phases


def _get_keypoints(model: Model, clip: Clip) -> Tracks:
    if isinstance(model, KeypointEstimator):
        return model.estimate_keypoints(clip)
    assert model.preprocessor_.normalizer is not None
    return model.preprocessor_.normalizer.transform(clip).require_tracks()


def _describe_keypoints(model: Model, clip: Clip, bodies: Sequence[Tracks]) -> list[Arrays]:
    """Return the features that depend on keypoints, with each of `bodies` as the clip's own."""
    if isinstance(model, KeypointEstimator):
        return model.describe_keypoints(clip, bodies)
    clips = [replace(clip, tracks=tracks) for tracks in bodies]
    if model.kinds == ("skeleton",):
        return classifier.describe_batch(model, clips)
    stages = [stage for stage in model.stages if "skeleton" in stage.kinds]
    return classifier.run_model_stages(model, stages, clips)


class PermutationImportance:
    """Accumulates the importance of each body part over the folds' trained models.

    Parameters
    ----------
    clips
        All clips of the data set.
    sample
        The output of `sample_test_clips`.
    """

    def __init__(self, clips: Sequence[Clip], sample: pd.DataFrame) -> None:
        self.clips, self.sample = clips, sample
        self.losses: dict[str, list[dict[str, Any]]] = {name: [] for name in sample["fold"]}

    def measure_fold(self, model: Model, features: Arrays, fold: Fold) -> None:
        """Record the losses of `model`, trained on `fold`, on that fold's sampled clips."""
        rows = self.sample[self.sample["fold"] == fold.name]
        rows = rows[rows["label"].isin(model.classes_)]
        for start in range(0, len(rows), BATCH_SIZE):
            batch = rows[start : start + BATCH_SIZE]
            with suppress(HarflowError):  # A rejected permutation must not fail the evaluation.
                self.losses[fold.name] += self._measure_batch(model, features, batch)

    def _measure_batch(self, model: Model, features: Arrays, batch: pd.DataFrame) -> list[dict]:
        """Return, for each clip and part, the true class's probability and its decrease."""
        normalizer = model.preprocessor_.normalizer
        upright = not normalizer or normalizer.up != 0
        rows = []
        for index, donor in zip(batch["row"], batch["donor"], strict=True):
            clip, original = self.clips[index], select_rows(features, index)
            tracks = _get_keypoints(model, clip)
            donor_tracks = _get_keypoints(model, self.clips[donor])
            parts = list_body_parts(build_tree(tracks.layout))
            bodies = swap_body_parts(tracks, donor_tracks, [*parts.values()], upright)
            rows.append(original)
            rows += [original | changed for changed in _describe_keypoints(model, clip, [*bodies])]
        probabilities = classifier.predict_features(model, stack_rows(rows, len(rows)))
        probabilities = probabilities.reshape(len(batch), len(parts) + 1, -1)
        targets = np.searchsorted(model.classes_, batch["label"])
        true_probabilities = probabilities[np.arange(len(batch)), :, targets].tolist()
        return [
            {"clip": index, "part": name, "before": before, "loss": before - probability}
            for index, (before, *after) in zip(batch["row"], true_probabilities, strict=True)
            for name, probability in zip(parts, after, strict=True)
        ]

    def summarize_losses(self) -> dict[str, Any]:
        """Return the `body_parts` of `Result.details`; empty if no clip could be measured."""
        losses = pd.DataFrame([row for rows in self.losses.values() for row in rows])
        if losses.empty:
            return {}
        parts = []
        for name, rows in losses.assign(subject="").groupby("part", sort=False):
            limits = [round(limit, 4) for limit in compute_interval(rows["loss"], rows) or ()]
            loss = round(float(rows["loss"].mean()), 4)
            parts.append({"part": name, "loss": loss, "interval": limits or None})
        before = round(float(losses["before"].mean()), 4)
        return {"clips": losses["clip"].nunique(), "probability": before, "parts": parts}


def sample_test_clips(
    table: pd.DataFrame, folds: list[Fold], size: int, fold_count: int
) -> pd.DataFrame:
    """Sample up to `size` test clips, balanced by class, from about `fold_count` of `folds`.

    Returns
    -------
    pandas.DataFrame
        Each clip's `row` in the clip `table`, its `fold`, and the row of its `donor`: a clip of
        another class, and of the same subject if there is one.
    """
    random = np.random.RandomState(0)
    table = table[["label", "group"]].assign(row=np.arange(len(table)))
    tested = [table[clip_table.get_test_mask(table, fold)].assign(fold=fold.name) for fold in folds]
    for count in range(min(fold_count, len(folds)), len(folds) + 1):
        pool = pd.concat([tested[index] for index in sample_uniform_indices(len(folds), count)])
        pool = pool.sample(frac=1, random_state=random).drop_duplicates("row")
        if len(pool) >= size and set(pool["label"]) == set(table["label"]):
            break
    class_ranks = pool.groupby("label").cumcount().to_numpy()
    sample = pool.iloc[np.argsort(class_ranks, kind="stable")[:size]]
    donors = []
    for row, label, group in sample[["row", "label", "group"]].itertuples(index=False):
        others = table[table["label"] != label]
        same_group = others[others["group"] == group]
        donors.append(random.choice([*same_group["row"]] or [*others["row"]] or [row]))
    return sample.assign(donor=donors)
