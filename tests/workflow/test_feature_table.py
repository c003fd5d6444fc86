import numpy as np
import pandas as pd
import pytest

from harflow.workflow.feature_table import read_feature_table, write_feature_table

VALUES = np.random.default_rng(0).normal(0, 30, size=(3, 4, 2)).astype(np.float32)
CURVE = {"curve": VALUES}
BLOCKS = {
    "block": VALUES.astype(np.int8),
    "half": VALUES[:, 0].astype(np.float16),
    "legs": np.arange(3, dtype=np.int8),
    "tempo": np.array([[0.0, -0.0, np.nan]] * 3, np.float32),
}


@pytest.mark.parametrize(("features", "channels"), [(CURVE, ["x", "y"]), (BLOCKS, [])])
def test_features_are_read_back_bit_for_bit(tmp_path, features, channels):
    for name, ordered in (("first", features), ("second", dict(reversed(features.items())))):
        write_feature_table(tmp_path / name, ["a", "b", "c"], ordered, channels)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    loaded = read_feature_table(tmp_path / "first")
    assert list(loaded) == sorted(features)
    for name, array in loaded.items():
        expected = features[name]
        assert (array.dtype, array.shape) == (expected.dtype, expected.shape)
        assert array.tobytes() == expected.tobytes()
        assert array.flags.c_contiguous and array.flags.writeable
    assert list(pd.read_parquet(tmp_path / "first")["clip"].unique()) == ["a", "b", "c"]


def test_a_curve_has_a_row_for_each_frame(tmp_path):
    write_feature_table(tmp_path / "table", ["a", "b", "c"], CURVE, ["x", "y"])
    table = pd.read_parquet(tmp_path / "table").set_index(["clip", "frame"])
    assert table.loc[("b", 2), "y"] == VALUES[1, 2, 1]
