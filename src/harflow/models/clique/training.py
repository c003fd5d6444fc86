"""Batching, training and inference of the clique networks, on the CPU or as a CUDA graph."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from harflow.core import Arrays, HarflowError
from harflow.features.video import augmentation
from harflow.models.clique import warp
from harflow.models.clique.cliquenet import CliqueNet
from harflow.models.clique.convpool import acquire_torch_threads
from harflow.utils.parallel import show_progress


@dataclass(frozen=True)
class TrainingConfig:
    """The hyperparameters of one training phase."""

    epochs: int
    batch_size: int
    learning_rate: float
    momentum: float = 0.9
    smoothing: float = 0.0
    weight_decay: float | None = None
    """If set, the optimizer is AdamW on a one-cycle schedule; otherwise SGD at a constant rate."""


class _Optimizer:
    """Torch's fused update functions, without the slow imports of `torch.optim`'s classes."""

    def __init__(self, parameters: list[Tensor], config: TrainingConfig) -> None:
        self.parameters, self.config = parameters, config
        self.first = [torch.zeros_like(p) for p in parameters]
        self.second = [torch.zeros_like(p) for p in parameters]
        self.steps = [p.new_zeros(()) for p in parameters]

    def compute_rates(self, steps: int) -> Tensor:
        done = (torch.arange(steps) + 0.5) / steps
        if self.config.weight_decay is None:
            return torch.full_like(done, self.config.learning_rate)
        cycle = (done / 0.15).clamp(max=1) * (1 + torch.cos(torch.pi * done)) / 2
        return self.config.learning_rate * cycle

    def step(self, loss: Tensor, rate: Tensor) -> None:
        gradients = [g.contiguous() for g in torch.autograd.grad(loss, self.parameters)]
        tensors: tuple[Any, Any, Any] = self.parameters, gradients, [*self.first]
        options: dict[str, Any] = {"lr": rate, "maximize": False, "fused": True}
        with torch.no_grad():
            if (decay := self.config.weight_decay) is None:
                options |= {"momentum": self.config.momentum or 1e-30, "weight_decay": 0}
                sgd(*tensors, dampening=0, nesterov=False, **options)
            else:
                options |= {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "weight_decay": decay}
                adamw(*tensors, self.second, [], self.steps, amsgrad=False, **options)


def enable_determinism() -> AbstractContextManager[None]:
    """Return a context in which cuDNN uses deterministic kernels in full float32."""
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)


@contextmanager
def set_torch_seed(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch on `device` with `seed`, and restore the caller's random state on exit."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []), enable_determinism():
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        yield


def train_network(
    net: CliqueNet,
    parameters: list[Tensor],
    features: Callable[[Tensor, Tensor], Tensor],
    labels: np.ndarray,
    config: TrainingConfig,
) -> np.ndarray:
    """Train a network in place.

    The last batch of an epoch is filled from its first, so that all steps have one shape.

    Parameters
    ----------
    net, parameters
        The network, and those of its tensors that are updated.
    features
        Maps clip indices and an epoch index to the cliques' output.
    labels
        (clips,) class indices.
    config
        The hyperparameters.

    Returns
    -------
    curve
        (epochs, 2) mean loss and accuracy on the training batches.
    """
    device, clips = net.heads.device, len(labels)
    targets = torch.tensor(labels, device=device)
    size = min(config.batch_size, clips)
    batches = -(-clips // size)
    order = torch.stack([torch.randperm(clips) for _ in range(config.epochs)])
    order = order[:, torch.arange(batches * size) % clips].reshape(-1, size).to(device)
    optimizer = _Optimizer(parameters, config)
    rates = optimizer.compute_rates(len(order)).to(device)
    classes = net.head_bias.shape[-1]
    smoothed = (torch.eye(classes, device=device) * (1 - config.smoothing))[targets]
    smoothed += config.smoothing / classes
    history = torch.zeros(len(order), 2, device=device)
    step_index = torch.zeros(1, dtype=torch.long, device=device)

    def step() -> None:
        """Read all varying inputs from tensors, so that a CUDA graph can replay the step."""
        rows = order[step_index][0]
        outputs = features(rows, step_index // batches)
        logits = torch.cat([net.dense(outputs)[None], net.score_cliques(outputs)])
        losses = -(functional.log_softmax(logits, dim=2) * smoothed[rows]).sum(dim=2).mean(dim=1)
        optimizer.step(losses.sum(), rates[step_index][0])
        accuracy = (logits[0].argmax(dim=1) == targets[rows]).float().mean()
        history.index_copy_(0, step_index, torch.stack([losses[0].detach(), accuracy])[None])
        step_index.add_(1)

    net.train()
    run_step = _capture_cuda_graph(step) if device.type == "cuda" else step
    with acquire_torch_threads():
        for _ in show_progress(range(len(order)), "training", "step"):
            run_step()
    net.eval()
    if not history.isfinite().all():
        raise HarflowError("training diverged; lower the learning rate")
    return history.view(config.epochs, batches, 2).mean(dim=1).cpu().numpy()


def _capture_cuda_graph(step: Callable[[], None]) -> Callable[[], None]:
    """Wrap `step` to run once, then replay as a graph: on a GPU the network is launch-bound."""
    graph = torch.cuda.CUDAGraph()
    captured = False

    def run_step() -> None:
        nonlocal captured
        if captured:
            return graph.replay()
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            step()
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph, stream=stream):
            step()
        captured = True

    return run_step


BATCH_SIZE = 32
type Transform = tuple[float, ...]
type BatchFunction = Callable[[Tensor, Any], Tensor]
"""Maps clip indices and an epoch index to the network's input."""


@dataclass(frozen=True)
class BatchLoader:
    """Makes batches from `segments`: (clips, time, channels, height, width) integers."""

    cliques: int
    frames: int
    scale_batch: Callable[[Tensor, Tensor], Tensor]
    device: torch.device

    def load_clips(self, segments: np.ndarray, table: np.ndarray) -> BatchFunction:
        """Copy `segments` and a (clips, epochs, COLUMNS) transform `table` to the device."""
        transforms, size = torch.tensor(table), segments.shape[-2:]
        is_identity = bool((table[..., :5] == augmentation.IDENTITY[:5]).all())
        clips, maps, mirrors, times, grid = (
            tensor.to(self.device)
            for tensor in (
                torch.from_numpy(np.require(segments, requirements=("C", "W"))).flatten(0, 1),
                warp.build_affine_maps(transforms, *size),
                transforms[..., augmentation.MIRROR],
                warp.select_frames(transforms, segments.shape[1], self.cliques * self.frames),
                warp.build_pixel_grid(*size),
            )
        )

        def get_batch(rows: Tensor, epoch: Tensor) -> Tensor:
            indices = times[rows, epoch] + rows[:, None] * segments.shape[1]
            x = clips.index_select(0, indices.flatten()).unflatten(0, indices.shape).float()
            x = self.scale_batch(x, mirrors[rows, epoch])
            if not is_identity:
                x = warp.warp_clips(x, maps[rows, epoch], grid)
            return x.unflatten(1, (self.cliques, self.frames)).transpose(2, 3)

        return get_batch

    def load_view(self, segments: np.ndarray, view: Transform) -> BatchFunction:
        """Call `load_clips` with the transform `view` for all clips and epochs."""
        table = np.tile(np.array(view, np.float32), (len(segments), 1, 1))
        batch = self.load_clips(segments, table)
        first = torch.zeros(1, dtype=torch.long, device=self.device)
        return lambda rows, _: batch(rows, first)

    @torch.no_grad()
    def extract_features(self, net: CliqueNet, segments: np.ndarray, view: Transform) -> Tensor:
        """Return the (clips, features) clique outputs for `segments` transformed by `view`."""
        batch = self.load_view(segments, view)
        batches = torch.arange(len(segments), device=self.device).split(BATCH_SIZE)
        with enable_determinism():
            return torch.cat([net.features(batch(rows, None)) for rows in batches])

    @torch.no_grad()
    def predict_rules(self, net: CliqueNet, segments: np.ndarray, views: list[Transform]) -> Arrays:
        """Return probabilities by concatenation (Figure 7) and best clique (Equation 2)."""
        outputs = [self.extract_features(net, segments, view) for view in views]
        joint = torch.stack([net.dense(f).softmax(dim=1) for f in outputs]).mean(dim=0)
        per_clique = torch.stack([net.score_cliques(f).softmax(dim=2) for f in outputs]).mean(dim=0)
        best_clique = per_clique.amax(dim=2).argmax(dim=0)
        best = per_clique[best_clique, torch.arange(len(best_clique), device=self.device)]
        rules = {"concatenation": joint, "best-clique": best}
        return {name: probabilities.double().cpu().numpy() for name, probabilities in rules.items()}
