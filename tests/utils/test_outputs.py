"""harflow replaces only what it wrote, and gives nothing of its user's away."""

import json
import shutil

import pytest
from typer.testing import CliRunner

import harflow
from harflow import HarflowError
from harflow.cli import app
from harflow.utils.filesystem import hash_file
from harflow.utils.outputs import RECORD, write_outputs


def run_evaluate(recordings, out):
    arguments = ["evaluate", recordings, "--model", "kernel", "--out", out]
    CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("name", ["report.html", "metrics.json", "predictions.parquet"])
def test_evaluate_refuses_to_replace_a_users_file(recordings, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(HarflowError, match=f"{name} was not written by harflow"):
        run_evaluate(recordings, tmp_path)
    assert read_files(tmp_path) == {name: b"{}"}


def test_evaluate_replaces_its_own_files_until_they_are_edited(recordings, tmp_path):
    (tmp_path / "curves.parquet").write_text("mine")
    run_evaluate(recordings, tmp_path)
    run_evaluate(recordings, tmp_path)
    assert (tmp_path / "curves.parquet").read_text() == "mine"
    with (tmp_path / "report.html").open("a") as file:
        file.write("my notes")
    before = read_files(tmp_path)
    with pytest.raises(HarflowError, match="edited since"):
        run_evaluate(recordings, tmp_path)
    assert read_files(tmp_path) == before


def test_outputs_are_written_all_or_none_and_never_through_a_link(tmp_path):
    def raise_error(path):
        raise OSError("the disk is full")

    write_outputs(tmp_path, {"a": lambda path: path.write_text("first")})
    before = read_files(tmp_path)
    with pytest.raises(OSError, match="full"):
        write_outputs(tmp_path, {"a": lambda path: path.write_text("second"), "b": raise_error})
    assert read_files(tmp_path) == before
    (tmp_path / "link").symlink_to("nowhere")
    with pytest.raises(HarflowError, match="link was not written by harflow"):
        write_outputs(tmp_path, {"link": lambda path: path.touch()})


def test_a_model_file_names_no_directory_and_moves_with_its_weights(
    dataset, weights, tmp_path, monkeypatch
):
    private = shutil.copytree(weights, tmp_path / "ana-private/dino")
    model = harflow.make_model("backbone", weights=str(private)).fit(dataset.clips[:4])
    harflow.save_model(model, tmp_path / "model")
    assert b"ana-private" not in (tmp_path / "model").read_bytes()
    expected = model.predict_proba(dataset.clips[4:6])
    assert (harflow.load_model(tmp_path / "model").predict_proba(dataset[4:6]) == expected).all()
    monkeypatch.setenv("HARFLOW_CACHE", str(tmp_path / "another computer"))
    with pytest.raises(HarflowError, match="dino"):
        harflow.load_model(tmp_path / "model").predict(dataset.clips[4:6])
    private.rename(tmp_path / "dino")
    assert (harflow.load_model(tmp_path / "model").predict_proba(dataset[4:6]) == expected).all()


def test_a_record_of_the_second_release_stays_valid(tmp_path):
    (tmp_path / "a").write_text("first")
    (tmp_path / RECORD).write_text(json.dumps({"a": [hash_file(tmp_path / "a")]}))
    write_outputs(tmp_path, {"a": lambda path: path.write_text("second")})
    assert (tmp_path / "a").read_text() == "second"
