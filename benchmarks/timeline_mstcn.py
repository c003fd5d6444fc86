"""MS-TCN (Abu Farha and Gall, 2019), with the sizes, loss and schedule of the paper."""

import torch
from torch import nn
from torch.nn import functional

STAGES, LAYERS, MAPS = 4, 10, 64
EPOCHS, LEARNING_RATE = 50, 0.0005
SMOOTHNESS, TRUNCATION = 0.15, 4


class Stage(nn.Module):
    def __init__(self, inputs, classes):
        super().__init__()
        self.first, self.last = nn.Conv1d(inputs, MAPS, 1), nn.Conv1d(MAPS, classes, 1)
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(MAPS, MAPS, 3, padding="same", dilation=2**layer),
                nn.ReLU(),
                nn.Conv1d(MAPS, MAPS, 1),
                nn.Dropout(0.5),
            )
            for layer in range(LAYERS)
        )

    def forward(self, series):
        hidden = self.first(series)
        for branch in self.branches:
            hidden = hidden + branch(hidden)
        return self.last(hidden)


class Stages(nn.ModuleList):
    """Gives each stage's logits. A later stage reads the probabilities of the one before."""

    def forward(self, series):
        outputs = []
        for stage in self:
            outputs.append(stage(series))
            series = outputs[-1].softmax(dim=1)
        return outputs


def compute_stage_loss(logits, labels):
    logs = logits.log_softmax(dim=1)
    jumps = (logs[..., 1:] - logs[..., :-1].detach()).abs().clamp(max=TRUNCATION)
    return functional.nll_loss(logs, labels, ignore_index=-1) + SMOOTHNESS * jumps.square().mean()


def train_mstcn(rows, labels, classes):
    """From each recording's (steps, features) and labels, where -1 is unknown; one at a time."""
    torch.manual_seed(0)
    series = [torch.from_numpy(recording).T[None].contiguous() for recording in rows]
    network = Stages(Stage(n, classes) for n in [rows[0].shape[1], *[classes] * (STAGES - 1)])
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    for _ in range(EPOCHS):
        for index in torch.randperm(len(series)):
            targets = torch.from_numpy(labels[index])[None]
            optimiser.zero_grad()
            sum(compute_stage_loss(logits, targets) for logits in network(series[index])).backward()
            optimiser.step()
    return network.eval()
