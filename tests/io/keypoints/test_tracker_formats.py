"""What is particular to each tracker's format, and the units of time in tables."""

import json
import zipfile

import formats
import h5py
import numpy as np
import pytest
from formats import make_person, write_rows
from numpy.testing import assert_allclose, assert_array_equal

from harflow import HarflowError, Layout, read_clip
from harflow.checks.file import describe_file
from harflow.io.keypoints import joints
from harflow.io.keypoints.joints import COCO

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")


def read_positions(path, names=COCO, **options):
    """Return the positions of the joints `names`, of shape (individuals, frames, joints, axes)."""
    tracks = read_clip(path, **options).tracks
    return tracks.positions[:, :, list(map(tracks.layout.joints.index, names))].swapaxes(0, 1)


def write_dialect(path, rows, seed, separators=";\t,"):
    """Write `rows` with the separator, decimal mark, encoding and line ending of `seed`."""
    separator = separators[seed % len(separators)]
    mark = "," if seed % 2 and separator != "," else "."
    cells = [[repr(c).replace(".", mark) if type(c) is float else str(c) for c in r] for r in rows]
    text = "".join(separator.join(row) + ("\n", "\r\n")[seed % 5 < 2] for row in cells)
    path.write_bytes(text.encode(ENCODINGS[seed // 2 % 4]))
    return path


def write_workbook(path, sheets):
    """Write a minimal .xlsx file with a worksheet for each list of rows in `sheets`."""
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = f'<Relationship Id="{{0}}" Type="{kind}/{{1}}" Target="{{0}}"/>'
    names = [f"worksheets/{index}" for index in range(len(sheets))]
    entries = "".join(f'<sheet name="s{i}" sheetId="{i}" r:id="{n}"/>' for i, n in enumerate(names))
    links = "".join(link.format(name, "worksheet") for name in names)
    with zipfile.ZipFile(path, "w") as file:
        root = link.format("xl/workbook.xml", "officeDocument")
        file.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        workbook = f'<workbook xmlns:r="{kind}"><sheets>{entries}</sheets></workbook>'
        file.writestr("xl/workbook.xml", workbook)
        file.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for name, rows in zip(names, sheets, strict=True):
            cell = '<c t="inlineStr"><is><t>{}</t></is></c>'
            data = "".join(f"<row>{''.join(map(cell.format, row))}</row>" for row in rows)
            file.writestr(f"xl/{name}", f"<worksheet><sheetData>{data}</sheetData></worksheet>")
    return path


def make_positions(seed, *shape):
    """Return random positions in which a tenth of the joints are missing."""
    random = np.random.default_rng(seed)
    positions = random.uniform(1, 50, shape)
    positions[random.random(shape[:-1]) < 0.1] = np.nan
    return positions


@pytest.mark.parametrize("seed", range(4))
def test_sleap_project_prefers_the_users_instances(tmp_path, seed):
    people = {"ana": make_positions(seed, 12, 17, 2), "ben": make_positions(9, 12, 17, 2) + 300}
    by_track, by_source = make_positions(seed + 10, 2, 17, 2)
    corrections = [(3, "ana", by_track, -1), (5, "ana", by_source, 11), (5, "ben", by_track, 10)]
    path = formats.write_sleap_project(tmp_path / "a", people, corrections)
    people["ana"][3], people["ana"][5], people["ben"][5] = by_track, by_source, by_track
    assert_array_equal(read_positions(path), list(people.values()))
    with h5py.File(path, "a") as file:  # Version 3 stores a table as a group of columns.
        for name in ("points", "pred_points", "instances"):
            table = file.pop(name)[()]
            for column in table.dtype.names:
                file[f"{name}/{column}"] = table[column]
    assert_array_equal(read_positions(path), list(people.values()))


def test_keypoints_of_several_videos_are_refused(tmp_path):
    project = formats.write_sleap_project(tmp_path / "a", {"1": make_person()}, videos=[0, 1] * 6)
    rows = [["video_path", "frame_idx", "a.x", "a.y"], ["a.mp4", 0, 1, 2], ["b.mp4", 1, 1, 2]]
    header = [["scorer", "n", "n"], ["bodyparts", "a", "a"], ["coords", "x", "y"]]
    labelled = [*header, ["a.mp4/img1.png", 1, 2], ["b.mp4/img2.png", 1, 2]]
    for path in (
        project,
        write_rows(tmp_path / "b.csv", rows),
        write_rows(tmp_path / "c.csv", labelled),
    ):
        with pytest.raises(HarflowError, match=r"2 videos .*a\.mp4.*b\.mp4"):
            read_clip(path)


@pytest.mark.parametrize(
    "index", [["labeled-data/v1/img{}.png"], ["labeled-data", "v1", "img{}.png"]]
)
def test_deeplabcut_image_names_are_frame_numbers(tmp_path, index):
    levels = [("scorer", "n", "n"), ("bodyparts", "a", "a"), ("coords", "x", "y")]
    header = [[name, *[""] * (len(index) - 1), *cells] for name, *cells in levels]
    rows = [[*(cell.format(number) for cell in index), 1, 2] for number in ("0100", "0102")]
    path = write_rows(tmp_path / "a.csv", [*header, *rows])
    assert_allclose(read_clip(path, fps=10).tracks.times, [10, 10.2])


@pytest.mark.parametrize("seed", range(4))
def test_alphapose_without_tracking_sorted_as_text(tmp_path, seed):
    people = {"0": make_person(seed=seed), "1": make_person(x=400)}
    path = formats.write_alphapose(tmp_path / "a", people, is_tracked=False)
    records = np.random.default_rng(seed).permutation(json.loads(path.read_text())).tolist()
    records.sort(key=lambda record: record["image_id"])
    path.write_bytes(json.dumps(records).encode(ENCODINGS[seed]))
    assert_array_equal(read_positions(path), list(people.values()))


@pytest.mark.parametrize("names", [joints.HALPE, joints.COCO_WHOLE_BODY, joints.HALPE_WHOLE_BODY])
def test_whole_body_joints_are_named(tmp_path, names):
    poses = np.random.default_rng(len(names)).uniform(1, 9, (3, len(names), 2))
    frames = [
        {"frame_id": t, "instances": [{"keypoints": p}]} for t, p in enumerate(poses.tolist())
    ]
    assert_array_equal(read_positions(formats.write_json(tmp_path / "a", frames), names), [poses])
    rows = np.dstack([poses, np.ones(poses.shape[:2])]).reshape(3, -1).tolist()
    records = [{"image_id": frame, "keypoints": row} for frame, row in enumerate(rows)]
    assert_array_equal(read_positions(formats.write_json(tmp_path / "a", records), names), [poses])


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"people": []}, "one frame of OpenPose"),
        ({"images": []}, "neither AlphaPose's"),
        ([{"image_id": 0, "keypoints": [1, 2]}], "x, y and a score"),
        ([{"image_id": 0, "keypoints": [1, [2]]}], "list of numbers"),
        ([{"frame_id": 0, "instances": []}], "no frame has a person"),
    ],
)
def test_other_json_is_refused(tmp_path, document, message):
    with pytest.raises(HarflowError, match=message):
        read_clip(formats.write_json(tmp_path / "a", document))


@pytest.mark.parametrize("joint_count", [4, 12, 17, 18, 21])
@pytest.mark.parametrize("seed", range(8))
def test_yolo_lines_with_any_optional_values(tmp_path, seed, joint_count):
    options = seed & 1, seed >> 1 & 1, seed >> 2
    random = np.random.default_rng(seed)
    pose = random.uniform(0.1, 0.4, (joint_count, 2))
    person = pose + random.normal(0, 0.002, (4, joint_count, 2))
    people = {"1": person, "2": person + np.array([0.5, 0])}
    path = formats.write_yolo(tmp_path / "labels", people, *options)
    names = COCO if joint_count == 17 else joints.list_numbered_joints(joint_count)
    assert_array_equal(read_positions(path, names), list(people.values()))
    assert read_clip(path).tracks.individuals == (("1", "2") if options[2] else ("0", "1"))


def test_yolo_frames_count_from_one_and_boxes_are_refused(tmp_path):
    person = make_person(5)
    person[[0, 3]] = np.nan
    path = formats.write_yolo(tmp_path / "labels", {"1": person})
    assert_allclose(read_clip(path, fps=10).tracks.times, [0.1, 0.2, 0.4])
    (path / "take1_9.txt").write_text("0 0.5 0.5 0.1 0.1 0.4 0.4 0.9 0.4 0.5\n")
    with pytest.raises(HarflowError, match="from 10 to 56 values"):
        read_clip(path)
    (path / "take1_9.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    with pytest.raises(HarflowError, match="no keypoints"):
        read_clip(path)


@pytest.mark.parametrize("seed", range(8))
def test_ntu_in_any_dialect(tmp_path, seed):
    people = {"0": make_positions(seed, 6, 25, 3), "1": make_positions(9, 6, 25, 3) + 99}
    people["0"][5] = people["1"][5] = people["1"][0] = np.nan
    rows = formats.list_ntu_rows(people)
    path = write_dialect(tmp_path / "a.skeleton", rows, seed, " ;\t,")
    assert_array_equal(read_positions(path, joints.KINECT), list(people.values()))
    assert [read_clip(path, fps=fps).tracks.fps for fps in (None, 15)] == pytest.approx([30, 15])
    for damaged, message in (rows[:-9], "truncated"), (rows * 2, "follows the 6 frames"):
        with pytest.raises(HarflowError, match=message):
            read_clip(write_dialect(path, damaged, seed))


@pytest.mark.parametrize("seed", range(8))
def test_ethovision_in_any_dialect(tmp_path, seed):
    positions = make_positions(seed, 8, 3, 2)
    positions[0] = np.nan
    case = (str, str.upper, str.lower)[seed % 3]
    rows = formats.list_ethovision_rows(positions)
    rows = [[*(case(c) if isinstance(c, str) else c for c in row), ""] for row in rows]
    path = write_dialect(tmp_path / "a.txt", rows, seed)
    assert_array_equal(read_positions(path, ["center", "nose", "tail"]), [positions])
    assert_allclose(read_clip(path).tracks.times, 2 + np.arange(8) / 25)


def test_ethovision_worksheets_are_the_subjects_of_one_arena(tmp_path):
    positions = make_positions(0, 2, 8, 3, 2)
    sheets = [formats.list_ethovision_rows(positions[i], f"Subject {i + 1}") for i in range(2)]
    path = write_workbook(tmp_path / "a.xlsx", sheets)
    assert_array_equal(read_positions(path, ["center", "nose", "tail"]), positions)
    assert describe_file(path).facts["individual_names"] == ["Subject 1", "Subject 2"]
    sheets[1] = formats.list_ethovision_rows(positions[1], arena="Arena 2")
    with pytest.raises(HarflowError, match="Arena 1, Arena 2"):
        read_clip(write_workbook(path, sheets))


def test_openpose_hands_are_read_unless_the_model_has_none(tmp_path):
    path = formats.write_openpose(tmp_path / "a", {"0": make_person()})
    body = read_clip(path).tracks
    hand = np.random.default_rng(0).uniform(1, 9, (21, 3))
    for file in path.iterdir():
        (person,) = json.loads(file.read_text())["people"]
        person |= {"hand_left_keypoints_2d": [], "hand_right_keypoints_2d": hand.ravel().tolist()}
        file.write_text(json.dumps({"people": [person]}))
    expected = np.concatenate([np.full((21, 2), np.nan), hand[:, :2]])
    assert_array_equal(read_positions(path, joints.HANDS), [[expected] * 12])
    assert_array_equal(read_clip(path, layout=body.layout).tracks.positions, body.positions)
    assert len(read_clip(path, layout=Layout(joints.HANDS)).tracks.layout.joints) == 25 + 42


@pytest.mark.parametrize("has_legs", [True, False])
@pytest.mark.parametrize("order", [joints.COCO_25, joints.BODY_25B, joints.BODY_25])
def test_orders_of_25_joints_are_distinguished(tmp_path, order, has_legs):
    person = make_person(3)
    values = formats.add_confidence(person, order)
    values[:, order.index("neck"), :2], values[:, order.index("neck"), 2] = (
        person[:, 5:7].mean(1),
        1,
    )
    if not has_legs:
        values[:, list(map(order.index, COCO[13:]))], person[:, 13:] = 0, np.nan
    for frame, pose in enumerate(values):
        people = [{"pose_keypoints_2d": pose.ravel().tolist()}]
        formats.write_json(tmp_path / f"a_{frame}", {"people": people})
    assert_array_equal(read_positions(tmp_path), [person])


def test_hidden_points_at_the_origin_do_not_prevent_coco_names(tmp_path):
    person = make_person()
    person[:, 3] = np.nan
    header = [f"{axis}{number}" for number in range(17) for axis in "xy"]
    path = write_rows(tmp_path / "a.csv", [header, *np.nan_to_num(person).reshape(12, -1).tolist()])
    assert_array_equal(read_positions(path), [person])


@pytest.mark.parametrize("missing", ["", "nan"])
@pytest.mark.parametrize("title", [[], [["Take 1"], []]])
def test_leading_empty_rows_of_a_headerless_table_are_missing_frames(tmp_path, missing, title):
    values = np.random.default_rng(0).uniform(0.4, 1, (3, 33, 2))
    rows = [*title, *[[missing] * 66] * 300, *values.reshape(3, -1).tolist()]
    (positions,) = read_positions(write_rows(tmp_path / "a.csv", rows), joints.MEDIAPIPE)
    assert_array_equal(positions, [*np.full((300, 33, 2), np.nan), *values])


@pytest.mark.parametrize(
    ("title", "first", "step", "fps", "expected"),
    [
        ("time (frames)", 0, 1, 30, 30),
        ("time (frames)", 0, 2, 30, 15),
        ("time (s)", 0, 1, 30, 1),
        ("time", 0, 1, None, None),
        ("timestamp", 0, 5, 200, 200),
        ("timestamp", 0, 5, None, "add the unit"),
        ("timestamp", 0, 5, 30, "add the unit"),
        ("timestamp", 1_700_000_000_000, 5, None, 200),
        ("timestamp", 1_700_000_000_000, 1, None, 1000),
        ("timestamp", 0, 5000, None, 200),
        ("timestamp", 0, 40, None, 25),
    ],
)
def test_the_unit_of_a_time_column(tmp_path, title, first, step, fps, expected):
    rows = [[title, "a_x", "a_y"], *([first + step * row, 1, 2 + row] for row in range(9))]
    path = write_rows(tmp_path / "a.csv", rows)
    if isinstance(expected, str):
        with pytest.raises(HarflowError, match=expected):
            read_clip(path, fps=fps)
    else:
        assert read_clip(path, fps=fps).tracks.fps == pytest.approx(expected)


def test_low_likelihoods_are_named_as_the_cause(tmp_path):
    path = write_rows(tmp_path / "a.csv", [["a_x", "a_y", "a_likelihood"], *[[1, 2, 0.12]] * 3])
    with pytest.raises(HarflowError, match=r"every likelihood is under 0\.3 \(at most 0\.12\)"):
        read_clip(path)


@pytest.mark.parametrize("title", ["frame_idx", "Frame Idx", "FRAME"])
def test_sleap_slots_are_individuals_under_any_frame_title(tmp_path, title):
    people = {"ana": make_person(), "ben": make_person(x=400)}
    path = formats.write_sleap_frames_csv(tmp_path / "a", people)
    path.write_text(path.read_text().replace("frame_idx", title))
    assert_array_equal(read_positions(path), list(people.values()))
