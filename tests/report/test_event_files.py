import csv
import subprocess
import sys
from itertools import pairwise
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from matplotlib.image import imread

from harflow.core import Clip, Interval, Tracks
from harflow.datasets import demo_long
from harflow.datasets.user_dataset import read_dataset
from harflow.io.annotations.elan_writer import write_elan
from harflow.io.video.writer import write_video
from harflow.models.segmenter import Segmentation
from harflow.report.captions import draw_captions
from harflow.report.ethogram import Panel, plot_ethogram
from harflow.report.events import get_event_writers
from harflow.report.style import find_font_families

TRACKS = Tracks.from_numpy(np.ones((100, 2, 2)), fps=1)
SPECIAL_LABELS = ["<b>&\"'", "$\\bad{$", "=1+1", "a,b", "走る", "مشي"]


def build_writers(recordings, classes, unobserved=(), **options):
    results = [(clip, Segmentation(events, (0, 100), [*unobserved])) for clip, events in recordings]
    return get_event_writers(results, classes, **options)


def write_event_files(directory, recordings, classes=(), **options):
    for name, write in build_writers(recordings, classes, **options).items():
        write(directory / name)
    return directory


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def read_tiers(path):
    root = ElementTree.parse(path).getroot()
    times = {s.get("TIME_SLOT_ID"): int(s.get("TIME_VALUE")) / 1000 for s in root.iter("TIME_SLOT")}
    assert list(times.values()) == sorted(times.values())
    return [
        [
            Interval(
                times[annotation.get("TIME_SLOT_REF1")],
                times[annotation.get("TIME_SLOT_REF2")],
                annotation.findtext("ANNOTATION_VALUE"),
                tier.get("PARTICIPANT", ""),
            )
            for annotation in tier.iter("ALIGNABLE_ANNOTATION")
        ]
        for tier in root.iter("TIER")
    ]


def test_the_events_and_their_summary(tmp_path):
    events = [Interval(5, 9, "run", confidence=0.5), Interval(1, 2, "run"), Interval(1, 3, "=1+1")]
    recordings = [(Clip("a.csv", tracks=TRACKS), events), (Clip("b.csv", tracks=TRACKS), [])]
    write_event_files(tmp_path, recordings, np.array(["run", "=1+1", "rest"]))
    names = {"events.csv", "summary.csv", "ethogram.png", "a.eaf", "b.eaf"}
    assert {path.name for path in tmp_path.iterdir()} == names
    assert read_rows(tmp_path / "events.csv") == [
        ["path", "start", "end", "label", "confidence"],
        ["a.csv", "1.000", "2.000", "run", "1.0000"],
        ["a.csv", "1.000", "3.000", "'=1+1", "1.0000"],
        ["a.csv", "5.000", "9.000", "run", "0.5000"],
    ]
    assert [row[:-1] for row in read_rows(tmp_path / "summary.csv")] == [
        ["path", "label", "count", "total_duration", "mean_duration", "first_onset"],
        ["a.csv", "'=1+1", "1", "2.000", "2.000", "1.000"],
        ["a.csv", "rest", "0", "0.000", "", ""],
        ["a.csv", "run", "2", "5.000", "2.500", "1.000"],
        *(["b.csv", label, "0", "0.000", "", ""] for label in ("'=1+1", "rest", "run")),
    ]


def test_an_event_of_one_individual_names_it_and_special_labels_are_drawn(tmp_path):
    events = [Interval(0, 1, label, "ana") for label in SPECIAL_LABELS]
    write_event_files(tmp_path, [(Clip("$a$.csv", tracks=TRACKS), events)])
    assert [row[-1] for row in read_rows(tmp_path / "events.csv")] == ["individual"] + ["ana"] * 6
    assert imread(tmp_path / "ethogram.png").std() > 0


def test_the_summary_has_the_observed_time_and_a_row_for_each_individual(tmp_path):
    pair = Tracks.from_numpy(np.ones((100, 2, 2, 2)), individuals=["ana", "ben"], fps=1)
    events = [Interval(0, 1, "hug"), Interval(2, 5, "kick", "ben")]
    gaps = [Interval(15, 100, "no detection")]
    write_event_files(tmp_path, [(Clip("a.csv", tracks=pair), events)], unobserved=gaps)
    assert [[*row[1:3], *row[-2:]] for row in read_rows(tmp_path / "summary.csv")] == [
        ["label", "count", "observed_seconds", "individual"],
        ["hug", "1", "15.000", ""],
        ["kick", "0", "15.000", "ana"],
        ["kick", "1", "15.000", "ben"],
    ]
    (axes,) = plot_ethogram([Panel("a", 0, 100, {"predicted": []}, gaps)], ["hug"], "").axes
    (shading,) = (item for item in axes.collections if item.get_label() == "unobserved")
    assert shading.get_paths()[0].get_extents().intervalx.tolist() == [15, 100]
    assert "85.0 s unobserved" in axes.get_title("right")


def test_printing_events_imports_nothing_that_draws_or_decodes():
    heavy = "{'matplotlib', 'pandas', 'av', 'cv2'} & set(sys.modules)"
    code = f"import sys, harflow.report.events; print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_no_two_recordings_share_a_file():
    paths = [
        "x/a.mp4",
        "y/a.mp4",
        "y/A.mov",
        "y_a-2.csv",
        "b.csv",
        "b.csv",
        "../.c?.csv",
        "é" * 300,
    ]
    names = build_writers([(Clip(path, tracks=TRACKS), []) for path in paths], [])
    stems = [name.removesuffix(".eaf") for name in names if name.endswith(".eaf")]
    assert stems == ["x_a", "y_a", "y_A-2", "y_a-2-2", "b", "b-2", "c_", "é" * 100]


def test_many_recordings_get_several_ethograms():
    names = build_writers([(Clip(f"{n}.csv", tracks=TRACKS), []) for n in range(51)], ["a"])
    assert [name for name in names if name.endswith(".png")] == ["ethogram.png", "ethogram-2.png"]


@pytest.mark.parametrize(
    ("end", "unit", "scale"), [(8, "s", 1), (600, "min", 60), (4e4, "h", 3600)]
)
def test_labels_that_occur_together_have_separate_lanes(end, unit, scale):
    events = [Interval(0, end, "sit"), Interval(end / 2, end, "wave")]
    (axes,) = plot_ethogram([Panel("a", 0, end, {"predicted": events})], ["sit", "wave"], "").axes
    sit, wave = (bar.get_extents() for bar in axes.collections[-1].get_paths())
    assert 0 < sit.y0 < sit.y1 < 1 < wave.y0 < wave.y1 < 2
    assert (wave.x0, wave.x1) == pytest.approx((end / 2 / scale, end / scale))
    assert axes.get_xticklabels()[0].get_text() == f"0 {unit}"


def test_latin_and_greek_need_no_installed_font():
    assert find_font_families("grüßen τρέχω") == ["DejaVu Sans"]


def sample_events(seed):
    random = np.random.default_rng(seed)
    spans = np.sort(random.choice(5000, (random.integers(12), 2), replace=False)) / 1000
    return [
        Interval(start, end, str(random.choice(SPECIAL_LABELS)), str(random.choice(["", "<ana>"])))
        for start, end in spans.tolist()
    ]


@pytest.mark.parametrize("seed", range(20))
def test_no_tier_of_an_elan_file_has_an_overlap_and_no_event_is_lost(seed, tmp_path):
    events = sample_events(seed)
    write_elan(tmp_path / "a.eaf", events)
    tiers = read_tiers(tmp_path / "a.eaf")
    assert tiers and all(a.end <= b.start for tier in tiers for a, b in pairwise(tier))
    assert sorted(event for tier in tiers for event in tier) == sorted(events)


@pytest.mark.parametrize("seed", range(20))
def test_an_elan_file_is_learned_from_again_without_a_tier_column(seed, tmp_path):
    events = sample_events(seed)
    keypoints = "".join(f"{time / 2},1,2,3,{time}\n" for time in range(12))
    (tmp_path / "a.csv").write_text("time,nose_x,nose_y,tail_x,tail_y\n" + keypoints)
    (tmp_path / "clips.csv").write_text("path,subject,annotations\na.csv,ana,a.eaf\n")
    write_elan(tmp_path / "a.eaf", events, SPECIAL_LABELS, tmp_path / "film.mp4")
    predicted = (tmp_path / "a.eaf").read_text("utf-8")
    confirmed = predicted.replace('ANNOTATOR="harflow (predicted)"', 'ANNOTATOR="Ana"')
    (tmp_path / "a.eaf").write_text(confirmed, "utf-8")
    (clip,) = read_dataset(tmp_path, ("skeleton",))
    assert sorted(clip.intervals) == sorted(events)


def test_a_label_keeps_its_tier(tmp_path):
    spans = [(0, 5, "sit"), (1, 2, "wave"), (5, 6, "stand"), (7, 8, "wave")]
    write_elan(tmp_path / "a.eaf", [Interval(*span) for span in spans])
    labels = [[event.label for event in tier] for tier in read_tiers(tmp_path / "a.eaf")]
    assert labels == [["sit", "stand"], ["wave", "wave"]]


def test_an_elan_file_lists_all_classes_and_holds_any_label(tmp_path):
    write_elan(tmp_path / "a.eaf", [Interval(1, 1.0001, "bell\a")], ["rest"])
    assert read_tiers(tmp_path / "a.eaf") == [[Interval(1, 1.001, "bell\ufffd")]]
    offered = ElementTree.parse(tmp_path / "a.eaf").iter("CVE_VALUE")
    assert [value.text for value in offered] == ["bell\ufffd", "rest"]


def test_the_labelled_video_keeps_frame_times_and_shows_its_labels(tmp_path):
    times = [0, 0.1, 0.2, 0.25, 1.5, 1.6, 3]
    video = tmp_path / "my take.mp4"
    write_video(video, ((time, np.full((121, 81, 3), 128, np.uint8)) for time in times))
    events = [Interval(0.1, 1.6, "走る"), Interval(0.25, 1.5, "wave")]
    (tmp_path / "out").mkdir()
    recordings = [(Clip(video.name, video=video), events), (Clip("b.csv", tracks=TRACKS), [])]
    assert "my take.labelled.mp4" not in build_writers(recordings, [])
    write_event_files(tmp_path / "out", recordings, video=True)
    (labelled,) = tmp_path.glob("out/*.mp4")
    with av.open(labelled) as container:
        frames = [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode()]
        assert container.duration / av.time_base == pytest.approx(4.4)
    assert [time for time, _ in frames] == pytest.approx(times)
    assert frames[0][1].shape == (122, 82, 3)
    heights = np.array([(pixels[:, 0].max(axis=1) < 64).sum() for _, pixels in frames])
    assert np.round(heights / heights[1]).tolist() == [0, 1, 1, 2, 1, 0, 0]
    link = ElementTree.parse(tmp_path / "out/my take.eaf").find("HEADER/MEDIA_DESCRIPTOR")
    assert link.attrib == {
        "MEDIA_URL": f"file://{video.resolve()}",
        "RELATIVE_MEDIA_URL": "../my take.mp4",
        "MIME_TYPE": "video/mp4",
    }


def test_captions_that_outgrow_a_tiny_frame_are_cut():
    events = [Interval(0, 1, label) for label in SPECIAL_LABELS]
    frame = np.full((8, 8, 3), 128, np.uint8)
    ((_, drawn),) = draw_captions([(0.5, frame)], events, SPECIAL_LABELS)
    assert drawn.shape == frame.shape and drawn.min() == 0 and frame.min() == 128


def test_the_long_demo_reads_back_as_it_was_made(tmp_path):
    demo_long.generate_long_demo(tmp_path / "long", 2, 1, 30)
    generated = demo_long.make_recordings(2, 1, 30)
    for expected, read in zip(
        generated, read_dataset(tmp_path / "long", ("skeleton",)), strict=True
    ):
        assert (read.id, read.subject, read.intervals) == (
            expected.id,
            expected.subject,
            expected.intervals,
        )
        assert len({event.label for event in read.intervals}) == 6
        assert all(a.end + 0.5 < b.start for a, b in pairwise(read.intervals))
        assert read.tracks.end == pytest.approx(expected.tracks.end, abs=1e-3)
