"""`clique`: Sanou et al. (2019) as published, in its three phases of training."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from harflow.core import Arrays
from harflow.features.video.augmentation import disable_mirroring
from harflow.features.video.segments import frame_segments
from harflow.models.clique.network import Network, pool_to_grid
from harflow.utils.settings import Count, Fraction, Rate

if TYPE_CHECKING:
    from torch import Tensor


class Clique(Network):
    """Whole frames, tanh and SGD. `fit` pre-trains and then fine-tunes."""

    name = "clique"
    stages = (frame_segments,)
    spec = replace(Network.spec, phases=("pretrain", "transfer", "finetune"))

    channels: Literal[1, 3] = 1
    momentum: Fraction = 0.9
    transfer_epochs: Count = 30
    transfer_learning_rate: Rate = 0.001
    finetune_epochs: Count = 20
    finetune_learning_rate: Rate = 0.001
    finetune_smoothing: Fraction = 0.1

    def _get_network_options(self) -> dict[str, Any]:
        return {"channels": self.channels}

    def _scale_batch(self, clips: Tensor, mirror: Tensor) -> Tensor:
        """Standardize each clip by its mean and standard deviation."""
        flat = clips.flatten(1)
        flat -= flat.mean(dim=1, keepdim=True)
        flat /= flat.norm(dim=1, keepdim=True) / flat.shape[1] ** 0.5 + 1
        return flat.view_as(clips)

    def _get_series(self, features: Arrays) -> Iterable[np.ndarray]:
        for frames in features["segments"]:
            yield np.sqrt(pool_to_grid(np.abs(np.diff(frames[::2].astype(np.int16), axis=0))))

    def learn(self, features: Arrays, targets: np.ndarray, subjects: np.ndarray) -> Arrays:
        return self.finetune(features, targets, self.pretrain(features, targets, subjects))

    def pretrain(self, features: Arrays, targets: np.ndarray, subjects: np.ndarray) -> Arrays:
        """Train a new network on the augmented, unmirrored clips, and return its state."""
        features = features | {"transforms": disable_mirroring(features["transforms"])}
        config = self._make_config(self.epochs, self.learning_rate)
        return self._train_phase("pretrain", features, targets, {}, **config)

    def transfer(self, features: Arrays, targets: np.ndarray, pretrained: Arrays) -> Arrays:
        """Retrain the dense layers of `pretrained` on the original clips, with frozen cliques."""
        config = self._make_config(self.transfer_epochs, self.transfer_learning_rate)
        return self._train_phase("transfer", features, targets, pretrained, **config)

    def finetune(self, features: Arrays, targets: np.ndarray, pretrained: Arrays) -> Arrays:
        """Retrain all layers of `pretrained` on the original clips, with label smoothing."""
        config = self._make_config(self.finetune_epochs, self.finetune_learning_rate)
        config["smoothing"] = self.finetune_smoothing
        return self._train_phase("finetune", features, targets, pretrained, **config)

    def _make_config(self, epochs: int, learning_rate: float) -> dict[str, Any]:
        return {"epochs": epochs, "learning_rate": learning_rate, "momentum": self.momentum}
