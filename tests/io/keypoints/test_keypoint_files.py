"""Keypoint files as trackers write them."""

import pickle
from pathlib import Path

import formats
import h5py
import numpy as np
import pytest
from formats import KEYPOINT_WRITERS, make_person, perturb_rows, write_harflow_csv, write_rows
from numpy.testing import assert_allclose, assert_array_equal

import harflow
from harflow import HarflowError, read_clip
from harflow.checks.file import describe_file, is_single_file
from harflow.io.keypoints import deeplabcut
from harflow.io.keypoints.joints import COCO, MEDIAPIPE, normalize_joint_name

TWO_PEOPLE = {"0": make_person(), "1": make_person(action=1, x=400)}


def select_joints(tracks, joints=COCO):
    """Return the positions of `joints`, of shape (individuals, frames, joints, axes)."""
    order = [tracks.layout.joints.index(joint) for joint in joints]
    return tracks.positions[:, :, order].swapaxes(0, 1)


def read_csv_text(tmp_path, text, **options):
    (tmp_path / "a.csv").write_text(text)
    return read_clip(tmp_path / "a.csv", **options).tracks


@pytest.mark.parametrize("write", KEYPOINT_WRITERS)
def test_each_format_gives_the_same_tracks(tmp_path, write):
    path = write(tmp_path / "take1", TWO_PEOPLE)
    tracks = read_clip(path, fps=25).tracks
    assert tracks.individuals == ("0", "1")
    assert_array_equal(select_joints(tracks), list(TWO_PEOPLE.values()))
    assert_allclose(tracks.times, np.arange(12) / 25)
    assert_array_equal(select_joints(read_clip(path, individual="1").tracks), [TWO_PEOPLE["1"]])
    facts = describe_file(path).facts
    assert (facts["frames"], facts["individuals"], facts["fps"]) == (12, 2, None)
    assert is_single_file(path)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("training")
    for seed in range(8):
        (directory / "ab"[seed % 2]).mkdir(exist_ok=True)
        write_harflow_csv(
            directory / "ab"[seed % 2] / str(seed), {"": make_person(12 + seed, seed % 2, seed)}
        )
    assert not is_single_file(directory)
    return harflow.make_model("kernel").fit(harflow.load_dataset(directory))


def test_the_same_movement_in_each_format_gets_the_same_prediction(tmp_path, model):
    paths = [
        w(tmp_path / w.__name__, {"0": make_person(action=1, seed=9)}) for w in KEYPOINT_WRITERS
    ]
    probabilities = model.predict_proba([read_clip(path, layout=model.layout_) for path in paths])
    assert probabilities[0].argmax() == 1
    assert_allclose(probabilities, [probabilities[0]] * len(probabilities), atol=1e-6)


@pytest.mark.parametrize(
    "title",
    [
        "{value}{one}",
        "landmark_{zero}_{value}",
        "{value}_{zero}",
        "{zero}_{value}",
        "kp{zero}{value}",
        "pose_{value}{one}",
        "PoseLandmark.{name}.{value}",
        "{value}_{name}",
        "{name}_world_{value}",
    ],
)
def test_the_columns_that_mediapipe_scripts_write(tmp_path, title):
    values = np.random.default_rng(0).uniform(0.4, 1, (3, 33, 4))
    header = [
        title.format(value=value, zero=number, one=number + 1, name=name.upper())
        for number, name in enumerate(MEDIAPIPE)
        for value in "xyzv"
    ]
    rows = [["wave", 5, *row] for row in values.reshape(3, -1).tolist()]
    path = write_rows(
        tmp_path / "a.csv", [["class", "x_offset_px" * ("{value}_" not in title), *header], *rows]
    )
    assert_array_equal(select_joints(read_clip(path).tracks, MEDIAPIPE)[0], values[..., :3])


@pytest.mark.parametrize("header", [[], [range(132)]])
def test_mediapipe_as_bare_numbers(tmp_path, header):
    values = np.random.default_rng(0).uniform(0.4, 1, (3, 33, 4))
    path = write_rows(tmp_path / "a.csv", [*header, *values.reshape(3, -1).tolist()])
    assert_array_equal(select_joints(read_clip(path).tracks, MEDIAPIPE)[0], values[..., :3])


def test_seventeen_numbered_joints_are_named_only_in_cocos_order(tmp_path):
    header = [f"{axis}{number}" for number in range(17) for axis in "xy"]
    for positions, joint in (
        (make_person(), "nose"),
        (np.roll(make_person(), 3, axis=1), "joint_0"),
    ):
        path = write_rows(tmp_path / "a.csv", [header, *positions.reshape(12, -1).tolist()])
        assert_array_equal(select_joints(read_clip(path).tracks, [joint])[0], positions[:, :1])


def test_trc_with_gaps_and_rounded_times(tmp_path):
    positions = np.random.default_rng(0).normal(size=(20, 2, 3))
    positions[3, 0] = positions[5, 1] = np.nan
    tracks = read_clip(formats.write_trc(tmp_path / "a.trc", positions, ["RWrist", "Neck"])).tracks
    assert_array_equal(select_joints(tracks, ["right_wrist", "neck"])[0], positions)
    assert tracks.fps == pytest.approx(60)
    pair = formats.write_trc(tmp_path / "b.trc", positions, ["Ana:Neck", "Ben:Neck"])
    assert read_clip(pair).tracks.individuals == ("Ana", "Ben")
    pair.write_text("\n".join(pair.read_text().splitlines()[:-5]))
    with pytest.raises(HarflowError, match="15 frames, where its header says 20"):
        read_clip(pair)


@pytest.mark.parametrize("seed", range(5))
def test_detections_are_linked_through_crossings_gaps_and_false_tracks(tmp_path, seed):
    stationary, moving, false_track = (
        make_person(60, seed=seed),
        make_person(60, 1, seed + 1) * 0.7,
        make_person(60, x=900),
    )
    moving[..., 0] += np.linspace(-100, 250, 60)[:, None]
    moving[:3] = moving[5 + 9 * seed :][:4] = false_track[2:] = np.nan
    directory = formats.write_openpose(
        tmp_path / "a", {"a": moving, "b": stationary, "c": false_track}
    )
    assert_array_equal(select_joints(read_clip(directory).tracks), [stationary, moving])


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("key", ["frame", "time"])
def test_rows_in_any_order_and_repeated(tmp_path, seed, key):
    random = np.random.default_rng(seed)
    values = random.uniform(1, 9, (15, 2))
    order = random.permutation([*range(15), *random.integers(15, size=4)])
    rows = [[frame if key == "frame" else frame / 30, *values[frame]] for frame in order]
    path = write_rows(tmp_path / "a.csv", [[key, "a_x", "a_y"], *rows])
    assert_array_equal(read_clip(path).skeleton.positions[:, 0], values)


@pytest.mark.parametrize(
    ("title", "cells", "fps", "times"),
    [
        ("time", "0 0.1 0.3", 99, [0, 0.1, 0.3]),
        ("timestamp_ms", "0 100 300", None, [0, 0.1, 0.3]),
        ("timestamp", "1700000000000 1700000000100 1700000000300", None, [0, 0.1, 0.3]),
        ("Time", "2024-05-01T10:00:00.0 2024-05-01T10:00:00.5", None, [0, 0.5]),
        ("time", "00:59.9 01:00.0", None, [59.9, 60]),
        ("time", "0 1 2", 10, [0, 0.1, 0.2]),
        ("time", "0 0 0.1 0.1 0.2", None, [0, 0.05, 0.1, 0.15, 0.2]),
        ("frame", "0 2 6", 20, [0, 0.1, 0.3]),
        ("frame", "1 2 3", 10, [0, 0.1, 0.2]),
        ("frame", "img_0.png img_10.png", 10, [0, 1]),
        ("frame,time", "0,0 1,0.1 2,0.2 3,0", None, [0, 0.1, 0.2, 0.3]),
        ("frame,fps", "0,50 1,50", None, [0, 0.02]),
    ],
)
def test_times_come_from_the_file_or_the_given_rate(tmp_path, title, cells, fps, times):
    rows = [f"{cell},{1 + count / 100},2,30,40" for count, cell in enumerate(cells.split())]
    tracks = read_csv_text(tmp_path, "\n".join([f"{title},a_x,a_y,b_x,b_y", *rows]), fps=fps)
    assert tracks.individuals == ("0",)
    assert_allclose(tracks.times, times, atol=1e-5)


@pytest.mark.parametrize(
    "names",
    ["HANDTIP_LEFT HandTipLeft lhandtip", "LBigToe lbigtoe left_big_toe", "SPINE_NAVEL SpineMid"],
)
def test_one_joint_has_one_name(names):
    assert len(set(map(normalize_joint_name, names.split()))) == 1


def test_joints_get_the_spelling_of_a_stored_model(tmp_path):
    layout = harflow.Layout(["left_handtip", "tailbase"])
    text = "HandTipLeft_x,HandTipLeft_y,tail_base_x,tail_base_y\n1,2,3,4\n1,2,3,5"
    assert read_csv_text(tmp_path, text, layout=layout).layout.joints == layout.joints
    numbered = harflow.Layout([f"landmark_{number}" for number in range(33)])
    text = "nose_x,nose_y,LWrist_x,LWrist_y\n1,2,3,4\n1,2,3,5"
    assert read_csv_text(tmp_path, text, layout=numbered).layout.joints == (
        "landmark_0",
        "landmark_15",
    )


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickled_names_of_any_protocol(protocol):
    names = [("net", joint, axis) for joint in ("nez", "épaule", "鼻") for axis in "xy"]
    assert deeplabcut.parse_pickled_names(pickle.dumps(names, protocol)) == names


def test_a_pickle_in_a_file_is_never_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    path = formats.write_deeplabcut_hdf5(
        tmp_path / "a", TWO_PEOPLE, names=pickle.dumps([Touch()], 0)
    )
    with pytest.raises(HarflowError, match="no pickle is run"):
        read_clip(path)
    assert not (tmp_path / "ran").exists()


def test_hdf5_that_is_huge_or_links_elsewhere_is_refused(tmp_path):
    other = formats.write_sleap_hdf5(tmp_path / "other", TWO_PEOPLE)
    with h5py.File(tmp_path / "huge.h5", "w") as huge, h5py.File(tmp_path / "link.h5", "w") as link:
        huge["node_names"] = link["node_names"] = np.array(COCO, "S")
        huge.create_dataset("tracks", (2, 2, 17, 10**9), "f8", chunks=(1, 1, 1, 99))
        link["tracks"] = h5py.ExternalLink(other, "tracks")
    for name, message in (("huge.h5", "the limit is"), ("link.h5", "not followed")):
        with pytest.raises(HarflowError, match=f"{name}: .*{message}"):
            read_clip(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.C3D", "C3D.*TRC"),
        ("a.bvh", "BVH.*TRC"),
        ("a.xml", "XML.*CSV"),
        ("a.harflow", "model.*predict"),
        ("a.zip", "ZIP.*extract"),
        ("a.pdf", "PDF"),
        ("a.npy", "NumPy.*CSV"),
    ],
)
def test_formats_that_are_not_read_say_what_to_export(tmp_path, name, message):
    (tmp_path / name).touch()
    for read in (read_clip, describe_file):
        with pytest.raises(HarflowError, match=f"{name}: .*{message}"):
            read(tmp_path / name)


@pytest.mark.parametrize("seed", range(40))
def test_csv_dialect_does_not_change_keypoints(tmp_path, seed):
    joints, axes = ("left_wrist", "nose", "right_hip"), "xyz"[: 2 + seed % 2]
    values = np.random.default_rng(seed).normal(size=(5, 3, len(axes))) * 10.0 ** (seed % 9 - 5)
    header = [f"{joint}_{axis}" for joint in joints for axis in axes]
    (tmp_path / "a.csv").write_bytes(perturb_rows([header, *values.reshape(5, -1).tolist()], seed))
    skeleton = read_clip(tmp_path / "a.csv").skeleton
    assert skeleton.layout.joints == joints
    assert_array_equal(skeleton.positions, values)


def test_deeplabcut_with_empty_low_confidence_and_placeholder_cells(tmp_path):
    (tmp_path / "a.csv").write_text(
        "scorer,net,net,net,net,net,net\nbodyparts,Nose,Nose,Nose,tail,tail,tail\n"
        "coords,x,y,likelihood,x,y,likelihood\nframe,,,,,,\n0,1,2,.9,3,4,.9\n1,1,2,.1,3,4,.9\n"
        "2,0,0,.9,3,4,.9\n3,,,,3,4,.9\n"
    )
    skeleton = read_clip(tmp_path / "a.csv").skeleton
    assert skeleton.layout.joints == ("nose", "tail")
    assert_array_equal(skeleton.positions[:, 0], [[1, 2], *[[np.nan] * 2] * 3])
    assert_array_equal(skeleton.positions[:, 1], [[3, 4]] * 4)


@pytest.mark.parametrize(
    "name", ["WristLeft", "LWrist", "lwrist", "Left Wrist", "LEFT_WRIST", "WRISTLEFT", "wrist.L"]
)
def test_joint_names_of_all_trackers(name):
    assert normalize_joint_name(name) == "left_wrist"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,b\n1,2\n", "no header row"),
        (b"a_x,a_y,b_x\n1,2,3\n1,2,3\n", "b has no y"),
        (b"a_x,a_y,a_x\n1,2,3\n1,2,3\n", "duplicate column"),
        (b"a_x,a_y\n1,2\n1,2\n1", "row 4.*truncated"),
        (b"a_x,a_y\n1,2\n1,2 px\n", "row 3, column a_y"),
        (b"a_x,a_y\n1,2\n1,inf\n", "not a number"),
        (b"a_x;a_y\n1.234;2,5\n1;2\n", "one decimal mark"),
        (b'a_x,a_y\n"1,204",300\n998,310\n', "1,204 in thousands"),
        (b"frame,a_x,a_y\n0,1,2\n1,1,3\n0,5,5\n1,5,6\n", "duplicate frame 0"),
        (b"frame,a_x,a_y\n0,1,2\n?,1,3\n", "row 3, column frame"),
        (b"a_x,a_y\n0,0\n1,2\n", "fewer than 2 frames"),
        (b"a_x,a_y,\x81\x8d\n1", "UTF-8"),
    ],
)
def test_bad_keypoints_name_the_cause(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(HarflowError, match=message):
        read_clip(tmp_path / "a.csv")


def test_a_layout_file_is_stored_with_the_model(tmp_path):
    (tmp_path / "layout.yaml").write_text("up: z\nrename: {P1: neck}\nbones:\n- [P1, p2]\n")
    for label, number in [(label, number) for label in "ab" for number in (1, 2)]:
        (tmp_path / label).mkdir(exist_ok=True)
        rows = f"p1_x,p1_y,p1_z,p2_x,p2_y,p2_z\n1,2,3,4,5,6\n1,2,3,4,{number},{ord(label)}\n"
        (tmp_path / label / f"{number}.csv").write_text(rows)
    dataset = harflow.load_dataset(tmp_path)
    skeleton = dataset.clips[0].skeleton
    assert skeleton.layout.bones == (("neck", "p2"),)
    assert skeleton.positions[0, 0].tolist() == [1, 3, 2]
    model = harflow.make_model("kernel").fit(dataset)
    reloaded = read_clip(tmp_path / "a/1.csv", layout=model.layout_)
    assert_array_equal(reloaded.skeleton.positions, skeleton.positions)
