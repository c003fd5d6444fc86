"""The accuracy of the models that estimate poses, and of the landmarks themselves.

    python benchmarks/pose_accuracy.py DATA [landmarks] [held_out] [harder] [svm] [spliced]

DATA holds the directories florence-mp4, florence-mediapipe and arm-gestures; see docs/pose.md.
Nothing is timed, so the usual cache is used.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from florence_footage import Florence
from measure import print_row, use_default_cache

import harflow
from harflow.features.video.landmarks import landmarks as stage
from harflow.pose.tracks import interpolate_tracks, to_image_tracks

MODELS = ("backbone", "pose", "video")
CHANGES = ("panning", "bystander", "portrait", "idle", "compressed")


def score_landmarks(florence, scratch):
    """The first person's distances from MediaPipe's, against the clip's greatest body height."""
    errors = []
    for clip in florence.clips:
        landmarks, reference = (
            stage.run_clip(clip, {"networks": "blazepose"}),
            florence.read_reference(clip),
        )
        estimated = interpolate_tracks(
            to_image_tracks(landmarks), landmarks["frame_times"]
        ).positions[:, 0]
        height = np.nanmax(np.ptp(reference[..., 1], axis=1))
        distances = np.linalg.norm(estimated - reference, axis=2)[np.isfinite(reference[:, 0, 0])]
        errors.append(np.nan_to_num(distances / height, nan=1))
    errors = np.concatenate(errors)
    print_row("Frames", "With nobody", "Median", "90th percentile", header=True)
    shares = (f"{share:.2%}" for share in np.quantile(errors, [0.5, 0.9]))
    print_row(len(errors), (errors == 1).all(axis=1).sum(), *shares)


def score_held_out(florence, scratch):
    tables = [
        florence.data_directory / name / "clips.csv" for name in ("florence-mp4", "arm-gestures")
    ]
    print_row("Data set", "Clips", *MODELS, header=True)
    for data in (*tables, "ut-interaction", "weizmann"):
        dataset = harflow.load_dataset(data)
        print_row(
            dataset.name, len(dataset.clips), *(count_correct(name, dataset) for name in MODELS)
        )


def count_correct(name, dataset):
    """Best guesses that are right, and in brackets those that are not answered `(none)`."""
    try:
        rows = harflow.evaluate(harflow.make_model(name), dataset, "loso").predictions
    except harflow.HarflowError as error:
        return str(error)
    correct = rows["predicted"] == rows["label"]
    return f"{correct.sum()} ({(correct & ~rows['rejected']).sum()})"


def score_harder(florence, scratch):
    models = [harflow.make_model(name).fit(florence.training) for name in MODELS]
    labels = [clip.label for clip in florence.test]
    print_row("Test clips", *MODELS, header=True)
    for change in ("steady", *CHANGES):
        clips = (
            florence.test
            if change == "steady"
            else list(florence.iter_changed_clips(change, scratch))
        )
        top_correct = [(model.predict(clips) == labels).sum() for model in models]
        accepted_correct = [(harflow.predict(model, clips) == labels).sum() for model in models]
        print_row(
            change, *(f"{a} ({b})" for a, b in zip(top_correct, accepted_correct, strict=True))
        )


def score_svm(florence, scratch):
    print_row("Model", f"Of {len(florence.clips)} clips", header=True)
    for name in ("svm-positions", "svm-quaternions"):
        print_row(name, count_correct(name, florence.clips))


def score_spliced(florence, scratch):
    dataset = harflow.load_dataset(florence.write_spliced(scratch))
    metrics = harflow.evaluate(harflow.make_model("timeline"), dataset, "loso").metrics
    names = ("accuracy", "f1_10", "f1_50", "edit")
    print_row("Spliced recordings", *names, header=True)
    print_row(len(dataset.clips), *(f"{100 * metrics[name]:.1f}" for name in names))


if __name__ == "__main__":
    use_default_cache()
    parts = {
        part.__name__.removeprefix("score_"): part
        for part in (score_landmarks, score_held_out, score_harder, score_svm, score_spliced)
    }
    with tempfile.TemporaryDirectory() as directory:
        for name in sys.argv[2:] or parts:
            parts[name](Florence(Path(sys.argv[1])), Path(directory))
