"""Annotation files of BORIS, ELAN and plain tables, and tables of annotated recordings."""

import gzip

import formats
import numpy as np
import pytest
from formats import (
    ANNOTATION_WRITERS,
    make_aligned_annotation,
    make_observation,
    make_person,
    write_harflow_csv,
    write_rows,
)

import harflow
from harflow import HarflowError
from harflow.checks.file import describe_file, is_single_file

EVENTS = [(1, 2.5, "wave"), (2.5, 4, "wave"), (3, 7, "bow")]


@pytest.fixture
def load(tmp_path):
    """Return a function that loads one 100 s recording with `annotations` and extra `columns`."""

    def load_recording(annotations, recording="take1DLC_net", **columns):
        write_harflow_csv(
            tmp_path / recording, {"ana": make_person(20), "ben": make_person(20, x=400)}
        )
        row = {"path": f"{recording}.csv", "annotations": annotations.name, "fps": 0.2} | columns
        return harflow.load_dataset(write_rows(tmp_path / "clips.csv", [row, row.values()]))

    return load_recording


def list_events(dataset):
    return [(event.start, event.end, event.label) for event in dataset[0].intervals]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("write", ANNOTATION_WRITERS)
def test_all_formats_give_the_same_intervals(tmp_path, load, write, seed):
    rng = np.random.default_rng(seed)
    boundaries = (np.sort(rng.choice(99_000, 12, replace=False)) / 1000).tolist()
    labels = rng.choice(["wave", "grüßen, 走る", "12"], 6).tolist()
    events = list(zip(boundaries[::2], boundaries[1::2], labels, strict=True))
    path = write(tmp_path / "labels", [*events, (99.5, 99.5, "click")])
    dataset = load(path)
    assert list_events(dataset) == events
    assert any("point events" in note and "1 of 'click'" in note for note in dataset.notes)
    facts = describe_file(path).facts
    assert (facts["intervals"], facts["points"], facts["labels"]) == (6, 1, len(set(labels)) + 1)
    assert is_single_file(path)
    assert not is_single_file(tmp_path / "clips.csv")


def test_row_span_and_annotations_in_frame_numbers(tmp_path, load):
    rows = [("first frame", "last frame", "action"), (0, 1, "wave"), (2, 2, "bow")]
    dataset = load(write_rows(tmp_path / "a.csv", rows), start=5, end=50)
    assert list_events(dataset) == [(0, 10, "wave"), (10, 15, "bow")]
    assert (dataset[0].start, dataset[0].end, len(dataset[0].tracks)) == (5, 50, 9)


def test_a_project_is_searched_for_the_recordings_observation(tmp_path, load):
    observations = {
        "first": make_observation(EVENTS[:1], r"C:\films\take1.avi"),
        "second": make_observation(EVENTS[2:], "/films/take10.avi"),
        "in parts": make_observation([(50, 70, "bow")], "early.mp4", "late.mp4", length=60),
    }
    path = formats.write_boris_project(tmp_path / "a", EVENTS, observations)
    assert describe_file(path).facts["intervals"] == 3
    assert list_events(load(path)) == EVENTS[:1]
    assert list_events(load(path, "take10DLC_net")) == EVENTS[2:]
    assert list_events(load(path, "early")) == [(50, 60, "bow")]
    assert list_events(load(path, "late")) == [(0, 10, "bow")]
    assert list_events(load(path, "take100", tier="second")) == EVENTS[2:]
    assert "none matches take100.csv" in load(path, "take100").problems[0]
    (tmp_path / "a.boris.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert list_events(load(tmp_path / "a.boris.gz")) == EVENTS[:1]


def test_intervals_are_filtered_by_the_selected_individual(tmp_path, load):
    rows = [(1, 2, "wave", "ana"), (1, 3, "bow", "ben"), (5, 6, "hug", "")]
    path = write_rows(tmp_path / "a.csv", [("start", "end", "label", "subject"), *rows])
    assert [event.individual for event in load(path)[0].intervals] == ["ana", "ben", ""]
    assert list_events(load(path, individual="ben")) == [(1, 3, "bow"), (5, 6, "hug")]
    path.write_text(path.read_text().replace("ana", "A").replace("ben", "B"))
    assert "it annotates 'A', 'B'" in load(path, individual="ben").problems[0]
    assert list_events(load(path, individual="ben", tier="B"))[0] == (1, 3, "bow")


def make_reference(name, parent, label, previous=""):
    link = f' PREVIOUS_ANNOTATION="{previous}"' if previous else ""
    return (
        f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="{name}" ANNOTATION_REF="{parent}"{link}>'
        f"<ANNOTATION_VALUE>{label}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"
    )


def test_nested_tiers_take_their_times_from_their_parents(tmp_path, load):
    tiers = {
        ("hand", "phase"): make_reference("h", "p2", "left"),
        ("phase", "action"): make_reference("p2", "a0", "down", "p1")
        + make_reference("p1", "a0", "up"),
        ("half", "action"): make_aligned_annotation("x", "t0", "unset", "in")
        + make_aligned_annotation("y", "unset", "t1", "out"),
        ("rest", "action"): make_reference("r", "a0", ""),
    }
    extra_tiers = "".join(
        f'<TIER TIER_ID="{n}" PARENT_REF="{p}">{t}</TIER>' for (n, p), t in tiers.items()
    )
    path = formats.write_eaf(tmp_path / "a", [(2, 4, "wave")], extra_tiers, origin=500)
    assert describe_file(path).facts["intervals"] == 7
    assert list_events(load(path, tier="phase")) == [(2, 3, "up"), (3, 4, "down")]
    assert list_events(load(path, tier="half")) == [(2, 3, "in"), (3, 4, "out")]
    assert list_events(load(path, tier="Hand; rest")) == [(2, 4, "rest"), (3, 4, "left")]
    assert "several tiers ('action', 'phase'" in load(path).problems[0]
    assert "no tier 'foot'; it has 'action'" in load(path, tier="foot").problems[0]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "start,end,label\n1000,2500,wave", "'wave' from 1000 s .* past the recording"),
        ("a.csv", "start,end,label\n2,1,wave\n4,3,wave", "row 2: start and end.*likewise row 3"),
        ("a.csv", "start,Ende,label\n1,2,wave", "no `end`.*'Ende'"),
        ("a.csv", "start,end,label\n1,2,wave\n3,4,wave.", "'wave.' is 'wave'"),
        ("a.csv", "Time,Behavior,Status\n1,a,START\n2,a,START\n3,a,STOP", "START at 1 s and no"),
        ("a.csv", "Time,Behavior,Status\n1,a,STOP\n2,a,START", "STOP at 1 s and no START"),
        ("a.txt", "Anfang\tEnde\tWas\n1.5\t2.5\twave", "no header row"),
        ("a.txt", "15\t25\twave", "neither a header"),
        ("a.txt", "t\t1.0\t2.5\ta\nt\t3.0\t4.5\ta\nt\t5.0\t?\ta", "row 3: begin and end"),
        ("a.boris", "[" * 100_000, "nested more than"),
        ("a.boris", '{"observations": 1}', "not a BORIS project"),
        ("a.eaf", "<a>" * 100_000, "nested more than"),
        ("a.eaf", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "entities"),
        (
            "a.eaf",
            '<ANNOTATION_DOCUMENT><TIER TIER_ID="a" PARENT_REF="a"/></ANNOTATION_DOCUMENT>',
            "has a cycle",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_bad_annotations_name_the_file_and_the_cause(tmp_path, load, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(HarflowError, match=f"clips.csv, row 2: .*{name}.*{cause}"):
        list(load(tmp_path / name))


def test_oversized_file_is_rejected_before_reading(tmp_path):
    with (tmp_path / "a.eaf").open("wb") as file:
        file.truncate(65 * 2**20)
    with pytest.raises(HarflowError, match="the limit for such a file is 64 MB"):
        describe_file(tmp_path / "a.eaf")


def test_no_frame_rate_is_assumed(tmp_path, load):
    assert (
        "has no times"
        in load(formats.write_plain_table(tmp_path / "a", EVENTS), fps="").problems[0]
    )


def test_spaces_before_the_commas_of_a_header_are_no_separators(tmp_path):
    path = tmp_path / "export.csv"
    header = "Time ,Media file path ,Subject ,Behavior ,Status \n"
    path.write_text(f"{header}1.0,a.mp4,,groom,START\n2.5,a.mp4,,groom,STOP\n")
    assert is_single_file(path)
    assert describe_file(path).facts["intervals"] == 1


def test_overlapping_boris_states_are_paired_by_subject_and_modifier(tmp_path, load):
    rows = ["1,ana,a,x,START", "2,ben,a,x,START", "3,ana,a,y,START"]
    rows += ["4,ben,a,x,STOP", "5,ana,a,y,STOP", "6,ana,a,x,STOP"]
    path = tmp_path / "a.csv"
    path.write_text("\n".join(["Time,Subject,Behavior,Modifier 1,Status", *rows]))
    assert list_events(load(path)) == [(1, 6, "a"), (2, 4, "a"), (3, 5, "a")]
