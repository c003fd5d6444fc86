"""Train a clip classifier on one fold and predict its test clips, for `evaluate` and the workflow.

Throughout, `table` is the `build_clip_table` of all clips, and `features` has a row for each.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from harflow.core import Arrays, Clip
from harflow.metrics.classification import PROBABILITY_PREFIX
from harflow.model_selection import clip_table
from harflow.model_selection.groups import assign_inner_groups
from harflow.model_selection.splits import Fold
from harflow.models import classifier
from harflow.models.classifier import Model
from harflow.preprocessing.normalization import SkeletonNormalizer
from harflow.utils.arrays import select_rows

FeatureCache = dict[SkeletonNormalizer | None, Arrays]
"""The features of all clips, for each normalizer that was fitted on a fold's training clips."""


def get_fold_features(
    model: Model, clips: Sequence[Clip], table: pd.DataFrame, fold: Fold, cache: FeatureCache
) -> Arrays:
    """Fit the preprocessor of `model` for `fold`, and return the features of all `clips`.

    The fit ignores `fold.train`, so that a learning curve's folds share their entry of `cache`
    with the folds that train on all subjects.

    Returns
    -------
    Arrays
        Arrays of shape (clips, ...), which are also stored in `cache`.
    """
    training_mask = clip_table.get_training_mask(table, replace(fold, train=()))
    classifier.fit_preprocessor(model, list(compress(clips, training_mask)))
    normalizer = model.preprocessor_.normalizer
    if normalizer not in cache:
        cache[normalizer] = classifier.extract_training_features(model, clips)
    return cache[normalizer]


def select_training_data(
    model: Model, features: Arrays, table: pd.DataFrame, fold: Fold
) -> tuple[Arrays, np.ndarray, np.ndarray, Arrays]:
    """Return all that `model` may learn from in `fold`.

    Returns
    -------
    features, labels, groups, qualities
        The arguments of `fit_features`, with a row for each training clip.
    """
    training_mask = clip_table.get_training_mask(table, fold)
    rows = table[training_mask]
    labels, subjects = (np.array(rows[name], dtype=str) for name in ("label", "subject"))
    groups = assign_inner_groups(labels, subjects, clip_table.get_overlap(rows))
    qualities = clip_table.get_qualities(rows, model.kinds)
    return select_rows(features, training_mask), labels, groups, qualities


def predict_fold(model: Model, features: Arrays, table: pd.DataFrame, fold: Fold) -> pd.DataFrame:
    """Return a row for each test clip of `fold`, with a column for each variant and class."""
    test_mask = clip_table.get_test_mask(table, fold)
    rows, test_features = table[test_mask], select_rows(features, test_mask)
    variants, decision_rule = model.variants(test_features), classifier.get_decision_rule(model)
    labels = {rule: model.classes_[scores.argmax(axis=1)] for rule, scores in variants.items()}
    probabilities, qualities = variants[decision_rule], clip_table.get_qualities(rows, model.kinds)
    columns = ["clip", "label", "subject", "group"]
    if not any(table["subject"]) and table["recording"].duplicated().any():
        columns.append("recording")  # Confidence intervals cluster by it.
    predictions = rows[columns].assign(
        fold=fold.name,
        predicted=labels[decision_rule],
        confidence=probabilities.max(axis=1),
        rejected=classifier.detect_ood(model, test_features, qualities, probabilities),
        **{f"predicted:{rule}": labels[rule] for rule in labels if len(labels) > 1},
    )
    names = [f"{PROBABILITY_PREFIX}{label}" for label in model.classes_]
    return predictions.join(pd.DataFrame(probabilities, predictions.index, names))


def run_fold(model: Model, features: Arrays, table: pd.DataFrame, fold: Fold) -> pd.DataFrame:
    """Train `model` on the training clips of `fold`, and return `predict_fold`."""
    classifier.fit_features(model, *select_training_data(model, features, table, fold))
    return predict_fold(model, features, table, fold)


def run_phase(
    model: Model,
    phase: str,
    features: Arrays,
    table: pd.DataFrame,
    fold: Fold,
    state: Arrays | None,
) -> None:
    """Run one training phase of a network on `fold`, and set its `state_` and `ood_state_`.

    Parameters
    ----------
    phase
        One of `model.spec.phases`.
    state
        None for the first phase. For a later phase, the state that the first one learned.
    """
    training, labels, groups, qualities = select_training_data(model, features, table, fold)
    targets = classifier.encode_labels(model, labels)
    model.state_ = getattr(model, phase)(training, targets, groups if state is None else state)
    classifier.fit_ood_detector(model, training, targets, groups, qualities)


def predict_phases(
    model: Model, trained: dict[str, Model], features: Arrays, table: pd.DataFrame, fold: Fold
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Predict the test clips of `fold` with the state after each training phase.

    Parameters
    ----------
    trained
        The model after each phase, in training order.

    Returns
    -------
    predictions
        Those of the last phase, with each phase and decision rule as a variant.
    curves
        The training curves of all phases.
    """
    variants: dict[str, pd.Series] = {}
    curves = []
    for phase, loaded in trained.items():
        model.classes_, model.state_ = loaded.classes_, loaded.state_
        model.ood_state_ = loaded.ood_state_
        predictions = predict_fold(model, features, table, fold)
        rules = [column for column in predictions if column.startswith("predicted:")]
        variants |= {rule.replace(":", f":{phase}/"): predictions.pop(rule) for rule in rules}
        curves += [row for row in list_training_curves(model, fold) if row["stage"] == phase]
    training, labels, *_ = select_training_data(model, features, table, fold)
    indices = classifier.predict_features(model, training).argmax(axis=1)
    accuracy = (model.classes_[indices] == labels).mean()
    return predictions.assign(**variants, training_accuracy=accuracy), pd.DataFrame(curves)


def list_training_curves(model: Model, fold: Fold) -> list[dict[str, object]]:
    """Return a network's loss and accuracy on its training batches, by phase and epoch."""
    return [
        {"fold": fold.name, "stage": name[6:], "epoch": epoch, "loss": loss, "accuracy": accuracy}
        for name, curve in sorted(model.state_.items())
        if name.startswith("curve/")
        for epoch, (loss, accuracy) in enumerate(curve.tolist(), start=1)
    ]
