"""Labels for each frame, Bento, Audacity, and the variants of ELAN's files."""

import random
from contextlib import suppress
from itertools import groupby
from xml.etree import ElementTree

import pytest

from harflow import HarflowError
from harflow.io.annotations import frame_labels
from harflow.io.annotations.elan_writer import write_elan
from harflow.io.annotations.reader import read_annotations

FPS = 25
LABELS = ("background", "grüßen", "big wave", "sum")


def sample_frames(rng):
    """Return a label for each frame, in runs of at least 2 frames."""
    return [label for label in rng.sample(LABELS * 2, 8) for _ in range(rng.randint(2, 9))]


def list_runs(frames):
    """Return the (start frame, stop frame, label) of each run that is not background."""
    runs = [[index for index, _ in run] for _, run in groupby(enumerate(frames), lambda f: f[1])]
    return [(r[0], r[-1] + 1, frames[r[0]]) for r in runs if frames[r[0]] != "background"]


def encode_one_hot(label):
    return [int(label == other) for other in LABELS]


def make_deepethogram(frames):
    return [["", *LABELS], *([i, *encode_one_hot(label)] for i, label in enumerate(frames))]


def make_flags_only(frames):
    return [LABELS, *map(encode_one_hot, frames)]


def make_asoid(frames):
    return [["Time", *LABELS], *([i / FPS, *encode_one_hot(f)] for i, f in enumerate(frames))]


def make_simba(frames):
    header = ["Nose_x", "Nose_y", "Nose_p", "Tail_x", "Tail_y", "Low_prob_detections_0.1"]
    return [header + list(LABELS), *([1.5, 2, 1, 3, 4, 1, *encode_one_hot(f)] for f in frames)]


def make_solomon(frames):
    rows = ([i / FPS, "", label.replace("background", "")] for i, label in enumerate(frames))
    return [["Time", "Light", "Behaviour"], *rows]


def make_numbered_labels(frames):
    return [["FRAME", "Label"], *enumerate(frames, start=1)]


def make_lines(frames):
    return [[label] for label in frames]


def make_audacity(frames):
    return [[f"{a / FPS:.6f}", f"{b / FPS:.6f}", label] for a, b, label in list_runs(frames)]


def make_bento(frames, in_frames=True):
    rows = [["Bento annotation file"], [f"Annotation framerate: {FPS}"], ["Ch1----------"]]
    for start, stop, label in list_runs(frames):
        bout = [start + 1, stop, stop - start]
        seconds = [start / FPS, stop / FPS, (stop - start) / FPS]
        rows += [[f">{label}"], ["Start", "Stop", "Duration"], bout if in_frames else seconds, []]
    return rows


def make_bento_seconds(frames):
    return make_bento(frames, in_frames=False)


MAKERS = (
    make_deepethogram,
    make_flags_only,
    make_asoid,
    make_simba,
    make_solomon,
    make_numbered_labels,
    make_lines,
    make_audacity,
    make_bento,
    make_bento_seconds,
)


def format_rows(rows, rng):
    """Return `rows` with a random separator, decimal mark, title and line ending."""
    separator = rng.choice(",;\t")
    lines = [separator.join(map(str, row)) for row in rows]
    if separator != "," and rng.random() < 0.5:
        lines = [line.replace(".", ",") if separator in line else line for line in lines]
    title = rng.choice([[], ["Pilot study", ""]])
    return rng.choice(["\n", "\r\n"]).join(title + lines) + rng.choice(["", "\n"])


@pytest.mark.parametrize("make_rows", MAKERS)
def test_every_dialect_gives_the_runs_of_the_frames(tmp_path, make_rows):
    for seed in range(15):
        rng = random.Random(seed)
        frames, path = sample_frames(rng), tmp_path / f"{seed}.txt"
        text = format_rows(make_rows(frames), rng)
        path.write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
        result = read_annotations(path)
        scale = 1 if result.in_frames else FPS
        runs = [
            (round(e.start * scale, 3), round(e.end * scale, 3), e.label) for e in result.events
        ]
        assert sorted(runs) == list_runs(frames), seed
        assert result.frame_count == (len(frames) if result.in_frames else None)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make_rows", MAKERS)
def test_mutated_files_raise_only_harflow_errors(tmp_path, make_rows):
    for seed in range(30):
        rng = random.Random(seed)
        rows = [list(row) for row in make_rows(sample_frames(rng))][: rng.choice([2, 5, 99])]
        for row in rng.choices([row for row in rows if row], k=2):
            row[rng.randrange(len(row))] = rng.choice(["", '"', "-1", "nan", "1e300", "9:99", "x"])
        (tmp_path / f"{seed}.txt").write_text(format_rows(rows, rng), "utf-8")
        with suppress(HarflowError):
            read_annotations(tmp_path / f"{seed}.txt")


@pytest.fixture
def read_text(tmp_path):
    def read(text):
        (tmp_path / "a.txt").write_text(text, "utf-8")
        return read_annotations(tmp_path / "a.txt")

    return read


BEGIN_END = "Begin Time - ss.msec\tEnd Time - ss.msec"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("label\nwalk\nsit\nsit\nsit\nrun", [(0, 1, "walk"), (1, 4, "sit"), (4, 5, "run")]),
        ("\n\nwalk\nwalk\n\n\nwalk\n", [(2, 4, "walk"), (6, 7, "walk")]),
        ("groom\n0\n0\n1\n1\n0", [(2, 4, "groom")]),
        (",groom,remark\n0,0,ok\n1,1,ok\n2,1,", [(1, 3, "groom")]),
        ("frame,class\n0,0\n1,2\n2,2", [(0, 1, "0"), (1, 3, "2")]),
        ("1.000000\t2.000000\t7\n\\\t10.000000\t90.000000\n", [(1, 2, "7")]),
        ("1\t2.5\twalk\n3\t4.5\tsit", [(1, 2.5, "walk"), (3, 4.5, "sit")]),
        ("acts\t\t1\t2.5\t1.5\twalk", [(1, 2.5, "walk")]),
        (
            'acts\t\t1.0\t2.5\t"big" wave\nacts\t\t3.0\t4.0\t"a',
            [(1, 2.5, '"big" wave'), (3, 4, '"a')],
        ),
        (f"Begin Time - NTSC (drop frame)\t{BEGIN_END}\ta\n00:00:01:00\t1\t2\tx", [(1, 2, "x")]),
        (
            f"{BEGIN_END}\ta\tb\n1\t2\tx\t\n2\t3\tx\ty\n3\t4\tx\t\n4\t5\tx\t",
            [(1, 4, "x"), (2, 3, "y"), (4, 5, "x")],
        ),
        ("label,start,end\nsum,1,2\ntotal,3,4", [(1, 2, "sum"), (3, 4, "total")]),
        ("label,start,end\na,1,2\nb,3,4\nTotal,4,6", [(1, 2, "a"), (3, 4, "b")]),
    ],
)
def test_special_cases(read_text, text, expected):
    assert [(event.start, event.end, event.label) for event in read_text(text).events] == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Pilot study\nwalk\nwalk\nwalk", "row 1 occurs once"),
        ("time,groom\n0,0\n1,0\n2,1\n9,1", "row 5: 9 follows 2"),
        ("time,groom\n0,0\n1,0.7\n2,1", "row 3: 'groom' holds '0.7'"),
        (",groom\n0,0\n1,-1\n2,1", "row 3 is not labelled"),
        ("time,video,groom\n0,a,0\n1,a,1\n2,b,1", "'video' has several values"),
        ("frame,Probability_a,a\n0,0.1,0\n1,0.9,1\n2,0.9,1", "predicted by a classifier"),
        ("Bento annotation file\nCh1-----\n>a\n1\t2\t2", "Annotation framerate"),
        ("#file:///a.mp4 -- offset: 500, duration: 9\nt\t\t1.0\t2.0\ta", "offset of 500 ms"),
    ],
)
def test_ambiguous_files_are_rejected(read_text, text, cause):
    with pytest.raises(HarflowError, match=cause):
        read_text(text)


def test_unlabelled_frames_are_outside_the_annotated_span(read_text):
    result = read_text(",background,a\n0,-1,-1\n1,0,1\n2,1,0\n3,-1,-1")
    assert (result.media[""][0].annotated, result.frame_count) == ((1, 3), 4)


def test_elan_export_names_its_files_in_rows(read_text):
    result = read_text('"#a.eaf"\nt\t\t1.0\t2.5\tx\n\n"#b.eaf"\nt\t\t3.0\t4.0\ty\n')
    assert [(e.observation, e.label) for e in result.events] == [("a.eaf", "x"), ("b.eaf", "y")]


def test_row_and_column_limits(read_text, monkeypatch):
    monkeypatch.setattr(frame_labels, "MAX_ROWS", 5)
    for text in ("a\n" * 6, "a,b\n" + "0,1\n" * 6):
        with pytest.raises(HarflowError, match=r"limit .* is 5 rows"):
            read_text(text)
    with pytest.raises(HarflowError, match="1 to 200 label columns"):
        read_text(",".join(["time", *(f"c{i}" for i in range(201))]) + "\n0,1")


def test_written_vocabulary_starts_with_a_description(tmp_path):
    write_elan(tmp_path / "a.eaf", [], ["walk"])
    first = ElementTree.parse(tmp_path / "a.eaf").find("CONTROLLED_VOCABULARY")[0]
    assert first.tag == "DESCRIPTION" and first.text
