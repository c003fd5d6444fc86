"""The threads, device and precision of a job, determined without importing torch if possible."""

import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

from harflow.core import HarflowError

GPU_TOLERANCE = 0.01
"""The largest difference from the CPU, relative to the largest value. TF32 has 10 mantissa bits."""


def get_worker_count() -> int:
    """Return `HARFLOW_WORKERS`, or the number of cores up to 4. It changes no result."""
    if configured := os.environ.get("HARFLOW_WORKERS", "").strip():
        if not configured.isdecimal() or not int(configured):
            raise HarflowError(f"HARFLOW_WORKERS must be a positive integer, not {configured!r}")
        return int(configured)
    return min(os.process_cpu_count() or 1, 4)


@contextmanager
def limit_blas_threads(*, with_scipy: bool = True) -> Iterator[None]:
    """Limit BLAS to one thread: numpy's and scipy's pools contend, which is up to 30 times slower.

    Pass `with_scipy=False` to skip importing scipy for code that does not use it.
    """
    if with_scipy:
        import scipy.linalg  # noqa: F401  The limit applies only to loaded libraries.
    with _find_thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"):
        yield


@lru_cache(maxsize=1)
def _find_thread_pools(module_count: int) -> Any:
    """The scan takes milliseconds, so it is repeated only when `module_count` changes."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def limit_torch_threads(count: int) -> Iterator[None]:
    """Set torch's intra-op thread `count` inside the context."""
    import torch

    previous = torch.get_num_threads()
    torch.set_num_threads(max(count, 1))
    try:
        yield
    finally:
        torch.set_num_threads(previous)


@cache
def resolve_device(device: str) -> str:
    """Resolve "auto" to "cuda" if a GPU passes `detect_gpu_fault`, or else to "cpu"."""
    if device != "auto":
        return device
    if not shutil.which("nvidia-smi"):
        return "cpu"
    import torch

    if not torch.cuda.is_available():
        return "cpu"
    if fault := detect_gpu_fault():
        logging.getLogger(__name__).warning("Using the CPU, since the GPU %s", fault)
        return "cpu"
    return "cuda"


def require_device(device: str) -> str:
    """Return `resolve_device(device)`; raise `HarflowError` if an explicit "cuda" is unusable."""
    if device == "cuda":
        import torch

        if not torch.cuda.is_available():
            raise HarflowError("device is cuda, but torch finds no GPU here")
        if fault := detect_gpu_fault():
            raise HarflowError(f"device is cuda, but the GPU {fault}")
    return resolve_device(device)


@cache
def detect_gpu_fault() -> str:
    """Return why the GPU is unusable, or "". torch also lists GPUs that it has no kernels for."""
    expected = run_probe("cpu")
    try:
        actual = run_probe("cuda")
    except Exception as error:  # Drivers, cuDNN and torch's own start-up raise different types.
        cause, _, _ = str(error).partition("\n")
        return f"does not run this build of torch ({cause})"
    agrees = abs(actual - expected).max() <= GPU_TOLERANCE * abs(expected).max()
    return "" if agrees else "computes other results than the CPU"


def run_probe(device: str) -> Any:
    """Run a small convolution and matrix product on `device`, and return the result."""
    import torch

    generator = torch.Generator().manual_seed(0)
    clips, filters = torch.randn(2, 8, 3, 6, 12, 12, generator=generator).to(device)
    maps = torch.conv3d(clips, filters[:, :, :3, :3, :3]).relu().flatten(1)
    return (maps @ maps.T).cpu()


def select_precision(device: str) -> str:
    """Return "bfloat16" if `device` is a CPU that multiplies it natively, or else "float32"."""
    return "bfloat16" if device == "cpu" and supports_bfloat16() else "float32"


def supports_bfloat16() -> bool:
    """Return whether the CPU has the AVX512-BF16 instructions."""
    from numpy._core._multiarray_umath import __cpu_features__

    return bool(__cpu_features__.get("AVX512BF16"))
