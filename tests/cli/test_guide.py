"""The commands of docs/guide.md, as written, on synthetic videos and stand-ins for the networks."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from formats import make_observation, write_boris_project
from refresh import ROOT
from stand_in_pose import write_networks
from typer.testing import CliRunner

from harflow.cli import app
from harflow.datasets import synthetic
from harflow.io.video.writer import write_video

GUIDE = (ROOT / "docs/guide.md").read_text("utf-8")
FPS, SECONDS = 5, 14
ACTIONS = [("wave", 2), ("squat", 3), ("wave", 2)]
"""Each video's labels and their seconds."""


def extract_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.S)


def write_synthetic_video(path, random):
    """Write a video of `ACTIONS` in random order, and return its events."""
    person = replace(synthetic.sample_person(random), background=np.full((120, 160, 3), 180))
    events, frames, now = [], [], 0
    for index in random.permutation(len(ACTIONS)):
        label, seconds = ACTIONS[index]
        now += int(random.integers(1, 3)) + seconds
        events.append((now - seconds, now, label))
    for time in np.arange(SECONDS * FPS) / FPS:
        active = [label for start, end, label in events if start <= time < end]
        pose = synthetic.ACTIONS[active[0]](1, 0) if active else {}
        joints = synthetic.build_pose(person, pose) + np.array([0, 0, 3])
        frames.append((time, synthetic.render_frame(person, joints, random)))
    path.parent.mkdir(exist_ok=True)
    write_video(path, frames)
    return events


def run_command(line):
    program, *words = shlex.split(line)
    assert program == "harflow"
    arguments = [path for w in words for path in (sorted(Path().glob(w)) if "*" in w else [w])]
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_the_guide_leads_from_videos_and_boris_to_counts_and_durations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("harflow.models.segmentation.network.UPDATES", (20, 20))
    write_networks(Path("blazepose"))  # A directory of the default's name replaces the download.
    random = np.random.default_rng(0)
    videos = re.findall(r"\S+\.mp4", extract_code_blocks("text")[0])
    events = {video: write_synthetic_video(Path(video), random) for video in videos}
    observed = {video: make_observation(events[video], f"/phone/{video}") for video in videos[:3]}
    write_boris_project(Path("study"), events[videos[0]], observed)
    listing, example = extract_code_blocks("csv")
    Path("recordings.csv").write_text(listing)

    for line in "".join(extract_code_blocks("sh")).splitlines():
        run_command(line)

    table = pd.read_csv("found/summary.csv")
    assert ",".join(table) == example.splitlines()[0]
    assert table["count"].tolist() == [1, 2, 1, 2]
    np.testing.assert_allclose(table["total_duration"], [3, 4, 3, 4], atol=0.7)
    paths = re.findall(r"`((?:found|evaluation)/[\w.]+)`", GUIDE)
    assert [name for name in paths if not Path(name).exists()] == []
    page = Path("evaluation/report.html").read_text("utf-8")
    headings = re.findall(r"\| \*([^*]+)\*", GUIDE)
    assert len(headings) == 4 and all(f"<h4>{heading}</h4>" in page for heading in headings)

    predicted = Path("found/dora.eaf").read_text("utf-8")
    Path("new/dora.eaf").write_text(predicted, "utf-8")
    Path("recordings.csv").write_text(listing + re.search(r"`(new/dora.mp4,.*?)`", GUIDE)[1])
    assert CliRunner().invoke(app, ["check", "recordings.csv"]).exit_code == 1
    confirmed = predicted.replace('ANNOTATOR="harflow (predicted)"', 'ANNOTATOR="Ana"')
    Path("new/dora.eaf").write_text(confirmed, "utf-8")
    run_command("harflow check recordings.csv")
