import numpy as np
import pytest
import torch
from gpu import cuda, devices
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from plain_clique import PlainCliqueNet
from torch.testing import assert_close

import harflow
from harflow.models import classifier
from harflow.models.clique.convpool import convolve_by_fft
from harflow.models.clique.convpool_cpu import build_winograd_transform
from harflow.models.clique.training import TrainingConfig, train_network
from harflow.utils.devices import limit_torch_threads


@devices
@pytest.mark.parametrize(
    "sizes",
    [
        {},
        {"cliques": 1, "frames": 5, "height": 33, "width": 35},
        {"cliques": 3, "frames": 6, "height": 47, "width": 58, "channels": 3},
        {"cliques": 2, "height": 42, "width": 44, "temporal_pool": 3},
        {"cliques": 1, "frames": 20, "height": 34, "width": 39},
    ],
)
def test_outputs_and_gradients_equal_plain_pytorch(sizes, device):
    torch.manual_seed(0)
    net = harflow.CliqueNet(5, **sizes)
    for shift in net.shifts:
        torch.nn.init.normal_(shift.bias, std=0.1)
    plain, clips = PlainCliqueNet(net).double(), torch.randn(2, *net.shape) / 2
    actual, reference = net.to(device)(clips.to(device)), plain(clips.double())
    assert_close(actual.cpu().double(), reference, atol=1e-4, rtol=0)
    for logits in (actual, reference):
        logits.square().sum().backward()
    for parameter, parts in plain.pairs(net):
        expected = torch.cat([part.grad for part in parts])
        assert (parameter.grad.cpu() - expected).norm() < 5e-3 * expected.norm()


@pytest.mark.parametrize("seed", range(8))
def test_the_product_of_spectra_is_a_grouped_convolution(seed):
    random = np.random.default_rng(seed)
    groups, channels, filters = random.integers(1, 4, 3).tolist()
    kernel = random.integers(1, 8, 3)
    x = torch.from_numpy(
        random.normal(size=(2, groups * channels, *kernel + random.integers(0, 9, 3)))
    )
    weight = torch.from_numpy(random.normal(size=(groups * filters, channels, *kernel)))
    assert_close(convolve_by_fft(x, weight), torch.conv3d(x, weight, groups=groups))


@pytest.mark.parametrize("length", [3, 4, 7, 9, 10, 16, 17, 64])
def test_minimal_filtering_is_correlation(length):
    random = np.random.default_rng(length)
    signal, taps = random.standard_normal(length, "f4"), random.standard_normal(3, "f4")
    transform = build_winograd_transform(length, 3)
    filtered = transform.outputs @ ((transform.inputs @ signal) * (transform.taps @ taps))
    assert_allclose(filtered, np.correlate(signal, taps), atol=5e-5)


def test_the_papers_shapes():
    net, clips = harflow.CliqueNet(10), torch.zeros(3, 4, 9, 60, 80)
    assert net.features(clips).shape == (3, 4 * 700)
    assert net(clips).shape == (3, 10)


def test_shapes_that_cannot_work_are_refused():
    with pytest.raises(harflow.HarflowError, match="at least 5 frames of 35×33"):
        harflow.CliqueNet(3, width=34)
    with pytest.raises(harflow.HarflowError, match=r"must be \(4, 9, 60, 80\)"):
        harflow.CliqueNet(3)(torch.zeros(1, 4, 9, 80, 60))


@devices
def test_training_is_torchs_sgd(device):
    torch.manual_seed(0)
    net = harflow.CliqueNet(3, cliques=2, frames=5, height=36, width=38)
    plain, clips, labels = PlainCliqueNet(net), torch.randn(3, *net.shape), np.arange(3)
    optimizer = torch.optim.SGD(plain.parameters(), lr=0.001, momentum=0.9)
    losses = []
    for _ in range(6):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(plain(clips), torch.tensor(labels))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    net, clips = net.to(device), clips.to(device)
    config = TrainingConfig(6, 3, 0.001)
    curve = train_network(
        net, [*net.parameters()], lambda r, _: net.features(clips[r]), labels, config
    )
    assert_allclose(curve[:, 0], losses, rtol=1e-3)


@devices
@pytest.mark.parametrize("name", ["clique", "clique-tuned"])
def test_the_seed_alone_decides_the_weights(quick_model, dataset, name, device):
    first, again, other = (
        quick_model(name, seed=seed, device=device).fit(dataset.clips[:8]).state_
        for seed in (0, 0, 1)
    )
    for key in first:
        assert_array_equal(first[key], again[key])
    assert (first["net/filters.0"] != other["net/filters.0"]).all()


@cuda
@pytest.mark.parametrize("name", ["clique", "clique-tuned"])
def test_a_model_from_a_gpu_predicts_the_same_without_one(quick_model, dataset, name, tmp_path):
    model = quick_model(name, device="cuda").fit(dataset.clips[:12])
    harflow.save_model(model, tmp_path / "gpu.harflow")
    moved = harflow.load_model(tmp_path / "gpu.harflow").set_params(device="cpu")
    rest = dataset.clips[12:]
    assert_allclose(moved.predict_proba(rest), model.predict_proba(rest), atol=1e-3)


def test_the_number_of_threads_changes_no_weight(quick_model, dataset):
    states = []
    for count in (1, 2):
        with limit_torch_threads(count):
            states.append(quick_model("clique").fit(dataset.clips[:8]).state_)
            assert torch.get_num_threads() == count
    assert_equal(*states)


def test_transfer_freezes_the_cliques_and_finetuning_does_not(quick_model, dataset):
    model = quick_model("clique", transfer_epochs=1)
    features = classifier.extract_training_features(model, dataset.clips)
    targets = classifier.encode_labels(model, np.array(dataset.labels))
    start = model.pretrain(features, targets, np.array(dataset.subjects))
    for stage, cliques_move in ((model.transfer, False), (model.finetune, True)):
        after = stage(features, targets, start)
        assert (after["net/filters.0"] != start["net/filters.0"]).any() == cliques_move
        assert (after["net/dense.1.weight"] != start["net/dense.1.weight"]).any()
