"""Renamed tracks are linked while a file is read, and different individuals never are."""

import tracemalloc

import formats
import h5py
import numpy as np
import pytest
from formats import make_person
from numpy.testing import assert_array_equal

from harflow import HarflowError
from harflow.io.keypoints.joints import COCO
from harflow.io.keypoints.reader import read_keypoints

JOINT_ORDER = [sorted(COCO).index(joint) for joint in COCO]


def get_positions(keypoints):
    return keypoints.tracks.positions[:, :, JOINT_ORDER].swapaxes(0, 1)


def select_frames(positions, frames):
    result = np.full_like(positions, np.nan)
    result[frames] = positions[frames]
    return result


def write_table(path, people, title="track", fps=30):
    """Write a row for each detection, with times unless `fps` is None."""
    header = ["time" if fps else "remark", title, *(f"{j}_{a}" for j in COCO for a in "xy")]
    rows = [
        [frame / (fps or 1), name, *pose.ravel().tolist()]
        for frame, name, pose in formats.list_detections(people)
    ]
    return formats.write_rows(path.with_suffix(".csv"), [header, *rows])


def split_track(positions, count):
    parts = np.array_split(np.arange(len(positions)), count)
    return {str(number): select_frames(positions, part) for number, part in enumerate(parts, 1)}


WRITERS = [
    write_table,
    formats.write_sleap_hdf5,
    formats.write_sleap_project,
    formats.write_alphapose,
]


@pytest.mark.parametrize("write", WRITERS)
def test_many_successive_names_take_the_memory_of_one(tmp_path, write):
    person, peaks = make_person(400), []
    read_keypoints(write(tmp_path / "a", split_track(person[:20], 2)))  # Imports libraries.
    for count in (1, 100):
        path = write(tmp_path / "a", split_track(person, count))
        tracemalloc.start()
        keypoints = read_keypoints(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert_array_equal(get_positions(keypoints), [person])
    assert peaks[1] < 2 * peaks[0]
    assert keypoints.tracks.individuals == ("1",)
    assert keypoints.aliases == {str(number): "1" for number in range(2, 101)}
    assert "'1' continues as '2', '3', '4' and 96 more" in keypoints.notes[0]
    keypoints.check_individual("1")
    with pytest.raises(HarflowError, match="'7' continues '1'"):
        keypoints.check_individual("7")


@pytest.mark.parametrize("seed", range(6))
def test_individuals_that_are_renamed_at_random_stay_apart(tmp_path, seed):
    random, people, expected = np.random.default_rng(seed), {}, []
    for index in range(3):
        person = make_person(120, seed=index, x=200 + 150 * index)
        cuts = np.sort(random.choice(np.arange(12, 110, 12), 4, replace=False))
        person[cuts] = np.nan
        for number, frames in enumerate(np.split(np.arange(120), cuts)):
            people[f"track_{index + 3 * number}"] = select_frames(person, frames)
        expected.append(person)
    has_detection = np.isfinite(expected).any(axis=(0, 2, 3))
    keypoints = read_keypoints(write_table(tmp_path / "a", people))
    assert_array_equal(get_positions(keypoints), np.array(expected)[:, has_detection])


@pytest.mark.parametrize(
    ("names", "title", "count"),
    [
        (("track_0", "track_1"), "track", 1),
        (("mouse1", "mouse2"), "individual", 1),
        (("male", "track_7"), "track", 1),
        (("9f1c2ab4", "c07be511"), "track", 1),
        (("ana", "ben"), "track", 2),
        (("ana", "7", "ben"), "track", 2),
        (("P01", "P02"), "person", 2),
        (("1", "2"), "participant", 2),
    ],
)
def test_only_names_that_a_tracker_gave_are_linked(tmp_path, names, title, count):
    people = dict(zip(names, split_track(make_person(60), len(names)).values(), strict=True))
    tracks = read_keypoints(write_table(tmp_path / "a", people, title)).tracks
    assert len(tracks.individuals) == count
    assert names[0] in tracks.individuals


@pytest.mark.parametrize(
    ("first", "second", "x", "count"),
    [
        (np.r_[:30], np.r_[29:60], 200, 2),  # Together in one frame.
        (np.r_[:30], np.r_[31:60], 700, 2),  # Too far for the gap.
        (np.r_[:30], np.r_[370:400], 700, 1),  # The only individual returns elsewhere.
        (np.r_[:20, 40:60], np.r_[20:40], 200, 1),  # The first name returns.
    ],
)
def test_linking_depends_on_overlap_distance_and_gap(tmp_path, first, second, x, count):
    people = {
        "1": select_frames(make_person(400), first),
        "2": select_frames(make_person(400, x=x), second),
    }
    assert len(read_keypoints(write_table(tmp_path / "a", people)).tracks.individuals) == count


@pytest.mark.parametrize(("fps", "count"), [(100, 2), (10, 4)])
def test_a_long_gap_in_seconds_is_ambiguous_if_two_are_absent(tmp_path, fps, count):
    people = {
        str(number): select_frames(make_person(100, x=200 + number % 2 * 150), frames)
        for number, frames in enumerate([np.r_[:20]] * 2 + [np.r_[80:100]] * 2)
    }
    assert (
        len(read_keypoints(write_table(tmp_path / "a", people, fps=fps)).tracks.individuals)
        == count
    )


def test_a_renamed_track_without_frames_or_times_is_not_a_pair(tmp_path):
    person = make_person(61)
    path = write_table(tmp_path / "a", split_track(person, 2), fps=None)
    assert_array_equal(get_positions(read_keypoints(path)), [person])


def test_a_brief_track_of_few_joints_is_no_individual(tmp_path):
    fragment = select_frames(make_person(100, x=500), np.r_[:15])
    fragment[:, 2:] = np.nan
    path = formats.write_sleap_project(tmp_path / "a", {"1": make_person(100), "2": fragment})
    assert read_keypoints(path).tracks.individuals == ("1",)


@pytest.mark.parametrize(
    ("swapped", "names"), [(True, ("0", "1")), (False, ("track_0", "track_1"))]
)
def test_sleap_slots_without_tracking_are_linked_by_position(tmp_path, swapped, names):
    expected = np.array([make_person(), make_person(x=400)])
    slots = expected.copy()
    slots[:, 1::2] = slots[:: -1 if swapped else 1, 1::2].copy()
    path = formats.write_sleap_hdf5(tmp_path / "a", {"track_0": slots[0], "track_1": slots[1]})
    with h5py.File(path, "a") as file:
        file["tracking_scores"] = np.full((2, 12), np.nan)
    keypoints = read_keypoints(path)
    assert keypoints.tracks.individuals == names
    assert_array_equal(get_positions(keypoints), expected)


@pytest.mark.parametrize("count", [2, 3])
def test_rows_that_alternate_between_people_are_refused(tmp_path, count):
    people = {str(index): make_person(x=200 + 100 * index) for index in range(count)}
    with pytest.raises(HarflowError, match="alternate between several bodies"):
        read_keypoints(write_table(tmp_path / "a", people, "detection", fps=None))
