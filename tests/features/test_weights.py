"""The backbone's files, with a mock in place of the hub."""

import errno
import os

import huggingface_hub as hub
import pytest

from harflow import HarflowError
from harflow.features.video import weights
from harflow.utils import content_hash
from harflow.utils.devices import select_precision


def write_weights(directory):
    for name in weights.FILES:
        (directory / name).write_bytes(b"one")


def test_the_checksum_follows_the_files_and_reads_them_once(tmp_path, monkeypatch):
    write_weights(tmp_path)
    read, sha256 = [], content_hash.hash_file
    monkeypatch.setattr(content_hash, "hash_file", lambda path: read.append(path) or sha256(path))
    monkeypatch.setattr(content_hash, "CTIME_RESOLUTION", -1)
    before = weights.hash_weights(str(tmp_path))
    assert (weights.hash_weights(str(tmp_path)), len(read)) == (before, 2)
    (tmp_path / "model.safetensors").write_bytes(b"two")
    os.utime(tmp_path / "model.safetensors", (1, 1))  # The clock may not have ticked.
    assert weights.hash_weights(str(tmp_path)) != before


def test_the_default_weights_come_from_one_revision_and_are_verified(tmp_path, monkeypatch):
    write_weights(tmp_path)
    revisions = []
    monkeypatch.setattr(
        hub, "try_to_load_from_cache", lambda *_, revision: revisions.append(revision)
    )
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda address: None)
    monkeypatch.setattr(
        hub,
        "hf_hub_download",
        lambda _, name, revision: revisions.append(revision) or str(tmp_path / name),
    )
    with pytest.raises(HarflowError, match="not the published facebook/dinov2-small"):
        weights.hash_weights("facebook/dinov2-small")
    assert revisions == ["ed25f3a31f01632728cabb09d1542f84ab7b0056"] * 4


def test_a_full_cache_is_named(monkeypatch):
    def raise_error(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_, revision: None)
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda address: None)
    monkeypatch.setattr(hub, "hf_hub_download", raise_error)
    with pytest.raises(HarflowError, match=r"cache .* cannot be written \(No space left"):
        weights.locate_weights("facebook/dinov2-small")


@pytest.mark.parametrize("options", [{}, {"use_swiglu_ffn": True, "qkv_bias": False}])
def test_the_network_computes_what_transformers_does(tmp_path, options):
    import torch
    from transformers import Dinov2Config, Dinov2Model

    from harflow.features.video.vit import VisionTransformer

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=3, num_attention_heads=2, **options)
    reference = Dinov2Model(config).eval().requires_grad_(False)
    for parameter in reference.parameters():
        parameter.normal_(0, 0.2)
    reference.save_pretrained(tmp_path)
    network, pixels = VisionTransformer(tmp_path, "cpu", torch.float32), torch.randn(2, 3, 70, 70)
    patches = torch.conv2d(pixels, network.filters, stride=14).flatten(2).mT
    tokens = network.build_blank_tokens(5) + torch.nn.functional.pad(patches, (0, 0, 1, 0))
    expected = reference(pixels).last_hidden_state
    torch.testing.assert_close(network(tokens), expected, atol=1e-4, rtol=0)
    if select_precision("cpu") == "bfloat16":
        rounded = VisionTransformer(tmp_path, "cpu", torch.bfloat16)(tokens.bfloat16())
        assert (rounded - expected).norm() < 0.02 * expected.norm()
