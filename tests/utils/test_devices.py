"""The choice of a device, with a mock in place of the GPU."""

import pytest
import torch

from harflow import HarflowError
from harflow.utils import devices


def raise_kernel_error(result):
    raise RuntimeError("CUDA error: no kernel image is available\nCompile with TORCH_USE_CUDA_DSA")


@pytest.fixture
def gpu(monkeypatch):
    """Installs a card whose results are the CPU's, passed through a function."""
    run_probe = devices.run_probe

    def install_gpu(change, available=True):
        monkeypatch.setattr("shutil.which", lambda name: name)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
        monkeypatch.setattr(
            devices,
            "run_probe",
            lambda on: change(run_probe("cpu")) if on == "cuda" else run_probe(on),
        )

    for name in ("resolve_device", "detect_gpu_fault"):  # Bypass their cached results.
        monkeypatch.setattr(devices, name, getattr(devices, name).__wrapped__)
    return install_gpu


def test_a_gpu_that_only_rounds_otherwise_is_taken(gpu, caplog):
    gpu(lambda result: result * 1.001)
    state = torch.get_rng_state()
    assert devices.resolve_device("auto") == devices.require_device("cuda") == "cuda"
    assert devices.require_device("cpu") == "cpu"
    assert torch.equal(state, torch.get_rng_state())
    assert not caplog.text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (raise_kernel_error, r"\(CUDA error: no kernel image is available\)"),
        (torch.zeros_like, "other results"),
        (lambda result: result * torch.nan, "other results"),
    ],
)
def test_a_faulty_gpu_is_passed_over_or_refused(gpu, caplog, change, cause):
    gpu(change)
    assert devices.require_device("auto") == "cpu"
    assert "Using the CPU" in caplog.text
    with pytest.raises(HarflowError, match=cause):
        devices.require_device("cuda")


def test_planning_takes_cuda_at_its_word_and_a_job_does_not(gpu):
    gpu(raise_kernel_error, available=False)
    assert (devices.resolve_device("auto"), devices.resolve_device("cuda")) == ("cpu", "cuda")
    with pytest.raises(HarflowError, match="no GPU"):
        devices.require_device("cuda")
