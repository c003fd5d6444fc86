"""What `clique` and `clique-tuned` share: their settings, and building and running the network.

Torch is imported on first use, so that planning a workflow does not wait for it.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Le

from harflow.core import Arrays
from harflow.features.video.augmentation import IDENTITY, transforms
from harflow.models.base import ModelSpec
from harflow.models.ridge.ood_detector import SeriesNovelty
from harflow.utils.arrays import add_prefix, select_prefix
from harflow.utils.devices import require_device
from harflow.utils.numerics import build_pooling_weights
from harflow.utils.settings import Count, Device, Fraction, Pixels, Rate, Seed

if TYPE_CHECKING:
    from torch import Tensor

    from harflow.models.clique.cliquenet import CliqueNet
    from harflow.models.clique.training import BatchLoader

GRID = 6
"""Novelty detection pools the motion into `GRID` × `GRID` cells."""


class Network(SeriesNovelty):
    """Base of the clique models. `segments` holds (time, channels, height, width) integers."""

    spec = ModelSpec(training_stages=(transforms,), decision_setting="decision")

    cliques: Annotated[int, Ge(1), Le(32)] = 4
    frames: Annotated[int, Ge(5), Le(64)] = 9
    width: Annotated[Pixels, Ge(35)] = 80
    height: Annotated[Pixels, Ge(33)] = 60
    temporal_pool: Literal[1, 3] = 1
    decision: Literal["concatenation", "best-clique"] = "concatenation"
    rotation: Annotated[float, Ge(0), Le(180)] = 8.0
    shift: Fraction = 0.08
    zoom: Fraction = 0.1
    batch_size: Count = 4
    epochs: Count = 60
    learning_rate: Rate = 0.001
    seed: Seed = 0
    device: Device = "auto"

    def _get_network_options(self) -> dict[str, Any]:
        """Return the arguments of `CliqueNet` that differ between the models."""
        raise NotImplementedError

    def _scale_batch(self, clips: Tensor, mirror: Tensor) -> Tensor:
        """Scale float `clips` for the network. `mirror` is -1 for those to be mirrored."""
        raise NotImplementedError

    def _get_views(self) -> list[tuple[float, ...]]:
        """Return the transforms over which a prediction is averaged."""
        return [IDENTITY]

    def _make_loader(self) -> BatchLoader:
        import torch

        from harflow.models.clique.training import BatchLoader

        device = torch.device(require_device(self.device))
        return BatchLoader(self.cliques, self.frames, self._scale_batch, device)

    def _build_network(self, state: Arrays) -> CliqueNet:
        """Build a network on the device, with the weights of `state` unless it is empty."""
        import torch

        from harflow.models.clique.cliquenet import CliqueNet

        sizes = ("cliques", "frames", "height", "width", "temporal_pool")
        arguments = {name: getattr(self, name) for name in sizes} | self._get_network_options()
        with torch.random.fork_rng([], enabled=bool(state)):
            net = CliqueNet(len(self.classes_), **arguments)
        if state:
            weights = select_prefix("net", state)
            net.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
        return net.to(require_device(self.device)).eval()

    def _train_phase(
        self, phase: str, features: Arrays, targets: np.ndarray, state: Arrays, **config: Any
    ) -> Arrays:
        """Run `phase` from `state` (empty for new weights). `config` fills `TrainingConfig`."""
        from harflow.models.clique import training

        loader, segments = self._make_loader(), features["segments"]
        with training.set_torch_seed(self.seed, loader.device):
            net = self._build_network(state)
            if phase == "transfer":
                frozen = loader.extract_features(net, segments, IDENTITY)
                parameters: list[Tensor] = [*net.dense.parameters(), net.heads, net.head_bias]
            elif phase == "finetune":
                parameters, batch = [*net.parameters()], loader.load_view(segments, IDENTITY)
            else:
                parameters = [*net.parameters()]
                batch = loader.load_clips(segments, features["transforms"])

            def compute_features(rows: Tensor, epoch: Tensor) -> Tensor:
                return frozen[rows] if phase == "transfer" else net.features(batch(rows, epoch))

            settings = training.TrainingConfig(batch_size=self.batch_size, **config)
            curve = training.train_network(net, parameters, compute_features, targets, settings)
        weights = {name: value.cpu().numpy() for name, value in net.state_dict().items()}
        return state | add_prefix("net", weights) | {f"curve/{phase}": curve}

    def variants(self, features: Arrays) -> Arrays:
        cached = getattr(self, "_cached_network", None)
        if cached is None or cached[0] is not self.state_ or cached[1] != self.device:
            net = self._build_network(self.state_)
            cached = self._cached_network = (self.state_, self.device, net)
        return self._make_loader().predict_rules(cached[2], features["segments"], self._get_views())


def pool_to_grid(frames: np.ndarray) -> np.ndarray:
    """Pool (time, channels, height, width) `frames` to (time, channels × GRID × GRID)."""
    down = build_pooling_weights(frames.shape[2], GRID).astype(np.float32)
    across = build_pooling_weights(frames.shape[3], GRID).astype(np.float32)
    return np.asarray(down @ frames.astype(np.float32) @ across.T).reshape(len(frames), -1)
