"""Each video model learns from synthetic people, and is right about others that it never saw."""

from itertools import product

import cv2
import numpy as np
import pytest

import harflow

FRAMES = 10
SIZES = {"width": 38, "height": 36, "frames": 5, "cliques": 2}
STEADY = np.linspace(-1, 1, FRAMES)
MOVES = {
    "raise": (np.zeros(FRAMES), -STEADY),
    "lower": (np.zeros(FRAMES), STEADY),
    "swing": (np.cos(np.pi * STEADY), np.zeros(FRAMES)),
}
"""Raising and lowering show the same frames, so only their order tells them apart."""
JOINTS = ["hip_centre", "neck", "head", "left_wrist", "right_wrist"]


def render_video(move, subject, random):
    """Draw `move` with a background, position and size that depend on `subject`."""
    appearance = np.random.default_rng(subject)
    background = cv2.GaussianBlur(appearance.uniform(0, 140, (48, 64)), (0, 0), 2)
    centre = np.array([32, 24]) + appearance.uniform(-3, 3, 2) + random.uniform(-1, 1, 2)
    radius, amplitude = int(appearance.integers(5, 8)), random.uniform(10, 14)
    centres = np.rint(centre + amplitude * np.transpose(MOVES[move])).astype(int).tolist()
    frames = [cv2.circle(background.copy(), point, radius, 230, -1) for point in centres]
    return random.normal(frames, 2).astype(np.uint8)


def make_tracks(move, random):
    body = [(0, 1, 0), (0, 1.5, 0), (0, 1.7, 0), (-0.4, 1.2, 0), (0.4, 1.2, 0)]
    positions = random.normal(body, 0.01, (FRAMES, 5, 3))
    positions[:, 4, :2] += 0.3 * np.transpose(MOVES[move])
    return harflow.Tracks.from_numpy(positions, JOINTS)


def measure_accuracy(model, make_inputs, labels):
    """On subjects 4 to 7, after training on subjects 0 to 3."""
    random = np.random.default_rng(0)

    def make_clips(subjects):
        return [
            harflow.Clip(
                f"{label} {subject}", label, subject, **make_inputs(label, subject, random)
            )
            for subject, label in product(subjects, labels)
        ]

    training, held_out = make_clips(range(4)), make_clips(range(4, 8))
    model.fit(training)
    return np.mean(model.predict(held_out) == [clip.label for clip in held_out])


@pytest.mark.parametrize("name", ["clique", "clique-tuned", "backbone"])
def test_a_video_model_beats_chance_on_new_subjects(name, weights):
    settings = {
        "clique": SIZES | {"epochs": 30, "finetune_epochs": 5},
        "clique-tuned": SIZES | {"epochs": 20, "batch_size": 4},
        "backbone": {"weights": str(weights)},
    }
    model = harflow.make_model(name, **settings[name])
    accuracy = measure_accuracy(
        model, lambda move, *rest: {"video": render_video(move, *rest)}, MOVES
    )
    assert accuracy >= 10 / 12  # Guessing gets there once in 1,800 tries.


def test_fusion_needs_both_its_halves_on_new_subjects(weights):
    """The video shows one half of the label and the skeleton the other: each alone gets 50 %."""

    def make_inputs(label, subject, random):
        filmed, tracked = label.split()
        return {
            "video": render_video(filmed, subject, random),
            "tracks": make_tracks(tracked, random),
        }

    labels = [" ".join(pair) for pair in product(["raise", "lower"], repeat=2)]
    accuracy = measure_accuracy(
        harflow.make_model("fusion", weights=str(weights)), make_inputs, labels
    )
    assert accuracy >= 14 / 16
