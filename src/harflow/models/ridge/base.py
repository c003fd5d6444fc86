"""The estimator that `kernel` and `backbone` share: they differ only in their features."""

import numpy as np

from harflow.core import Arrays
from harflow.models.classifier import DEFAULT_RULE, Model
from harflow.models.ridge import training
from harflow.models.ridge.config import CONFIG
from harflow.models.weighting import softmax
from harflow.utils.arrays import add_prefix, select_prefix
from harflow.utils.settings import Mirror


class RidgeModel(Model):
    """Kernel ridge classifier of the feature blocks that a subclass's stages compute."""

    mirror: Mirror = "auto"

    def learn(self, features: Arrays, targets: np.ndarray, subjects: np.ndarray) -> Arrays:
        state = training.fit_ridge(features, targets, subjects, self.mirror, CONFIG.rejection_rate)
        return add_prefix("clips", features) | state

    def variants(self, features: Arrays) -> Arrays:
        return {DEFAULT_RULE: softmax(self._predict_cached(features)[0])}

    def _detect_novelty(self, features: Arrays) -> np.ndarray:
        if "held_out" not in self.state_:  # A subclass that learns in its own way.
            return super()._detect_novelty(features)
        return self._predict_cached(features)[1]

    def _predict_cached(self, features: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Call `predict_with_novelty` once for consecutive queries about the same `features`."""
        cached = getattr(self, "_cached_prediction", None)
        if cached is None or cached[0] is not features or cached[1] is not self.state_:
            result = self.predict_with_novelty(features)
            cached = self._cached_prediction = (features, self.state_, result)
        return cached[2]

    def predict_with_novelty(self, features: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Return (clips, classes) logits and a (clips,) novelty mask for `features`."""
        stored = select_prefix("clips", self.state_)
        return training.predict_with_novelty(features, stored, self.state_)
