"""`clique-tuned`: the clique network adapted for accuracy on small data."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from annotated_types import Ge, Le

from harflow.core import Arrays
from harflow.features.video.augmentation import IDENTITY, MIRRORED, disable_mirroring
from harflow.features.video.segments import motion_segments
from harflow.models.clique.network import Network, pool_to_grid
from harflow.models.ridge import training
from harflow.utils.settings import Count, Fraction, Mirror, Pixels, Rate

if TYPE_CHECKING:
    from torch import Tensor


class CliqueTuned(Network):
    """Motion around the person, batch normalisation, AdamW, jitter and mirroring."""

    name = "clique-tuned"
    stages = (motion_segments,)
    spec = replace(Network.spec, phases=("pretrain",))

    width: Annotated[Pixels, Ge(35)] = 44
    height: Annotated[Pixels, Ge(33)] = 42
    batch_size: Count = 16
    learning_rate: Rate = 0.003
    weight_decay: Fraction = 0.05
    smoothing: Fraction = 0.1
    dropout: Fraction = 0.3
    time_jitter: Annotated[float, Ge(0), Le(0.4)] = 0.15
    mirror: Mirror = "auto"

    def _get_network_options(self) -> dict[str, Any]:
        return {"channels": 3, "normalise": True, "dropout": self.dropout}

    def _scale_batch(self, clips: Tensor, mirror: Tensor) -> Tensor:
        clips[:, :, 0] *= mirror[:, None, None, None]  # A mirror reverses horizontal flow.
        return clips.div_(32)

    def _get_views(self) -> list[tuple[float, ...]]:
        return [IDENTITY, MIRRORED] if self.state_["mirror"] else [IDENTITY]

    def _get_series(self, features: Arrays) -> Iterable[np.ndarray]:
        return (pool_to_grid(frames[::2]) for frames in features["segments"])

    def learn(self, features: Arrays, targets: np.ndarray, subjects: np.ndarray) -> Arrays:
        return self.pretrain(features, targets, subjects)

    def pretrain(self, features: Arrays, targets: np.ndarray, subjects: np.ndarray) -> Arrays:
        """Train a new network on the augmented clips, and return its state."""
        mirror = training.can_mirror(features, targets, subjects, self.mirror)
        if not mirror:
            features = features | {"transforms": disable_mirroring(features["transforms"])}
        names = ("epochs", "learning_rate", "smoothing", "weight_decay")
        config = {name: getattr(self, name) for name in names}
        state = self._train_phase("pretrain", features, targets, {}, **config)
        return state | {"mirror": np.array(mirror)}
