"""`backbone`, the video model that needs no detectable body."""

import numpy as np

from harflow.core import Arrays, HarflowError
from harflow.features.video.embeddings import embeddings
from harflow.models.base import ModelSpec
from harflow.models.classifier import Model
from harflow.models.ridge.base import RidgeModel
from harflow.utils.devices import resolve_device, select_precision
from harflow.utils.settings import Device

BACKBONE_SETTINGS = dict.fromkeys(("weights", "flip", "device"), "backbone")
"""Settings that other models read from the `backbone` section."""


class WithEmbeddings(Model):
    """The settings of the stage `embeddings`."""

    weights: str = "facebook/dinov2-small"
    flip: bool = False
    """Whether the mirror image passes through the network too, which doubles the time."""
    device: Device = "auto"

    @property
    def precision(self) -> str:
        return select_precision(resolve_device(self.device))

    def ensure_same_weights(self, features: Arrays, checksum: np.ndarray) -> None:
        """Raise `HarflowError` unless `features` come from the weights with `checksum`."""
        if (features["weights_checksum"] != checksum).any():
            raise HarflowError(f"{self.weights} holds other weights than the model was trained on")


class Backbone(WithEmbeddings, RidgeModel):
    """Frozen DINOv2 features and optical flow around the person, into the kernel classifier."""

    name = "backbone"
    stages = (embeddings,)
    spec = ModelSpec(max_clips=3000)

    def variants(self, features: Arrays) -> Arrays:
        self.ensure_same_weights(features, self.state_["clips/weights_checksum"][0])
        return super().variants(features)
