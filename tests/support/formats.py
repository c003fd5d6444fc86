"""Write keypoints and annotations in the format of each supported tool."""

import csv
import io
import json
import pickle

import h5py
import numpy as np

from harflow.io.keypoints.joints import BODY_25, BODY_25B, COCO, MEDIAPIPE

STANDING = {
    "nose": (0, 10), "eye": (3, 7), "ear": (7, 9), "shoulder": (18, 30), "elbow": (24, 58),
    "wrist": (26, 84), "hip": (10, 88), "knee": (11, 130), "ankle": (11, 170),
}  # fmt: skip


def make_person(frames=12, action=0, seed=0, x=200):
    """(frames, COCO's joints, 2) in pixels. The action lifts one wrist, or a knee."""
    pose = np.array([STANDING[joint.split("_")[-1]] for joint in COCO], float)
    pose[[joint.startswith("right") for joint in COCO], 0] *= -1
    positions = np.random.default_rng(seed).normal(pose + np.array([x, 50]), 0.5, (frames, 17, 2))
    lifted = COCO.index(("right_wrist", "left_knee")[action])
    positions[:, lifted, 1] -= (70, 35)[action] * np.sin(np.linspace(0, np.pi, frames))
    return positions.round(3)


def write_rows(path, rows, separator=","):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return path


def perturb_rows(rows, seed):
    """Encode `rows` with a random dialect, column order, title row and blank line."""
    random = np.random.default_rng(seed)
    separator = ",;\t"[seed % 3]
    decimal_mark = "," if random.random() < 0.5 else "."
    case = [str.upper, str.title, str.lower][random.integers(3)]
    order = random.permutation(len(rows[0]) + 1)
    table = [[*map(case, rows[0]), "Remarks"], *([*row, "fine"] for row in rows[1:])]
    table = [
        [repr(c).replace(".", decimal_mark) if isinstance(c, float) else c for c in r]
        for r in table
    ]
    table = [[row[i] for i in order] for row in table]
    table.insert(random.integers(len(table) + 1), [""] * random.integers(len(order)))
    table = [["My study, 2024"]] * random.integers(2) + table
    text = io.StringIO()
    ending = ["\n", "\r\n", "\r"][random.integers(3)]
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows(table)
    return text.getvalue().encode(["utf-8", "utf-8-sig", "utf-16"][random.integers(3)])


def add_confidence(positions, joints=COCO):
    """(frames, joints, x y confidence); joints that COCO lacks are zero."""
    values = np.zeros((len(positions), len(joints), 3))
    for index, joint in enumerate(joints):
        if joint in COCO:
            values[:, index, :2], values[:, index, 2] = positions[:, COCO.index(joint)], 0.9
    return values


def flatten_poses(positions, joints=COCO):
    return add_confidence(positions, joints).reshape(len(positions), -1).tolist()


def write_harflow_csv(path, people, fps=None):
    header = ["frame", "individual", *(f"{j}_{v}" for j in COCO for v in ("x", "y", "confidence"))]
    rows = [[t, name, *row] for name in people for t, row in enumerate(flatten_poses(people[name]))]
    if fps:
        header, rows = ["time", *header], [[row[0] / fps, *row] for row in rows]
    return write_rows(path.with_suffix(".csv"), [header, *rows])


def build_deeplabcut_table(people):
    titles = [("net", n, j, v) for n in people for j in COCO for v in ("x", "y", "likelihood")]
    titles += [("net", "single", "corner", value) for value in ("x", "y", "likelihood")]
    values = np.hstack([flatten_poses(positions) for positions in people.values()])
    return titles, np.hstack([values, np.ones((len(values), 3))])


def write_deeplabcut_csv(path, people):
    titles, values = build_deeplabcut_table(people)
    levels = zip(("scorer", "individuals", "bodyparts", "coords"), *titles, strict=True)
    rows = [[frame, *row] for frame, row in enumerate(values.tolist())]
    return write_rows(path.with_suffix(".csv"), [*levels, *rows])


def write_deeplabcut_hdf5(path, people, names=None):
    titles, values = build_deeplabcut_table(people)
    rows = np.zeros(len(values), [("index", "i8"), ("values_block_0", "f8", values.shape[1])])
    rows["index"], rows["values_block_0"] = range(len(values)), values
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        table = file.create_dataset("df_with_missing/table", data=rows)
        table.parent.attrs["pandas_type"] = np.bytes_("frame_table")
        table.attrs["values_block_0_kind"] = np.bytes_(names or pickle.dumps(titles, 0))
    return path.with_suffix(".h5")


def write_deeplabcut_fixed_hdf5(path, people):
    titles, values = build_deeplabcut_table(people)
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        group = file.create_group("tracks")
        group.attrs.update(pandas_type=np.bytes_("frame"), nblocks=1, block0_items_nlevels=4)
        group["block0_values"], group["axis1"] = values, np.arange(len(values))
        for level, names in enumerate(zip(*titles, strict=True)):
            labels, codes = np.unique(np.array(names, "S"), return_inverse=True)
            group[f"block0_items_level{level}"], group[f"block0_items_label{level}"] = labels, codes
    return path.with_suffix(".h5")


def write_sleap_csv(path, people):
    header = [f"{joint}.{value}" for joint in COCO for value in ("x", "y", "score")]
    rows = [
        [name, t, 0.9, *row] for name in people for t, row in enumerate(flatten_poses(people[name]))
    ]
    header = ["track", "frame_idx", "instance.score", *header]
    return write_rows(path.with_suffix(".csv"), [header, *sorted(rows, key=lambda row: row[1])])


def write_sleap_hdf5(path, people):
    tracks = np.array(list(people.values())).transpose(0, 3, 2, 1)
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        file["tracks"], file["point_scores"] = tracks, np.full(tracks[:, 0].shape, 0.9)
        file["node_names"], file["track_names"] = np.array(COCO, "S"), np.array(list(people), "S")
    return path.with_suffix(".h5")


def write_openpose(path, people, joints=BODY_25):
    """Each frame lists its people in another order."""
    path.mkdir()
    poses = [flatten_poses(positions, joints) for positions in people.values()]
    for frame, rows in enumerate(zip(*poses, strict=True)):
        visible = [row for row in rows if not np.isnan(row).any()]
        detections = [{"person_id": [-1], "pose_keypoints_2d": row} for row in visible]
        np.random.default_rng(frame).shuffle(detections)
        (path / f"take1_{frame}_keypoints.json").write_text(json.dumps({"people": detections}))
    return path


def write_openpose_25b(path, people):
    return write_openpose(path, people, BODY_25B)


def write_joint_rows(path, people):
    rows = [
        [frame, name, number, *point]
        for name, positions in people.items()
        for frame, points in enumerate(add_confidence(positions, MEDIAPIPE).tolist())
        for number, point in enumerate(points)
    ]
    header = ["Frame", "Person ID", "Landmark_ID", "Landmark_X", "Landmark_Y", "visibility"]
    return write_rows(path.with_suffix(".csv"), [header, *rows])


def write_trc(path, positions, markers, rate=60):
    lines = [
        ["PathFileType", 4, "(X/Y/Z)", path.name],
        ["DataRate", "CameraRate", "NumFrames", "NumMarkers", "Units"],
        [rate, rate, len(positions), len(markers), "mm"],
        ["Frame#", "Time", *(cell for marker in markers for cell in (marker, "", ""))],
        ["", "", *(f"{axis}{n + 1}" for n in range(len(markers)) for axis in "XYZ")],
        [],
    ]
    for frame, pose in enumerate(positions):
        cells = ["" if np.isnan(value) else value for value in pose.ravel().tolist()]
        lines.append([frame + 1, round(frame / rate, 3), *cells])
    path.write_text("\n".join("\t".join(map(str, line)).rstrip("\t") for line in lines))
    return path


def list_detections(people):
    """Return (frame, name, pose) for each pose that has a joint, in order of frame."""
    rows = [(t, name, pose) for name in people for t, pose in enumerate(people[name])]
    return sorted((row for row in rows if np.isfinite(row[2]).any()), key=lambda row: row[0])


def write_sleap_project(path, people, corrections=(), videos=None, joints=COCO):
    """`corrections` are a user's (frame, name or None, pose, index of the prediction or -1)."""
    names = list(people)
    rows = [(t, 1, names.index(name), pose, -1) for t, name, pose in list_detections(people)]
    rows += [(t, 0, names.index(n) if n else -1, pose, i) for t, n, pose, i in corrections]
    points, instances, frames = ([], []), [], {}
    for number, (frame, kind, track, pose, source) in sorted(
        enumerate(rows), key=lambda r: r[1][0]
    ):
        start = len(points[kind])
        points[kind].extend((*np.nan_to_num(p, nan=7), np.isfinite(p[0]), 0.9) for p in pose)
        frames.setdefault(frame, []).append(len(instances))
        instances.append((number, kind, 0, track, source, start, len(points[kind])))
    frames = [(videos[t] if videos else 0, t, r[0], r[-1] + 1) for t, r in frames.items()]
    point_type = [("x", "f8"), ("y", "f8"), ("visible", "?"), ("score", "f8")]
    columns = "instance_id instance_type skeleton track from_predicted point_id_start point_id_end"
    frame_columns = "video", "frame_idx", "instance_id_start", "instance_id_end"
    metadata = {
        "nodes": [{"name": joint} for joint in reversed(joints)],
        "skeletons": [{"nodes": [{"id": index} for index in reversed(range(len(joints)))]}],
    }
    with h5py.File(path.with_suffix(".slp"), "w") as file:
        file.create_group("metadata").attrs.update(format_id=1.2, json=json.dumps(metadata))
        file["points"] = np.array([point[:3] for point in points[0]], point_type[:3])
        file["pred_points"] = np.array(points[1], point_type)
        file["instances"] = np.array(instances, [(name, "i8") for name in columns.split()])
        file["frames"] = np.array(frames, [(name, "u8") for name in frame_columns])
        file["tracks_json"] = np.array([json.dumps([0, name]) for name in names], "S")
        sources = [json.dumps({"backend": {"filename": f"/a/{name}.mp4"}}) for name in "ab"]
        file["videos_json"] = np.array(sources, "S")
    return path.with_suffix(".slp")


def write_sleap_frames_csv(path, people):
    """The individuals change their slot in each frame."""
    titles = ["track", "score", *(f"{joint}.{v}" for joint in COCO for v in ("x", "y", "score"))]
    header = ["frame_idx", *(f"inst{i}.{title}" for i in range(len(people)) for title in titles)]
    slots = [[[name, 0.9, *row] for row in flatten_poses(people[name])] for name in people]
    rows = [
        [frame, *(cell for slot in row[:: (-1) ** frame] for cell in slot)]
        for frame, row in enumerate(zip(*slots, strict=True))
    ]
    return write_rows(path.with_suffix(".csv"), [header, *rows])


def write_json(path, document):
    path.with_suffix(".json").write_text(json.dumps(document))
    return path.with_suffix(".json")


def write_alphapose(path, people, is_tracked=True):
    records = [
        {
            "image_id": f"{frame}.jpg",
            "keypoints": flatten_poses(pose[None])[0],
            "idx": int(name) if is_tracked else [0.0],
        }
        for frame, name, pose in list_detections(people)
    ]
    return write_json(path, records)


def write_mmpose(path, people):
    """Write the file of MMPose's demo scripts, which count frames from 1."""
    frames = [
        {
            "frame_id": frame,
            "instances": [
                {"keypoints": pose.tolist(), "keypoint_scores": [0.9] * len(pose)}
                for pose in poses[:: (-1) ** frame]
                if np.isfinite(pose).all()
            ],
        }
        for frame, poses in enumerate(zip(*people.values(), strict=True), start=1)
    ]
    metadata = {"keypoint_id2name": dict(enumerate(COCO))}
    return write_json(path, {"meta_info": metadata, "instance_info": frames})


def write_yolo(path, people, has_scores=True, has_confidence=False, has_ids=False):
    path.mkdir()
    for frame, name, pose in list_detections(people):
        box = *(pose.min(axis=0) + pose.max(axis=0)) / 2, *np.ptp(pose, axis=0)
        points = np.column_stack([pose, *[np.full(len(pose), 0.9)] * has_scores])
        line = [0, *box, *points.ravel(), *[0.8] * has_confidence, *[name] * has_ids]
        with (path / f"take1_{frame + 1}.txt").open("a") as file:
            print(*line, file=file)
    return path


def list_ntu_rows(people):
    """`people` have 25 joints in 3D. Their ids differ beyond the precision of a float."""
    rows = [[len(next(iter(people.values())))]]
    for poses in zip(*people.values(), strict=True):
        bodies = [(i, pose) for i, pose in enumerate(poses) if np.isfinite(pose).any()]
        rows.append([len(bodies)])
        for index, pose in bodies:
            rows += [[72057594037944738 - index, 0, 1, 1, 1, 1, 0, 0.01, -0.25, 2], [25]]
            for point in pose:
                rows.append([*np.nan_to_num(point, nan=1).tolist(), *[0.5] * 8, 0])
                rows[-1][-1] = 2 if np.isfinite(point[0]) else 0
    return rows


def list_ethovision_rows(positions, subject="Subject 1", arena="Arena 1"):
    """`positions` are (frames, centre, nose and tail, 2) at 25 fps."""
    properties = [
        ["Number of header lines:", 9],
        ["Trial name", "Trial     1"],
        ["Arena name", arena],
        ["Subject name", subject],
        ["Start time", "01/02/2024 10:00:00.120"],
        ["Video file", "C:/trials/Trial 1.mpg"],
        [""],
    ]
    points = [f"{axis} {point}" for point in ("center", "nose", "tail") for axis in "XY"]
    header = ["Trial time", "Recording time", *points, "Area", "Velocity", "In zone(Open / nose)"]
    units = ["s", "s", *["cm"] * 6, "cm²", "body lengths/s", ""]
    rows = [
        [2 + t / 25, t / 25, *("-" if np.isnan(value) else value for value in row), 20.5, "-", 1]
        for t, row in enumerate(positions.reshape(len(positions), 6).tolist())
    ]
    return [*properties, header, units, *rows]


KEYPOINT_WRITERS = (
    write_harflow_csv,
    write_deeplabcut_csv,
    write_deeplabcut_hdf5,
    write_deeplabcut_fixed_hdf5,
    write_sleap_csv,
    write_sleap_hdf5,
    write_openpose,
    write_openpose_25b,
    write_joint_rows,
    write_sleap_project,
    write_sleap_frames_csv,
    write_alphapose,
    write_mmpose,
    write_yolo,
)


def format_clock_time(seconds):
    return f"{seconds // 3600:02.0f}:{seconds % 3600 // 60:02.0f}:{seconds % 60:06.3f}"


def write_plain_table(path, events):
    return write_rows(path.with_suffix(".csv"), [("start", "end", "label"), *events])


def write_typed_table(path, events):
    rows = [(label, format_clock_time(a), f"{(b - a) * 1000:.0f}", "") for a, b, label in events]
    header = ("Behaviour", "Onset", "Duration (ms)", "Remarks")
    return write_rows(path.with_suffix(".txt"), [["Take 1"], header, *rows], ";")


def list_boris_events(events, offset=0):
    """(time, label, status), as BORIS stores them."""
    rows = [(a, label, "POINT") for a, b, label in events if a == b]
    rows += [(a, label, "START") for a, b, label in events if a < b]
    rows += [(b, label, "STOP") for a, b, label in events if a < b]
    return sorted((round(time + offset, 3), *rest) for time, *rest in rows)


def write_boris_tabular_7(path, events):
    above = [("Observation id", "one"), (), ("Player #1", "/a/take1.avi"), ("Time offset (s)", 5)]
    header = ("Time", "Media file path", "Subject", "Behavior", "Comment", "Status")
    rows = [
        (t, "/a/take1.avi", "", label, "", status)
        for t, label, status in list_boris_events(events, 5)
    ]
    return write_rows(path.with_suffix(".csv"), [*above, header, *rows])


BORIS_8 = ("Observation id", "Source", "Time offset (s)", "Media duration (s)", "Subject")
OBSERVED = ("one", "player #1:/a/take1.avi", 0, 9000, "No focal subject")


def write_boris_tabular_8(path, events):
    header = (*BORIS_8, "Behavior", "Behavior type", "Time", "Media file name")
    rows = [
        (*OBSERVED, label, status, t, "take1.avi") for t, label, status in list_boris_events(events)
    ]
    return write_rows(path.with_suffix(".tsv"), [header, *rows], "\t")


def write_boris_aggregated(path, events):
    header = (*BORIS_8, "Behavior", "Behavior type", "Start (s)", "Stop (s)", "Media file name")
    kinds = ["POINT" if a == b else "STATE" for a, b, _ in events]
    rows = [(*OBSERVED, e[2], kind, *e[:2], "a") for e, kind in zip(events, kinds, strict=True)]
    return write_rows(path.with_suffix(".csv"), [header, *rows])


def make_observation(events, *media, subject="", length=9000):
    coded = [[time, subject, label, "", ""] for time, label, _ in list_boris_events(events)]
    lengths = dict.fromkeys(media, length)
    return {"file": {"1": media}, "events": coded, "media_info": {"length": lengths}}


def write_boris_project(path, events, observations=None):
    types = {label: "Point event" if a == b else "State event" for a, b, label in events}
    ethogram = {i: {"code": code, "type": types[code]} for i, code in enumerate(types)}
    observations = observations or {"one": make_observation(events, "/a/take1.avi")}
    project = {"behaviors_conf": ethogram, "observations": observations}
    path.with_suffix(".boris").write_text(json.dumps(project))
    return path.with_suffix(".boris")


def make_aligned_annotation(name, first, second, label):
    return (
        f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{name}" TIME_SLOT_REF1="{first}" '
        f'TIME_SLOT_REF2="{second}"><ANNOTATION_VALUE>{label}</ANNOTATION_VALUE>'
        "</ALIGNABLE_ANNOTATION></ANNOTATION>"
    )


def write_eaf(path, events, more_tiers="", origin=0):
    times = [round(time * 1000) - origin for event in events for time in event[:2]]
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{i}" TIME_VALUE="{t}"/>' for i, t in enumerate(times)
    )
    tier = "".join(
        make_aligned_annotation(f"a{i}", f"t{2 * i}", f"t{2 * i + 1}", e[2])
        for i, e in enumerate(events)
    )
    path.with_suffix(".eaf").write_text(
        '<?xml version="1.0" encoding="UTF-8"?><ANNOTATION_DOCUMENT><HEADER>'
        f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///take1.mp4" TIME_ORIGIN="{origin}"/></HEADER>'
        f'<TIME_ORDER>{slots}<TIME_SLOT TIME_SLOT_ID="unset"/></TIME_ORDER>{more_tiers}'
        f'<TIER TIER_ID="action">{tier}</TIER></ANNOTATION_DOCUMENT>',
        "utf-8",
    )
    return path.with_suffix(".eaf")


def write_elan_text(path, events):
    rows = [["#file:///take1.mp4 -- offset: 0, duration: 00:10:00.000 / 600.000 / 600000"]]
    for a, b, label in events:
        times = [form for t in (a, b, round(b - a, 3)) for form in (format_clock_time(t), t)]
        rows.append(["action", "", *times, label])
    return write_rows(path.with_suffix(".txt"), rows, "\t")


def write_elan_milliseconds(path, events):
    rows = [["action", round(a * 1000), round(b * 1000), label] for a, b, label in events]
    return write_rows(path.with_suffix(".txt"), rows, "\t")


def write_elan_tier_columns(path, events):
    header = ("Begin Time - hh:mm:ss.ms", "Begin Time - msec", "End Time - msec", "action", "other")
    rows = [
        (format_clock_time(a), round(a * 1000), round(b * 1000), label, "")
        for a, b, label in events
    ]
    return write_rows(path.with_suffix(".txt"), [header, *rows], "\t")


ANNOTATION_WRITERS = (
    write_plain_table,
    write_typed_table,
    write_boris_tabular_7,
    write_boris_tabular_8,
    write_boris_aggregated,
    write_boris_project,
    write_eaf,
    write_elan_text,
    write_elan_milliseconds,
    write_elan_tier_columns,
)
