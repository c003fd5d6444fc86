import numpy as np
import pytest
from safetensors.numpy import save

import harflow


def test_only_a_model_file_is_replaced(dataset, tmp_path):
    model, path = harflow.make_model("kernel").fit(dataset.clips[:6]), tmp_path / "file"
    weights = {"harflow": np.zeros(1)}
    for content in (b'{"harflow": "0.2.0"}', save(weights), save(weights, {"harflow": "1"})):
        path.write_bytes(content)
        with pytest.raises(harflow.HarflowError, match="is no harflow model"):
            harflow.save_model(model, path)
        assert path.read_bytes() == content
    path.unlink()
    for _ in range(2):
        harflow.save_model(model, path)
