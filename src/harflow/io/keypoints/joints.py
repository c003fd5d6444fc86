"""Canonical joint names, and the joint orders of MediaPipe, COCO, OpenPose, Halpe and Kinect."""

import re
from functools import lru_cache

_SIDES = {"left": "left", "l": "left", "right": "right", "r": "right"}
_COMPOUNDS = "hand_tip big_toe small_toe foot_index eye_inner eye_outer spine_chest spine_shoulder"
"""Parts that some trackers write as one word."""
_PARTS = {
    **{part.replace("_", ""): part for part in _COMPOUNDS.split()},
    **dict.fromkeys(("hipcentre", "hipcenter", "midhip", "spinebase", "pelvis"), "hip_centre"),
    **dict.fromkeys(("spinemid", "spinenavel", "spinenaval", "torso"), "spine"),
    **dict.fromkeys(("shouldercenter", "shouldercentre"), "neck"),
}
"""The canonical name of each compound and synonym, keyed without underscores."""
_PAIRED = (
    "shoulder|elbow|wrist|hand|hip|knee|ankle|foot|eye|ear|heel|thumb|index|pinky|mouth|clavicle|"
    "bigtoe|smalltoe|handtip|footindex|eyeinner|eyeouter"
)
_SIDE_AND_PART = re.compile(rf"(left|right|l|r)({_PAIRED})|({_PAIRED})(left|right)")
_PREFIX = re.compile(r"(pose_?)?landmarks?_(?=[a-z])|pose_(?=[a-z])")
"""What scripts prepend to MediaPipe's names, as in `PoseLandmark.NOSE`."""


def _list_pairs(*parts: str) -> tuple[str, ...]:
    return tuple(f"{side}_{part}" for part in parts for side in ("left", "right"))


def _list_by_side(*parts: str, sides: tuple[str, str] = ("left", "right")) -> tuple[str, ...]:
    return tuple(f"{side}_{part}" for side in sides for part in parts)


_ARM, _LEG = ("shoulder", "elbow", "wrist"), ("hip", "knee", "ankle")
_FOOT = ("big_toe", "small_toe", "heel")
COCO = ("nose", *_list_pairs("eye", "ear", *_ARM, *_LEG))
MEDIAPIPE = (
    "nose",
    *_list_by_side("eye_inner", "eye", "eye_outer"),
    *_list_pairs("ear", "mouth", *_ARM, "pinky", "index", "thumb", *_LEG, "heel", "foot_index"),
)
FEET = _list_by_side(*_FOOT)
_OPENPOSE_ARMS = ("neck", *_list_by_side(*_ARM, sides=("right", "left")))
_OPENPOSE_LEGS = _list_by_side(*_LEG, sides=("right", "left"))
_OPENPOSE_FACE = ("right_eye", "left_eye", "right_ear", "left_ear")
BODY_25 = ("nose", *_OPENPOSE_ARMS, "hip_centre", *_OPENPOSE_LEGS, *_OPENPOSE_FACE, *FEET)
BODY_25B = (*COCO, "neck", "head", *FEET)
BODY_18 = ("nose", *_OPENPOSE_ARMS, *_OPENPOSE_LEGS, *_OPENPOSE_FACE)
BODY_15 = ("head", *_OPENPOSE_ARMS, *_OPENPOSE_LEGS, "spine")
HALPE = (*COCO, "head", "neck", "hip_centre", *_list_pairs(*_FOOT))
COCO_25 = (*COCO[:5], "neck", *COCO[5:13], "hip_centre", *COCO[13:], *FEET)
HANDS = _list_by_side(*(f"hand_{number}" for number in range(21)))
"""Each hand's wrist, and then 4 points for each finger from the thumb."""
_FACE = tuple(f"face_{number}" for number in range(68))
COCO_WHOLE_BODY = (*COCO, *FEET, *_FACE, *HANDS)
HALPE_WHOLE_BODY = (*HALPE, *_FACE, *HANDS)
KINECT = (
    *("hip_centre", "spine", "neck", "head"),
    *_list_by_side(*_ARM, "hand"),
    *_list_by_side(*_LEG, "foot"),
    "spine_shoulder",
    *_list_by_side("hand_tip", "thumb"),
)


def list_numbered_joints(count: int) -> tuple[str, ...]:
    """Return the names of `count` joints in an unknown order."""
    return tuple(f"joint_{number}" for number in range(count))


@lru_cache(4096)
def normalize_joint_name(name: str) -> str:
    """Return the canonical `name`: `WristLeft`, `LWrist` and `Left Wrist` are `left_wrist`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    joined = "_".join(re.findall(r"[^\s_.\-]+", spaced.casefold()))
    if (prefix := _PREFIX.match(joined)) and not re.search("[0-9]", joined):
        joined = joined[prefix.end() :]
    words = joined.split("_")
    sides = [_SIDES[word] for word in words if word in _SIDES]
    part = "_".join(word for word in words if word not in _SIDES)
    if not sides and (match := _SIDE_AND_PART.fullmatch(remove_underscores(part))):
        sides, part = [_SIDES[match[1] or match[4]]], match[2] or match[3]
    return "_".join([*sides, _PARTS.get(remove_underscores(part), part)]).strip("_")


def remove_underscores(name: str) -> str:
    """Remove underscores from `name`, except between digits, so `1_12` and `11_2` stay distinct."""
    return re.sub(r"(?<![0-9])_|_(?![0-9])", "", name)
