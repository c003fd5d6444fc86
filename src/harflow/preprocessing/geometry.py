"""Vectors, rotations and rigid motions, vectorized over any leading axes.

A rotation is a unit quaternion (x, y, z, w). A rigid motion is a rotation and a translation.
The ground plane is x and z in 3D, and the image plane in 2D.
"""

import numpy as np

X_AXIS = np.array([1.0, 0.0, 0.0])
NEXT_AXIS = np.array([1, 2, 0])
EPSILON = 1e-9
Motion = tuple[np.ndarray, np.ndarray]
"""(..., 4) rotations and (..., 3) translations."""


def compute_length(vectors: np.ndarray) -> np.ndarray:
    """Return the (...) Euclidean lengths of `vectors`, (..., axes)."""
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def norm(vectors: np.ndarray) -> np.ndarray:
    """Return the (..., 1) Euclidean lengths of `vectors`, (..., axes)."""
    return compute_length(vectors)[..., None]


def to_unit(vectors: np.ndarray) -> np.ndarray:
    """Scale `vectors`, (..., axes), to length 1. A zero vector stays zero."""
    lengths = norm(vectors)
    return vectors / np.where(lengths > 0, lengths, 1)


def compute_cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return `np.cross(first, second)`, in a quarter of its time on the few vectors of a clip."""
    shifted = first * second.take(NEXT_AXIS, axis=-1) - second * first.take(NEXT_AXIS, axis=-1)
    return np.asarray(shifted.take(NEXT_AXIS, axis=-1))


def to_complex_plane(vectors: np.ndarray) -> np.ndarray:
    """Return the ground plane's coordinates of `vectors`, (..., axes), as (...) complex numbers."""
    return vectors[..., 0] + 1j * vectors[..., -1]


def rotate_to_heading(vectors: np.ndarray, heading: np.ndarray) -> np.ndarray:
    """Rotate `vectors`, (..., axes), so that the (...) complex unit `heading` points along +x."""
    plane = to_complex_plane(vectors) * heading.conj()
    rotated = vectors.copy()
    rotated[..., 0], rotated[..., -1] = plane.real, plane.imag
    return rotated


def rotate_to_x(positions: np.ndarray, across: np.ndarray, depth: int) -> np.ndarray:
    """Rotate poses about the vertical axis until `across` points along +x.

    Parameters
    ----------
    positions
        (frames, joints, 3).
    across
        (3,), or (frames, 3) for one rotation in each frame.
    depth
        The index of the horizontal axis other than x.

    Returns
    -------
    ndarray
        The rotated copy of `positions`.
    """
    angle = np.arctan2(across[..., depth], across[..., 0])[..., None]
    cosine, sine, rotated = np.cos(angle), np.sin(angle), positions.copy()
    rotated[..., 0] = cosine * positions[..., 0] + sine * positions[..., depth]
    rotated[..., depth] = cosine * positions[..., depth] - sine * positions[..., 0]
    return rotated


def align_vectors(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the smallest rotation from `start` to `end`; the identity if either has length 0.

    For opposite vectors any perpendicular axis is valid. The one returned is also perpendicular to
    the coordinate axis along which `start` is smallest.
    """
    start, end = np.broadcast_arrays(to_unit(start), to_unit(end))
    half = start + end
    quaternion = np.concatenate([np.cross(start, half), norm(half) ** 2 / 2], axis=-1)
    quaternion[compute_length(start) * compute_length(end) == 0] = (0, 0, 0, 1)
    opposite = (compute_length(half) < EPSILON) & (compute_length(start) > 0)
    minor_axes = np.eye(3)[np.abs(start[opposite]).round(6).argmin(axis=-1)]
    quaternion[opposite] = np.pad(np.cross(start[opposite], minor_axes), ((0, 0), (0, 1)))
    return to_unit(quaternion)


def _apply_rotation(rotation: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    doubled = 2 * np.cross(rotation[..., :3], vectors)
    return vectors + rotation[..., 3:] * doubled + np.cross(rotation[..., :3], doubled)


def _compose_rotations(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Return the rotation that applies `inner`, then `outer`."""
    a, b, aw, bw = outer[..., :3], inner[..., :3], outer[..., 3:], inner[..., 3:]
    w = aw * bw - (a * b).sum(axis=-1, keepdims=True)
    return np.concatenate([aw * b + bw * a + np.cross(a, b), w], axis=-1)


def normalize_quaternion_sign(rotation: np.ndarray) -> np.ndarray:
    """Return whichever of ±`rotation` has w >= 0, so that the sign depends on no earlier frame."""
    return np.where(rotation[..., 3:] < -EPSILON, -rotation, rotation)


def compute_twist(motion: Motion) -> np.ndarray:
    """Return the (..., 6) twist [ω; V⁻¹t] of `motion`: the logarithm in SE(3)."""
    rotation, shift = normalize_quaternion_sign(motion[0]), motion[1]
    axis = to_unit(rotation[..., :3])
    half_angle = np.arctan2(norm(rotation[..., :3]), rotation[..., 3:])
    tangent = np.cross(axis, shift)
    coefficient = 1 - np.cos(half_angle) / np.sinc(half_angle / np.pi)
    velocity = shift - half_angle * tangent + coefficient * np.cross(axis, tangent)
    return np.concatenate([2 * half_angle * axis, velocity], axis=-1)


def from_twist(twist: np.ndarray) -> Motion:
    """Return the motion of a (..., 6) `twist`: the exponential, which inverts `compute_twist`."""
    axis, angle, velocity = to_unit(twist[..., :3]), norm(twist[..., :3]), twist[..., 3:]
    tangent = np.cross(axis, velocity)
    shift = velocity + np.sin(angle / 2) * np.sinc(angle / (2 * np.pi)) * tangent
    shift += (1 - np.sinc(angle / np.pi)) * np.cross(axis, tangent)
    return np.concatenate([axis * np.sin(angle / 2), np.cos(angle / 2)], axis=-1), shift


def compute_relative_motion(
    start1: np.ndarray, bone1: np.ndarray, start2: np.ndarray, bone2: np.ndarray
) -> Motion:
    """Express bone 2 in the coordinates in which bone 1 starts at the origin and points along +x.

    Parameters
    ----------
    start1, start2
        (..., 3) start points of the bones.
    bone1, bone2
        (..., 3) vectors from start to end.

    Returns
    -------
    Motion
        The rigid motion that maps the x axis onto bone 2.
    """
    local = align_vectors(bone1, X_AXIS)
    rotation = align_vectors(X_AXIS, _apply_rotation(local, bone2))
    return rotation, _apply_rotation(local, start2 - start1)


def resample_motions(motions: Motion, frames: int) -> Motion:
    """Resample along axis 0 by screw-motion interpolation, whose rotations follow the geodesic.

    Parameters
    ----------
    motions
        At least 2 frames.
    frames
        The number of evenly spaced output frames.

    Returns
    -------
    Motion
        (frames, ..., 4) rotations and (frames, ..., 3) translations.
    """
    rotation, shift = motions
    times = np.linspace(0, len(rotation) - 1, frames)
    lower = np.minimum(times.astype(int), len(rotation) - 2)
    inverse = rotation[:-1] * (-1, -1, -1, 1)
    step_shifts = _apply_rotation(inverse, np.diff(shift, axis=0))
    twists = compute_twist((_compose_rotations(inverse, rotation[1:]), step_shifts))
    fractions = (times - lower).reshape(-1, *[1] * (twists.ndim - 1))
    step_rotation, step_shift = from_twist(fractions * twists[lower])
    shift = shift[lower] + _apply_rotation(rotation[lower], step_shift)
    return _compose_rotations(rotation[lower], step_rotation), shift
