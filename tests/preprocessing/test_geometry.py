"""Seeded properties of the geometry, against scipy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm, logm
from scipy.spatial.transform import Rotation, Slerp

from harflow.preprocessing import geometry

seeds = pytest.mark.parametrize("seed", range(8))


def to_matrix(rotation, shift):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_quat(rotation).as_matrix(), shift
    return matrix


def to_twist_matrix(twist):
    matrix = np.zeros((4, 4))
    matrix[:3, :3], matrix[:3, 3] = np.cross(np.eye(3), twist[:3]), twist[3:]
    return matrix


@seeds
def test_align_vectors_returns_the_smallest_rotation(seed):
    start, end = np.random.default_rng(seed).normal(size=(2, 3))
    expected, _ = Rotation.align_vectors([end], [start])
    actual = Rotation.from_quat(geometry.align_vectors(start[None], end[None])[0])
    assert (actual * expected.inv()).magnitude() < 1e-7


@seeds
@pytest.mark.parametrize("perturbation", [0, 1e-13, 1e-7, 1e-4])
@pytest.mark.parametrize("sign", [1, -1])
def test_parallel_and_opposite_bones(seed, perturbation, sign):
    random = np.random.default_rng(seed)
    start = np.vstack([np.eye(3), -np.eye(3), random.normal(size=(20, 3))])
    end = sign * 2 * start + perturbation * random.normal(size=start.shape)
    rotated = Rotation.from_quat(geometry.align_vectors(start, end)).apply(start)
    assert_allclose(geometry.to_unit(rotated), geometry.to_unit(end), atol=1e-6)


def test_zero_length_bone_gives_the_identity():
    bones = np.array([[0.0, 0, 0], [1, 2, 3], [0, 0, 0]])
    assert_allclose(geometry.align_vectors(bones, bones[[1, 0, 0]]), [[0, 0, 0, 1]] * 3)


@seeds
@pytest.mark.parametrize("angle", [0, 1e-9, 0.3, 2, 3.1])
def test_twists_agree_with_matrix_exponential_and_logarithm(seed, angle):
    axis, velocity = np.random.default_rng(seed).normal(size=(2, 3))
    twist = np.concatenate([angle * geometry.to_unit(axis), velocity])
    rotation, shift = geometry.from_twist(twist)
    assert_allclose(to_matrix(rotation, shift), expm(to_twist_matrix(twist)), atol=1e-9)
    for sign in (1, -1):
        actual = to_twist_matrix(geometry.compute_twist((sign * rotation, shift)))
        assert_allclose(actual, logm(to_matrix(rotation, shift)).real, atol=1e-7)


@seeds
def test_resampling_follows_the_geodesic_and_the_screw(seed):
    rotations = Rotation.random(2, seed)
    shifts = np.random.default_rng(seed).normal(size=(2, 3))
    rotated, translations = geometry.resample_motions(
        (rotations.as_quat() * [[1], [-1]], shifts), 5
    )
    times = np.linspace(0, 1, 5)
    errors = Rotation.from_quat(rotated) * Slerp([0, 1], rotations)(times).inv()
    assert errors.magnitude().max() < 1e-7
    first, last = map(to_matrix, rotations.as_quat(), shifts, strict=False)
    for time, rotation, shift in zip(times, rotated, translations, strict=True):
        expected = first @ expm(time * logm(np.linalg.inv(first) @ last).real)
        assert_allclose(to_matrix(rotation, shift), expected, atol=1e-7)


@seeds
def test_relative_motion_maps_the_x_axis_onto_the_second_bone(seed):
    start1, bone1, start2, bone2 = np.random.default_rng(seed).normal(size=(4, 1, 3))
    rotation, shift = geometry.compute_relative_motion(start1, bone1, start2, bone2)
    local, _ = Rotation.align_vectors([[1, 0, 0]], bone1)
    assert_allclose(shift, local.apply(start2 - start1), atol=1e-7)
    expected = geometry.to_unit(local.apply(bone2))
    assert_allclose(Rotation.from_quat(rotation).apply([1, 0, 0]), expected, atol=1e-7)
