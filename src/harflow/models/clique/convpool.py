"""Grouped 3D convolution followed by 3×3 max-pooling: nearly all of a clique's arithmetic."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harflow.models.clique import convpool_cpu
from harflow.utils.devices import limit_torch_threads

THREADS: ContextVar[int] = ContextVar("threads")


@contextmanager
def acquire_torch_threads() -> Iterator[None]:
    """Give torch's threads to the convolution: idle, they would spin on the cores it needs."""
    token = THREADS.set(torch.get_num_threads())
    try:
        with limit_torch_threads(1):
            yield
    finally:
        THREADS.reset(token)


def convolve_and_pool(x: Tensor, weight: Tensor) -> Tensor:
    """Return `max_pool3d(conv3d(x, weight, groups), (1, 3, 3))`; the shapes imply `groups`."""
    if x.device.type == "cpu":
        return CpuConvPool.apply(x.float(), weight)
    maps = convolve_by_fft(x, weight)
    # Pooling in 2D, because max_pool3d has no deterministic gradient on CUDA.
    return functional.max_pool2d(maps.flatten(1, 2), 3).unflatten(1, maps.shape[1:3])


def convolve_by_fft(x: Tensor, weight: Tensor) -> Tensor:
    """Compute a grouped `conv3d` by FFT: cuDNN is slow for groups of so few channels."""
    size, channels = x.shape[2:], weight.shape[1]
    groups = x.shape[1] // channels
    signals = torch.fft.rfftn(x, size).unflatten(1, (groups, 1, channels))
    filters = torch.fft.rfftn(weight, size, norm="forward").unflatten(0, (groups, -1))
    products = signals * filters.conj()
    spectra = products.sum(dim=3) if channels > 1 else products.squeeze(3)
    maps = torch.fft.irfftn(spectra.flatten(1, 2), size, norm="forward")
    time, height, width = (a - b + 1 for a, b in zip(size, weight.shape[2:], strict=True))
    return maps[..., :time, :height, :width]


def apply_tanh(x: Tensor) -> Tensor:
    """Return the differentiable tanh of `x`, by the fastest routine for its device."""
    return CpuTanh.apply(x) if x.is_cpu else torch.tanh(x)


class CpuTanh(torch.autograd.Function):
    """numpy's tanh, which is ten times faster than torch's on AMD processors."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        out = torch.from_numpy(np.tanh(x.detach().numpy()))
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(gradient, *ctx.saved_tensors)


class CpuConvPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        batch, inputs, time, height, width = x.shape
        outputs, channels, kt, kh, kw = weight.shape
        groups = inputs // channels
        pooled = time - kt + 1, (height - kh + 1) // 3, (width - kw + 1) // 3
        ctx.shape = convpool_cpu.Shape(
            batch, groups, channels, time, height, width, outputs // groups, kt, kh, kw, *pooled
        )
        ctx.x = convpool_cpu.pad_input(x.detach().numpy())
        ctx.save_for_backward(weight)
        ctx.threads = THREADS.get(torch.get_num_threads())
        filters = weight.detach().numpy()
        out, ctx.argmax = convpool_cpu.convolve_and_pool(ctx.shape, ctx.x, filters, ctx.threads)
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        shared = gradient.contiguous().numpy().reshape(-1), ctx.argmax, ctx.threads
        x_gradient = None
        if ctx.needs_input_grad[0]:
            weight = ctx.saved_tensors[0].detach().numpy()
            values = convpool_cpu.compute_input_gradient(ctx.shape, weight, *shared)
            x_gradient = torch.from_numpy(values)
        weight_gradient = convpool_cpu.compute_weight_gradient(ctx.shape, ctx.x, *shared)
        return x_gradient, torch.from_numpy(weight_gradient)
