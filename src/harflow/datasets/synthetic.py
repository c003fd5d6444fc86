"""Simulate articulated figures that perform actions, and render them, for the demo datasets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

LIMB_JOINTS = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
JOINTS: tuple[str, ...] = ("hip_centre", "neck", "head")
JOINTS += tuple(f"{side}_{joint}" for side in ("left", "right") for joint in LIMB_JOINTS)
CSV_HEADER = ",".join(f"{joint}_{axis}" for joint in JOINTS for axis in "xyz")
LEFT_BONES = (1, 3), (3, 4), (4, 5), (0, 6), (6, 7), (7, 8)
RIGHT_BONES = (1, 9), (9, 10), (10, 11), (0, 12), (12, 13), (13, 14)
BONES = (0, 1), (1, 2), *LEFT_BONES, *RIGHT_BONES
"""Pairs of indices into `JOINTS`, in drawing order."""
WIDTH, HEIGHT = 160, 120

Pose = dict[str, float]
"""Joint angles in radians, and `lift` in metres; all are zero at rest."""
ACTIONS: dict[str, Callable[[float, float], Pose]] = {
    "wave": lambda e, s: {"arm_out": 1.5 * e, "forearm_out": e * (1.1 + 0.5 * s)},
    "point": lambda e, s: {"arm_out": 1.3 * e, "forearm_out": 0.5 * e, "arm_forward": 0.6 * e},
    "bow": lambda e, s: {"lean": 0.9 * e, "squat": 0.25 * e},
    "squat": lambda e, s: {"squat": 0.8 * e, "lean": 0.5 * e},
    "kick": lambda e, s: {"leg_out": 0.7 * e, "arm_out": 0.3 * e},
    "jump": lambda e, s: {"lift": 0.25 * e * max(s, 0), "squat": 0.5 * e * max(-s, 0)},
}
"""Each action's pose as a function of an amplitude envelope `e` and a sinusoid `s`."""


@dataclass(frozen=True)
class Person:
    """The body, movement style and scene of one synthetic subject."""

    scales: np.ndarray
    """(4,) scale factors of the trunk, the shoulders, the arms and the legs."""
    mean_frame_count: float
    """The mean length of an action."""
    yaw: float
    """The mean rotation about the vertical axis, in radians."""
    noise: float
    """The standard deviation of the keypoint noise, in metres. It also scales the pixel noise."""
    rest_pose: Pose
    """Added to every pose."""
    background: np.ndarray
    """(height, width, 3)."""
    colour: list[int]


def sample_person(rng: np.random.Generator) -> Person:
    """Draw a random subject from `rng`."""
    ramp = np.linspace(0, 1, WIDTH)[:, None] * rng.uniform(-25, 25, 3)
    background = np.tile(rng.uniform(160, 200, 3) + ramp, (HEIGHT, 1, 1))
    for x, y, width, height in rng.integers((0, 0, 8, 8), (WIDTH, HEIGHT, 40, 40), (5, 4)):
        background[y : y + height, x : x + width] += rng.uniform(-25, 25, 3)
    return Person(
        scales=rng.uniform(0.88, 1.12, 4),
        mean_frame_count=rng.uniform(22, 44),
        yaw=rng.uniform(0.2, 0.9),
        noise=rng.uniform(0.015, 0.04),
        rest_pose={name: rng.normal(0, 0.12) for name in ("lean", "arm_out", "squat")},
        background=background,
        colour=rng.integers(10, 90, 3).tolist(),
    )


def build_pose(person: Person, pose: Pose) -> np.ndarray:
    """Return the (joints, 3) positions of `person` in `pose`: metres, y up, facing the camera."""

    def get_angle(name: str) -> float:
        return pose.get(name, 0) + person.rest_pose.get(name, 0)

    def build_bone(length: float, abduction: float, flexion: float) -> np.ndarray:
        cos = np.cos(flexion)
        x, y, z = np.sin(abduction) * cos, -np.cos(abduction) * cos, -np.sin(flexion)
        return length * np.array([x, y, z])

    trunk, shoulders, arm, leg = person.scales
    squat, up = get_angle("squat"), -build_bone(1, 0, -get_angle("lean"))
    pelvis = np.array([0, 0.86 * leg * np.cos(squat) + get_angle("lift"), 0])
    neck = pelvis + 0.52 * trunk * up
    joints = [pelvis, neck, neck + 0.2 * up]
    for side, gain in ((-1, 0), (1, 1)):  # Only the right limbs perform the action.
        abduction = side * (0.15 + gain * get_angle("arm_out"))
        flexion = gain * get_angle("arm_forward")
        shoulder = neck + np.array([side * 0.18 * shoulders, 0, 0])
        elbow = shoulder + build_bone(0.29 * arm, abduction, flexion)
        wrist = elbow + build_bone(0.27 * arm, abduction + gain * get_angle("forearm_out"), flexion)
        hip = pelvis + np.array([side * 0.1, 0, 0])
        knee = hip + build_bone(0.44 * leg, gain * get_angle("leg_out"), squat)
        ankle = knee + build_bone(0.42 * leg, gain * get_angle("leg_out"), -squat)
        joints += [shoulder, elbow, wrist, hip, knee, ankle]
    return np.array(joints)


def sample_poses(person: Person, action: str, rng: np.random.Generator) -> list[Pose]:
    """Draw the poses of one `action`, blended with a random other one so that classes overlap."""
    times = np.linspace(0, 1, round(person.mean_frame_count * rng.uniform(0.85, 1.15)))
    envelope = rng.uniform(0.7, 1.15) * np.sin(np.pi * times ** rng.uniform(0.75, 1.3))
    sinusoid = np.sin(2 * np.pi * rng.uniform(1.5, 3) * times + rng.uniform(0, 6))
    other, weight = list(ACTIONS)[rng.integers(len(ACTIONS))], rng.uniform(0, 0.8)
    poses = []
    for e, s in zip(envelope, sinusoid, strict=True):
        main, extra = ACTIONS[action](e, s), ACTIONS[other](weight * e * (other != action), s)
        poses.append({name: main.get(name, 0) + extra.get(name, 0) for name in main | extra})
    return poses


def to_camera_space(person: Person, poses: list[Pose], rng: np.random.Generator) -> np.ndarray:
    """Return the (frames, joints, 3) positions of `poses`, rotated and 3 m from the camera."""
    positions = np.array([build_pose(person, pose) for pose in poses])
    yaw = person.yaw + rng.normal(0, 0.15)
    cos, sin = np.cos(yaw), np.sin(yaw)
    translation = np.array([rng.normal(0, 0.06), 0, 3])
    return positions @ np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]]) + translation


def simulate_action(person: Person, action: str, rng: np.random.Generator) -> np.ndarray:
    """Return the noise-free (frames, joints, 3) camera-space positions of one `action`."""
    return to_camera_space(person, sample_poses(person, action, rng), rng)


def render_frame(person: Person, joints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Render the camera-space `joints` (joints, 3) as a noisy uint8 image (height, width, 3)."""
    import cv2

    noise = rng.standard_normal((HEIGHT, WIDTH, 1)) * 100 * person.noise
    frame = np.clip(person.background + noise, 0, 255).astype(np.uint8)
    pixels = (joints[:, :2] - (0, 1)) * (150, -150) / joints[:, 2:] + (WIDTH / 2, HEIGHT / 2)
    points = np.round(pixels).astype(int).tolist()
    for a, b in BONES:
        cv2.line(frame, points[a], points[b], person.colour, 9 if b == 1 else 4, cv2.LINE_AA)
    cv2.circle(frame, points[2], 6, person.colour, -1, cv2.LINE_AA)
    return frame
