"""`video`, the default video model."""

from dataclasses import replace

import numpy as np

from harflow.core import Arrays
from harflow.features.video.embeddings import embeddings
from harflow.models.ridge.backbone import BACKBONE_SETTINGS, WithEmbeddings
from harflow.models.ridge.pose import Pose, select_body_parts


class VideoModel(WithEmbeddings, Pose):
    """`pose` and `backbone`, with their decisions added.

    Where no person is detected, in a clip or in most training clips, it predicts as `backbone`
    does.
    """

    name = "video"
    stages = (*Pose.stages, embeddings)  # type: ignore[assignment]
    spec = replace(Pose.spec, shared_settings={"networks": "pose"} | BACKBONE_SETTINGS)

    def _select_parts(self, features: Arrays) -> list[str]:
        """Omit the pose parts at low detection confidence, as for silhouettes and animals."""
        parts = select_body_parts(features) if features["body_sure"].mean() > 0.5 else []
        return [*parts, "video"]

    def learn(self, features: Arrays, targets: np.ndarray, subjects: np.ndarray) -> Arrays:
        checksum = {"weights_checksum": features["weights_checksum"][0]}
        return super().learn(features, targets, subjects) | checksum

    def predict_with_novelty(self, features: Arrays) -> tuple[np.ndarray, np.ndarray]:
        self.ensure_same_weights(features, self.state_["weights_checksum"])
        return super().predict_with_novelty(features)
