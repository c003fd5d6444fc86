"""Build a kinematic tree from a layout's joint names, and map tracked joints onto it."""

import re
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from harflow.core import HarflowError, Layout, Skeleton
from harflow.preprocessing.imputation import interpolate_gaps

TRUNK = ("hip_centre", "spine", "spine_chest", "spine_shoulder", "neck", "head", "nose")
"""The parent of each is the nearest earlier one that the layout has."""
PARENT_CANDIDATES = {
    "clavicle": ("spine_chest", "neck"),
    "shoulder": ("clavicle", "spine_shoulder", "neck"),
    "elbow": ("shoulder",),
    "wrist": ("elbow", "shoulder"),
    **dict.fromkeys(("hand", "thumb", "index", "pinky"), ("wrist", "elbow")),
    "hand_tip": ("hand", "wrist"),
    "knee": ("hip",),
    "ankle": ("knee", "hip"),
    **dict.fromkeys(("foot", "heel", "foot_index", "big_toe", "small_toe"), ("ankle",)),
    **dict.fromkeys(("eye", "eye_inner", "eye_outer", "ear", "mouth"), ("nose", "head", "neck")),
}
"""The possible parents of other joints, in order of preference. The default is the root."""


@dataclass(frozen=True)
class KinematicTree:
    """A layout as a tree. Joint 0 is the root, and parents precede their children.

    Attributes
    ----------
    joints
        The joint names, including virtual joints such as the midpoint of the hips.
    parents
        Each joint's parent index. The root is its own parent.
    sources
        For each joint, the indices of the layout's joints whose mean it is.
    """

    joints: tuple[str, ...]
    parents: tuple[int, ...]
    sources: tuple[tuple[int, ...], ...]

    def find_sides(self, name: str) -> list[int]:
        """Return the indices of the left and the right joint `name`; empty if either is absent."""
        pair = [f"left_{name}", f"right_{name}"]
        return [self.joints.index(j) for j in pair] if set(pair) <= set(self.joints) else []

    @cached_property
    def opposite(self) -> list[int]:
        """Each joint's index after mirroring."""
        swapped = {"left": "right", "right": "left"}
        names = [re.sub("^(left|right)(?=_)", lambda m: swapped[m[0]], j) for j in self.joints]
        return [self.joints.index(n) if n in self.joints else i for i, n in enumerate(names)]

    @cached_property
    def from_layout(self) -> np.ndarray:
        """`sources` as a (joints, layout joints) matrix of weights."""
        weights = np.zeros((len(self.joints), max(map(max, self.sources)) + 1))
        for joint, sources in enumerate(self.sources):
            weights[joint, list(sources)] = 1 / len(sources)
        return weights

    def find_joint(self, *names: str) -> int:
        """Return the index of the first of `names` that the tree has, or else 0 for the root."""
        return next((self.joints.index(name) for name in names if name in self.joints), 0)

    def compute_bones(self, positions: np.ndarray) -> np.ndarray:
        """Map (..., joints, axes) `positions` to (..., joints - 1, axes) parent-child vectors."""
        return positions[..., 1:, :] - positions.take(self.parents[1:], axis=-2)

    def assemble_positions(self, bones: np.ndarray) -> np.ndarray:
        """Map (frames, joints - 1, axes) `bones` back to positions, with the root at the origin."""
        positions = np.zeros((len(bones), len(self.joints), bones.shape[-1]))
        for joint, parent in enumerate(self.parents[1:], start=1):
            positions[:, joint] = positions[:, parent] + bones[:, joint - 1]
        return positions


def strip_side(joint: str) -> str:
    """Return the name `joint` without its `left_` or `right_` prefix."""
    return joint.removeprefix("left_").removeprefix("right_")


@cache
def reduce_tree(
    body: KinematicTree, root: int, parts: tuple[str, ...]
) -> tuple[KinematicTree, list[int]]:
    """Extract a smaller tree, in which a joint's parent is its nearest retained ancestor.

    Parameters
    ----------
    body
        The full tree.
    root
        The index of the new root in `body`.
    parts
        The names of the other joints to retain, without their sides.

    Returns
    -------
    tree : KinematicTree
    indices : list of int
        The indices of its joints in `body`.
    """
    matches = [i for i, name in enumerate(body.joints) if strip_side(name) in parts and i != root]
    indices, parents = [root, *matches], [0]
    for joint in matches:
        parent = body.parents[joint]
        while parent and parent not in indices:
            parent = body.parents[parent]
        parents.append(indices.index(parent) if parent in indices else 0)
    names = tuple(body.joints[i] for i in indices)
    return KinematicTree(names, tuple(parents), tuple(body.sources[i] for i in indices)), indices


@cache
def build_tree(layout: Layout) -> KinematicTree:
    """Build the tree of a layout from its bones or, if it lists none, from its joint names.

    Parameters
    ----------
    layout
        Its bones may be listed in any order and direction. The first starts at the root.

    Returns
    -------
    KinematicTree
        Without bones, a missing hip centre or neck is added as a midpoint, and the root of a body
        without trunk joints is its centroid.

    Raises
    ------
    HarflowError
        If `layout` has fewer than 2 joints.
    """
    sources: dict[str, tuple[int, ...]] = {joint: (i,) for i, joint in enumerate(layout.joints)}
    if len(sources) < 2:
        raise HarflowError(f"a skeleton needs at least 2 joints, and the layout has {len(sources)}")
    if not layout.bones:
        for name, part, synonym in (("hip_centre", "hip", "spine"), ("neck", "shoulder", "neck")):
            ends = sources.get(f"left_{part}", ()) + sources.get(f"right_{part}", ())
            if len(ends) == 2 and not {name, synonym} & set(sources):
                sources[name] = ends
    root = layout.bones[0][0] if layout.bones else next((j for j in TRUNK if j in sources), None)
    if root is None:
        root = "(centroid)"
        sources[root] = tuple(range(len(layout.joints)))
    bones = layout.bones or [(_find_parent(j, set(sources), root), j) for j in sources if j != root]
    queue, parents = [root], [0]
    for index, joint in enumerate(queue):  # Breadth-first search.
        children = sorted({end for bone in bones if joint in bone for end in bone} - set(queue))
        if joint == queue[-1] and not children:  # Attach a disconnected joint to the root.
            index, children = 0, sorted(set(sources) - set(queue))[:1]
        queue += children
        parents += [index] * len(children)
    return KinematicTree(tuple(queue), tuple(parents), tuple(sources[joint] for joint in queue))


def _find_parent(joint: str, joints: set[str], root: str) -> str:
    if joint in TRUNK:
        candidates = list(reversed(TRUNK[: TRUNK.index(joint)]))
    else:
        side, part = joint.removesuffix(strip_side(joint)), strip_side(joint)
        candidates = [p if p in TRUNK else side + p for p in PARENT_CANDIDATES.get(part, ())]
    return next((candidate for candidate in candidates if candidate in joints), root)


def impute_skeleton(skeleton: Skeleton) -> tuple[KinematicTree, np.ndarray]:
    """Map a skeleton onto its kinematic tree and fill its gaps.

    Parameters
    ----------
    skeleton
        One individual, with NaN for missing joints.

    Returns
    -------
    body : KinematicTree
    positions : ndarray
        (frames, joints, axes) without the empty frames. Gaps are interpolated linearly, and a joint
        that is never visible coincides with its parent.

    Raises
    ------
    HarflowError
        If fewer than 2 frames have a visible joint.
    """
    body = build_tree(skeleton.layout)
    tracked = np.array(skeleton.positions, dtype=float)
    if len(tracked) > 1 and np.isfinite(tracked).all():
        return body, body.from_layout @ tracked
    visible = np.isfinite(tracked).all(axis=2)
    occupied, ever_visible = visible.any(axis=1), visible.any(axis=0)
    if occupied.sum() < 2:
        raise HarflowError("fewer than 2 frames show a person")
    tracked = interpolate_gaps(tracked[occupied], visible[occupied])
    positions = np.empty((len(tracked), len(body.joints), tracked.shape[2]))
    for joint, (parent, sources) in enumerate(zip(body.parents, body.sources, strict=True)):
        available = [source for source in sources if ever_visible[source]]
        if len(available) == 1:
            positions[:, joint] = tracked[:, available[0]]
        elif available or joint == 0:
            positions[:, joint] = tracked[:, available or ever_visible].mean(axis=1)
        else:
            positions[:, joint] = positions[:, parent]
    return body, positions
