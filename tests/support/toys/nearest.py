"""A new model: one module, and its lines in `params.yaml`."""

import numpy as np

from ..features.skeleton.spread import spread
from .classifier import DEFAULT_RULE, Model
from .weighting import softmax


class Nearest(Model):
    name = "nearest"
    stages = (spread,)

    power: float = 1.0
    sharpness: float = 1.0

    def learn(self, features, targets, subjects):
        rows = features["spread"]
        return {"means": np.stack([rows[targets == k].mean(axis=0) for k in np.unique(targets)])}

    def variants(self, features):
        distances = np.linalg.norm(features["spread"][:, None] - self.state_["means"], axis=2)
        return {DEFAULT_RULE: softmax(-self.sharpness * distances)}
