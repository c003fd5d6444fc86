"""Detect a trained clip classifier that is at chance level on its own held-out groups."""

import numpy as np

from harflow.core import Arrays
from harflow.metrics.chance import detect_chance_labels
from harflow.models.classifier import Model
from harflow.utils.arrays import select_prefix


def detect_chance_level(model: Model) -> bool:
    """Test the held-out logits that a trained ridge `model` keeps in `state_`.

    Returns
    -------
    bool
        Whether every part of the model, such as its pose and its video part, is at chance level.
        False for a model that keeps no held-out logits.
    """
    prefixes = {key.partition("/")[0] for key in model.state_ if key.endswith("/held_out")}
    parts = [model.state_, *(select_prefix(prefix, model.state_) for prefix in prefixes)]
    verdicts = [_test_part(part) for part in parts if {"held_out", "novelty/targets"} <= set(part)]
    return bool(verdicts) and all(verdicts)


def _test_part(state: Arrays) -> bool:
    logits, readout = state["held_out"][state["novelty/clips"]], state["readout"]
    scored = logits.any(axis=1)  # A clip of no group has no logits.
    # The readout was fitted on these clips' labels, so only the scores before it are held out.
    scores = (logits[scored] - readout[-1]) @ np.linalg.pinv(readout[:-1])
    targets = state["novelty/targets"][scored]
    return not scored.any() or detect_chance_labels(targets, scores.argmax(axis=1))
