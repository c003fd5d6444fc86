"""Group joints into body parts, and replace one part's movement by that of another clip."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from harflow.core import Skeleton, Tracks
from harflow.preprocessing.geometry import norm, rotate_to_heading, to_complex_plane
from harflow.preprocessing.kinematic_tree import KinematicTree, impute_skeleton, strip_side
from harflow.utils.numerics import resample_series

LIMBS = {
    "left_shoulder": "left arm",
    "right_shoulder": "right arm",
    "left_hip": "left leg",
    "right_hip": "right leg",
}
"""All descendants of one of these joints belong to its limb."""
HEAD = ("head", "nose", "eye", "eye_inner", "eye_outer", "ear", "mouth")
TRUNK = ("spine", "spine_chest", "spine_shoulder", "neck", "clavicle", "shoulder")
OTHER = "other joints"
MAX_PARTS = 8


def list_body_parts(body: KinematicTree) -> dict[str, list[int]]:
    """Group the joints of `body` into parts.

    A person has a head, a trunk and four limbs. In another body each joint is a part; if there are
    more than `MAX_PARTS`, joints are grouped by name prefix, or else by their order in the layout.

    Parameters
    ----------
    body
        The kinematic tree.

    Returns
    -------
    dict
        Each part's joint indices. A joint represents the bone that ends in it.
    """
    if any(body.joints[parent] in LIMBS for parent in body.parents[1:]):
        return _list_human_parts(body)
    joints = sorted(range(1, len(body.joints)), key=lambda joint: body.sources[joint])
    if len(joints) <= MAX_PARTS:
        return {body.joints[joint]: [joint] for joint in joints}
    by_prefix = defaultdict(list)
    for joint in joints:
        by_prefix[strip_side(body.joints[joint]).partition("_")[0]].append(joint)
    if 1 < len(by_prefix) <= MAX_PARTS:
        return dict(by_prefix)
    runs = [run.tolist() for run in np.array_split(joints, MAX_PARTS)]
    return {" to ".join(body.joints[j] for j in (run[0], *run[1:][-1:])): run for run in runs}


def _list_human_parts(body: KinematicTree) -> dict[str, list[int]]:
    """Return the head, trunk and limbs. The root and the hips belong to no part."""
    names: dict[int, str] = {}
    for joint, parent in enumerate(body.parents[1:], start=1):
        if body.joints[parent] in LIMBS:
            names[joint] = LIMBS[body.joints[parent]]
        elif strip_side(body.joints[joint]) in HEAD:
            names[joint] = "head"
        elif strip_side(body.joints[joint]) in TRUNK:
            names[joint] = "trunk"
        elif strip_side(body.joints[joint]) not in ("hip", "hip_centre"):
            names[joint] = names.get(parent, OTHER)
    order = [name for name in ("head", "trunk", *LIMBS.values(), OTHER) if name in names.values()]
    return {name: [joint for joint in names if names[joint] == name] for name in order}


def swap_body_parts(
    tracks: Tracks, donor: Tracks, parts: list[list[int]], upright: bool
) -> list[Tracks]:
    """Replace the bones of one part at a time by the donor's, rescaled and resampled.

    Parameters
    ----------
    tracks, donor
        Clips with the same layout and number of individuals. The gaps of `tracks` are preserved.
    parts
        Joint indices in the kinematic tree, from `list_body_parts`.
    upright
        Whether 2D bodies are upright, and so not filmed from above. Except for such bodies, the
        donor is first rotated to the heading of `tracks`.

    Returns
    -------
    list of Tracks
        One copy of `tracks` for each part.
    """
    results = [tracks.positions.astype(float) for _ in parts]
    for individual in range(len(tracks.individuals)):
        series = [clip.positions[:, individual] for clip in (tracks, donor)]
        frames = [np.flatnonzero(np.isfinite(points).all(axis=2).any(axis=1)) for points in series]
        if min(map(len, frames)) < 2:
            continue
        (body, target), (_, source) = (impute_skeleton(Skeleton(p, tracks.layout)) for p in series)
        source = resample_series(source, np.linspace(0, len(source) - 1, len(target)))
        target_size, source_size = (norm(body.compute_bones(p)).mean() for p in (target, source))
        source *= target_size / (source_size or 1)
        for positions, joints in zip(results, parts, strict=True):
            shifts = _compute_shifts(body, target, source, joints, upright)
            for joint, sources in enumerate(body.sources):
                if len(sources) == 1:
                    positions[frames[0], individual, sources[0]] += shifts[:, joint]
    return [replace(tracks, positions=positions) for positions in results]


def _compute_shifts(
    body: KinematicTree, target: np.ndarray, source: np.ndarray, joints: list[int], upright: bool
) -> np.ndarray:
    """Return the (frames, joints, axes) displacements when `joints` get the bones of `source`."""
    if target.shape[2] == 3 or not upright:
        # Rotate each frame in the ground plane to the least-squares fit of the anchor joints.
        anchors = [*body.find_sides("hip"), *body.find_sides("shoulder")]
        anchors = anchors or [joint for joint in range(len(body.joints)) if joint not in joints]
        planes = [to_complex_plane(points)[:, anchors] for points in (source, target)]
        first, second = (plane - plane.mean(axis=1)[:, None] for plane in planes)
        rotations = np.exp(1j * np.angle((first.conj() * second).sum(axis=1)))
        source = rotate_to_heading(source, rotations.conj()[:, None])
    change = body.compute_bones(source) - body.compute_bones(target)
    change[:, ~np.isin(np.arange(1, len(body.joints)), joints)] = 0
    return body.assemble_positions(change)
