"""Creating a study, and converting one that holds a copy of the rules."""

import json
import subprocess
from pathlib import Path

import pytest

from harflow import HarflowError
from harflow.utils.filesystem import hash_file, read_yaml
from harflow.utils.outputs import list_files
from harflow.workflow import store
from harflow.workflow.params import find_study
from harflow.workflow.study import FILES, TEMPLATE, create_study, update_study

COPIED_FILES = (*FILES, "workflow/rules/common.smk", "workflow/rules/data.smk")


def write_files(directory, names, text):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_text() for path in list_files(directory)}


def test_git_tracks_a_studys_files_and_no_recordings(tmp_path):
    create_study(tmp_path)
    private = ["recordings/clips.csv", "a.MOV", "p/ana/1.png", "x/b.h5", "c.eaf", "model.harflow"]
    private += ["evaluation/report.html", "openpose/0_keypoints.json", "list.xlsx"]
    write_files(tmp_path, [*private, "rules/extra.smk"], "private")
    subprocess.run(["git", "add", "-A"], cwd=tmp_path, check=True)
    added = set(subprocess.check_output(["git", "ls-files"], cwd=tmp_path, text=True).splitlines())
    assert not added & set(private)
    assert added >= {*FILES, "params.yaml", ".dvc/config", ".gitignore", "rules/extra.smk"}


def test_a_new_study_holds_no_rules_and_is_recognized(tmp_path):
    write_files(tmp_path, ["other/Snakefile", "other/params.yaml"], "")
    create_study(tmp_path / "study")
    assert not list(tmp_path.rglob("*.smk"))
    assert find_study(tmp_path / "study/profiles") == tmp_path / "study"
    assert find_study(tmp_path / "other") is None
    assert update_study(tmp_path / "study") == []
    with pytest.raises(HarflowError, match="is no study"):
        update_study(tmp_path)


def test_every_output_is_one_that_existing_studies_version():
    """A study's dvc.yaml is never updated, so this list cannot grow."""
    expected = {"data/derived", "results/report.html"}
    expected |= {f"results/{name}" for name in ("tables", "figures", "plots", "models")}
    outputs = read_yaml(TEMPLATE / "dvc.yaml.in")["stages"]["results"]["outs"]
    assert {name for output in outputs for name in output} == expected
    assert {*store.GENERATED, store.REPORT} == set(map(Path, expected))


@pytest.mark.parametrize("has_record", [False, True], ids=["0.1.0", "0.2.0"])
def test_update_converts_a_study_once_and_loses_nothing(tmp_path, has_record):
    write_files(tmp_path, [*COPIED_FILES, "params.yaml"], "# released\n")
    if has_record:
        record = {name: hash_file(tmp_path / name) for name in COPIED_FILES}
        (tmp_path / "workflow/.harflow.json").write_text(json.dumps(record))
    edited = ["Snakefile", "workflow/rules/data.smk", "workflow/extra.py"]
    write_files(tmp_path, [*edited, *FILES, ".gitignore"], "# edited\n")
    assert find_study(tmp_path) == tmp_path
    before = read_files(tmp_path)

    messages = "\n".join(update_study(tmp_path))
    (quarantine,) = tmp_path.glob("data/set-aside/*")
    after, moved = read_files(tmp_path), read_files(quarantine)
    assert str(quarantine) in messages
    assert after["Snakefile"] == (TEMPLATE / "Snakefile").read_text()
    assert not (tmp_path / "workflow").exists()
    assert after[".gitignore"].endswith("\n" + before.pop(".gitignore"))
    assert before.items() <= (after | moved).items()
    assert after["profiles/slurm/config.yaml"] == "# edited\n"
    assert (after["dvc.yaml"] == "# edited\n") == has_record
    reported = {name for name in before if f"You edited or added {name};" in messages}
    assert reported == (set(edited) if has_record else set())

    with (tmp_path / "Snakefile").open("a") as file:
        file.write("rule extra:\n")
    after = read_files(tmp_path)
    assert update_study(tmp_path) == []
    assert read_files(tmp_path) == after
