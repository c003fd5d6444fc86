"""The paper's network in plain PyTorch: the reference for the tests and the benchmark."""

import torch
from torch import nn


class PlainCliqueNet(nn.Module):
    """Conv3d, tanh and max-pooling, one clique after another, with the weights of a CliqueNet."""

    def __init__(self, tuned):
        super().__init__()
        cliques, channels, *_ = tuned.shape
        time = tuned.temporal_pool

        def make_pool():
            return nn.MaxPool3d((time, 3, 3), stride=(1, 3, 3), padding=(time // 2, 0, 0))

        self.cliques = nn.ModuleList(
            nn.Sequential(
                *(nn.Conv3d(channels, 7, (3, 7, 9)), nn.Tanh(), make_pool()),
                *(nn.Conv3d(7, 35, (3, 7, 7), groups=7), nn.Tanh(), make_pool()),
                *(nn.Conv3d(35, 140, tuned.filters[2].shape[2:], groups=35), nn.Tanh()),
                nn.Flatten(),
            )
            for _ in range(cliques)
        )
        first, _, last = (m for m in tuned.dense if isinstance(m, nn.Linear))
        self.dense = nn.Sequential(
            *(nn.Linear(first.in_features, 128), nn.Tanh(), nn.Linear(128, 64), nn.Tanh()),
            nn.Linear(64, last.out_features),
        )
        with torch.no_grad():
            for fused, separate in self.pairs(tuned):
                for part, parameter in zip(fused.chunk(len(separate)), separate, strict=True):
                    parameter.copy_(part)

    def pairs(self, tuned):
        """Each parameter of `tuned`, with the parameters here that it concatenates."""
        for layer in range(3):
            convolutions = [clique[3 * layer] for clique in self.cliques]
            yield tuned.filters[layer], [c.weight for c in convolutions]
            yield tuned.shifts[layer].bias, [c.bias for c in convolutions]
        for fused, separate in zip(tuned.dense.parameters(), self.dense.parameters(), strict=True):
            yield fused, [separate]

    def forward(self, clips):
        clips = clips if clips.ndim == 6 else clips[:, :, None]
        return self.dense(torch.cat([c(clips[:, i]) for i, c in enumerate(self.cliques)], dim=1))
