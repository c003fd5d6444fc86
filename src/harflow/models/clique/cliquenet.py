"""The clique network of Sanou, Conte and Cardot (2019)."""

import torch
from torch import Tensor, nn

from harflow.core import HarflowError
from harflow.models.clique.convpool import apply_tanh, convolve_and_pool

KERNELS = (7, 5, 4)
"""How many filters each layer applies to each set of maps."""


class CliqueNet(nn.Module):
    """From (batch, cliques, frames, height, width) to (batch, classes) logits.

    With several channels the input is (batch, cliques, channels, frames, height, width). All
    cliques run as one grouped operation, and pooling comes before the bias and tanh, which gives
    the same result for a ninth of the work.
    """

    def __init__(
        self,
        classes: int,
        *,
        cliques: int = 4,
        frames: int = 9,
        height: int = 60,
        width: int = 80,
        channels: int = 1,
        temporal_pool: int = 1,
        normalise: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        last = ((height - 6) // 3 - 6) // 3, ((width - 8) // 3 - 6) // 3
        if min(*last, frames - 4) < 1:
            raise HarflowError(
                f"a clique needs at least 5 frames of 35×33, not {frames} of {width}×{height}"
            )
        self.shape = (cliques, channels, frames, height, width)
        self.temporal_pool = temporal_pool
        maps = [cliques * KERNELS[0]]
        maps += [maps[0] * KERNELS[1], maps[0] * KERNELS[1] * KERNELS[2]]
        filters = [(channels, 3, 7, 9), (1, 3, 7, 7), (1, 1, *last)]
        self.filters = nn.ParameterList(
            torch.empty(count, *shape) for count, shape in zip(maps, filters, strict=True)
        )
        self.shifts = nn.ModuleList((nn.BatchNorm3d if normalise else Bias)(n) for n in maps)
        features = maps[2] * (frames - 4)
        self.dense = nn.Sequential(
            *(nn.Dropout(dropout), nn.Linear(features, 128), nn.Tanh()),
            *(nn.Linear(128, 64), nn.Tanh(), nn.Linear(64, classes)),
        )
        self.heads = nn.Parameter(torch.zeros(cliques, features // cliques, classes))
        self.head_bias = nn.Parameter(torch.zeros(cliques, 1, classes))
        for weight in (*self.filters, *(p for p in self.dense.parameters() if p.ndim == 2)):
            nn.init.kaiming_uniform_(weight, nonlinearity="linear")

    def features(self, clips: Tensor) -> Tensor:
        """Return the cliques' features for `clips`: (batch, 2800) at the paper's sizes."""
        cliques, channels, *size = self.shape
        if clips.shape[1:] not in (self.shape, (cliques, *size) if channels == 1 else None):
            expected = self.shape if channels > 1 else (cliques, *size)
            raise HarflowError(f"each clip must be {expected}, not {tuple(clips.shape[1:])}")
        x = clips.reshape(len(clips), cliques * channels, *size)
        for layer in (0, 1):
            x = convolve_and_pool(x, self.filters[layer])
            if self.temporal_pool == 3:
                padded = torch.cat([x[:, :, :1], x, x[:, :, -1:]], dim=2)
                x = torch.maximum(torch.maximum(padded[:, :, :-2], x), padded[:, :, 2:])
            x = apply_tanh(self.shifts[layer](x))
        whole_map = self.filters[2].view(x.shape[1], KERNELS[2], -1)
        x = torch.einsum("bgtp,gkp->bgkt", x.flatten(3), whole_map).flatten(1, 2)
        return torch.tanh(self.shifts[2](x[..., None, None])).flatten(1)

    def score_cliques(self, features: Tensor) -> Tensor:
        """Return (cliques, batch, classes) logits for Equation 2, detached from `features`."""
        per_clique = features.detach().unflatten(1, (len(self.heads), -1)).transpose(0, 1)
        return torch.baddbmm(self.head_bias, per_clique, self.heads)

    def forward(self, clips: Tensor) -> Tensor:
        return self.dense(self.features(clips))


class Bias(nn.Module):
    def __init__(self, maps: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(maps))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.bias[:, None, None, None]
