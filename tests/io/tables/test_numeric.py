"""Numeric tables give the same values for any dialect and block size."""

import numpy as np
import pytest
from formats import KEYPOINT_WRITERS, make_person, perturb_rows
from numpy.testing import assert_array_equal

from harflow import HarflowError, read_clip
from harflow.io.tables import numeric


@pytest.fixture(autouse=True, params=["stacked", "columns", "many blocks"])
def block_layout(request, monkeypatch):
    if request.param != "stacked":
        monkeypatch.setattr(numeric, "MAX_STACKED_CHARACTERS", 0)
    if request.param == "many blocks":
        monkeypatch.setattr(numeric, "BLOCK_CHARACTERS", 20)


def read_positions(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    return read_clip(tmp_path / "a.csv").tracks.positions[:, 0, 0]


@pytest.mark.parametrize("seed", range(12))
def test_dialect_does_not_change_values(tmp_path, seed):
    values = np.random.default_rng(seed).normal(size=(10, 4))
    values[3, :2] = np.nan
    rows = [[t // 2, "ab"[t % 2], *row] for t, row in enumerate(values.tolist())]
    rows[3][2:4] = "", ""
    header = ["frame", "person", "a_x", "a_y", "b_x", "b_y"]
    (tmp_path / "a.csv").write_bytes(perturb_rows([header, *rows], seed))
    assert_array_equal(read_clip(tmp_path / "a.csv").tracks.positions, values.reshape(5, 2, 2, 2))


@pytest.mark.parametrize("write", KEYPOINT_WRITERS)
def test_regular_files_are_parsed_verbatim(tmp_path, monkeypatch, write):
    monkeypatch.delattr(numeric._BlockReader, "normalize_rows")
    path = write(tmp_path / "a", {"0": make_person(), "1": make_person(x=400)})
    assert read_clip(path).tracks.positions.shape[:2] == (12, 2)


@pytest.mark.parametrize("missing", ["nan,nan", ",", "NA,NA", " , "])
@pytest.mark.parametrize("comment", ["", "# comment\n"])
def test_empty_rows_are_missing_frames_without_frames_or_times(tmp_path, missing, comment):
    text = "a_x,a_y\n1,2\n\n" + comment + f"{missing}\n" * 300 + "3,4\n"
    assert_array_equal(read_positions(tmp_path, text), [[1, 2], *[[np.nan] * 2] * 300, [3, 4]])


def test_empty_rows_belong_to_the_only_individual(tmp_path):
    positions = read_positions(tmp_path, "person,a_x,a_y\nana,1,2\n,,\nana,3,4\n")
    assert_array_equal(positions, [[1, 2], [np.nan] * 2, [3, 4]])


@pytest.mark.parametrize("row", [",,", "Total,4,6", "# comment,,", "frame,a_x,a_y"])
def test_rows_without_data_are_skipped_with_frame_numbers(tmp_path, row):
    positions = read_positions(tmp_path, f"frame,a_x,a_y\n0,1,2\n{row}\n1,3,4\n")
    assert_array_equal(positions, [[1, 2], [3, 4]])


def test_an_error_in_a_later_block_names_its_row_and_column(tmp_path):
    with pytest.raises(HarflowError, match="row 53, column a_y: 'x' is not a number"):
        read_positions(tmp_path, "Title\na_x,a_y\n" + "1,2\n" * 50 + "1,x\n")
