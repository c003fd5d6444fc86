"""Clique training against plain PyTorch: the same batch and threads, in one run.

python benchmarks/clique_speed.py [--device cuda]
"""

import argparse
import os

import numpy as np
import torch
from measure import format_ratio, print_row, time_fastest
from plain_clique import PlainCliqueNet
from torch.nn import functional

import harflow
from harflow.models import classifier
from harflow.models.clique.training import TrainingConfig, enable_determinism, train_network
from harflow.utils.arrays import stack_rows

CLASSES = 10
TARGETS = {"cpu": 10, "cuda": 5}


def make_plain_step(device):
    net = PlainCliqueNet(harflow.CliqueNet(CLASSES)).to(device)
    optimiser = torch.optim.SGD(net.parameters(), lr=0.001, momentum=0.9)

    def run_step(clips, labels):
        optimiser.zero_grad()
        functional.cross_entropy(net(clips), labels).backward()
        optimiser.step()

    return run_step


def compare_speed(title, run_plain, run_harflow, count, device, repeats):
    """Each side's fastest turn; the turns alternate, so that both meet the same machine."""

    def add_sync(function):
        return lambda: (function(), torch.cuda.synchronize() if device == "cuda" else None)

    slow, fast = time_fastest([add_sync(run_plain), add_sync(run_harflow)], repeats)
    times = (f"{1e3 * seconds / count:.3g}" for seconds in (slow, fast))
    print_row(title, *times, *format_ratio(slow / fast, TARGETS[device]))


def time_steps(device, batch, count):
    """Forward, backward and the update."""
    clips, labels = torch.randn(batch, 4, 9, 60, 80, device=device), np.arange(batch) % CLASSES
    step, targets = make_plain_step(device), torch.tensor(labels, device=device)
    net = harflow.CliqueNet(CLASSES).to(device)
    config = TrainingConfig(count, batch, 0.001)

    def run_harflow():
        with enable_determinism():
            train_network(net, [*net.parameters()], lambda *_: net.features(clips), labels, config)

    compare_speed(
        f"step, batch {batch}, {torch.get_num_threads()} thread(s)",
        lambda: [step(clips, targets) for _ in range(count)],
        run_harflow,
        count * batch,
        device,
        3,
    )


def time_epochs(device, size, count):
    """Both sides get decoded clips on the device, and augment them in batches."""
    model = harflow.make_model("clique", epochs=count, device=device)
    segments = np.random.default_rng(0).integers(0, 255, (size, 36, 1, 60, 80), np.uint8)
    tables = (
        classifier.run_model_stages(model, model.spec.training_stages, [harflow.Clip(str(i))])[0]
        for i in range(size)
    )
    features = {"segments": segments} | stack_rows(tables, size)
    labels = classifier.encode_labels(model, np.arange(size) % CLASSES)
    step, targets = make_plain_step(device), torch.tensor(labels, device=device)
    clips = torch.tensor(segments[:, :, 0], device=device)

    def run_plain():
        for _ in range(count):
            for rows in torch.randperm(size, device=device).split(model.batch_size):
                x = clips[rows].float()
                x = (x - x.mean((1, 2, 3), keepdim=True)) / x.std((1, 2, 3), keepdim=True)
                maps = torch.eye(2, 3, device=device) + torch.randn(len(x), 2, 3).to(device) / 20
                grid = functional.affine_grid(maps, x.shape, align_corners=False)
                x = functional.grid_sample(x, grid, padding_mode="border", align_corners=False)
                step(x.view(-1, 4, 9, 60, 80), targets[rows])

    title = f"epoch with augmentation, {size} clips, {torch.get_num_threads()} thread(s)"
    compare_speed(
        title, run_plain, lambda: model.pretrain(features, labels, labels), size * count, device, 2
    )


def time_latency():
    os.environ["HARFLOW_CACHE_GB"] = "0"
    frames = np.random.default_rng(0).integers(0, 255, (4, 40, 144, 180), np.uint8)
    clips = [harflow.Clip(str(i), str(i % 2), video=video) for i, video in enumerate(frames)]
    model = harflow.make_model("clique", epochs=1, finetune_epochs=1, device="cpu").fit(clips)
    (seconds,) = time_fastest([lambda: model.predict(clips[:1])], 30)
    print_row("predict one decoded clip of 40 frames, 180×144", "", f"{1e3 * seconds:.3g}", "", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    length = 200 if device == "cuda" else 4
    print_row("ms a clip, fp32", "Plain PyTorch", "harflow", "Faster by", "Target", header=True)
    torch.set_num_threads(1)
    time_steps(device, 4, 2 * length)
    time_steps(device, 16, length)
    time_epochs(device, 96, length // 4)
    if device == "cpu":
        time_latency()
        torch.set_num_threads(2)
        time_steps(device, 16, length)
