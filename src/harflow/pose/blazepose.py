"""BlazePose's two networks: a person detector, and a landmark regressor for one person."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import cv2
import numpy as np

from harflow.core import HarflowError
from harflow.pose.weights import FILES, PoseNetworks

JOINTS = 33
DETECTOR_SIDE, LANDMARK_SIDE = 224, 256
_ANCHOR_GRIDS = [
    (np.indices((cells, cells))[::-1].reshape(2, -1).T.repeat(anchor_count, axis=0) + 0.5) / cells
    for cells, anchor_count in ((28, 2), (14, 2), (7, 6))
]
ANCHORS = np.concatenate(_ANCHOR_GRIDS)
"""The anchor centre of each row of the detector's output, as fractions of its input image."""
DETECTOR_OUTPUTS = ((1, len(ANCHORS), 12), (1, len(ANCHORS), 1))
LANDMARK_OUTPUTS = ((1, 39 * 5), (1, 1), (1, 39 * 3))
CROP_SIDE = 2.5
"""The side of the landmark network's input, in units of `Crop.radius`."""
MIN_DETECTION_SCORE = 0.25
"""Weaker detections are dropped; the landmark network verifies the others."""
MIN_PRESENCE = 0.5
_LOAD_LOCK = Lock()


@dataclass(frozen=True)
class Crop:
    """A square region centred on the hips, rotated so that the head is up."""

    hips: np.ndarray
    """(x, y) in pixels."""
    top: np.ndarray
    """(x, y) in pixels: a point above the head."""

    @property
    def radius(self) -> float:
        """The distance from `hips` to `top` in pixels."""
        return float(np.linalg.norm(self.top - self.hips))

    def measure_offset(self, other: Crop) -> float:
        """Return the larger displacement of the two points of `other`, in this crop's radii."""
        distances = np.linalg.norm([self.hips - other.hips, self.top - other.top], axis=1)
        return float(distances.max()) / self.radius


@dataclass(frozen=True)
class PoseEstimate:
    """One person's landmarks in one frame."""

    keypoints: np.ndarray
    """(JOINTS, 2) in pixels."""
    world: np.ndarray
    """(JOINTS, 3) in metres from the hips: x to the right, y down, z away from the camera."""
    visibility: np.ndarray
    """(JOINTS,) probabilities."""
    certainty: float
    """The network's probability that the crop contains a person."""
    crop: Crop
    """The region to process in the next frame."""


class BlazePose:
    """The two networks, loaded from TFLite bytes. Not thread-safe; see `acquire_networks`."""

    def __init__(self, detector: bytes, landmarker: bytes) -> None:
        self.detector, self.landmarker = _load_network(detector), _load_network(landmarker)

    def detect_people(self, frame: np.ndarray) -> list[Crop]:
        """Return candidate regions in a uint8 RGB `frame`, by descending score."""
        scale = DETECTOR_SIDE / max(frame.shape[:2])
        height, width = (max(round(side * scale), 1) for side in frame.shape[:2])
        top, left = (DETECTOR_SIDE - height) // 2, (DETECTOR_SIDE - width) // 2
        padded = np.zeros((DETECTOR_SIDE, DETECTOR_SIDE, 3), np.float32)
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        small = cv2.resize(frame, (width, height), interpolation=method)
        padded[top : top + height, left : left + width] = small
        boxes, logits = _run_network(self.detector, padded / 127.5 - 1)
        scores = _apply_sigmoid(logits[:, 0])
        rows = np.flatnonzero(scores > MIN_DETECTION_SCORE)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        points = boxes[rows].reshape(-1, 6, 2) + ANCHORS[rows, None] * DETECTOR_SIDE
        points = (points - (left, top)) / scale
        faces, widths, scores = points[:, 0], np.abs(boxes[rows, 2]) / scale, scores[rows]
        crops, remaining = [], np.ones(len(rows), bool)
        while remaining.any():  # Weighted non-maximum suppression.
            best = remaining.argmax()
            cluster = remaining & (np.linalg.norm(faces - faces[best], axis=1) <= widths[best] / 2)
            crops.append(Crop(*np.average(points[cluster, 2:4], axis=0, weights=scores[cluster])))
            remaining &= ~cluster
        return crops

    def estimate_pose(self, frame: np.ndarray, crop: Crop) -> PoseEstimate | None:
        """Return the pose of the person in `crop` of a uint8 RGB `frame`, or None if empty."""
        if not crop.radius > 1:
            return None
        x, y = (crop.hips - crop.top) / crop.radius
        rotation = np.array([[y, x], [-x, y]])  # From the crop's axes to the image's.
        linear = rotation * (CROP_SIDE * crop.radius / LANDMARK_SIDE)
        corner = crop.hips - linear.sum(axis=1) * LANDMARK_SIDE / 2
        matrix, size = np.column_stack([linear, corner]), (LANDMARK_SIDE, LANDMARK_SIDE)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        image = cv2.warpAffine(frame, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        landmarks, presence, world = _run_network(self.landmarker, image * np.float32(1 / 255))
        if not presence[0] > MIN_PRESENCE:
            return None
        landmarks, world = landmarks.reshape(-1, 5), world.reshape(-1, 3)[:JOINTS]
        points = landmarks[:, :2] @ linear.T + corner
        world[:, :2] = world[:, :2] @ rotation.T
        next_crop = Crop(points[JOINTS], points[JOINTS + 1])
        if not next_crop.radius > 1:
            return None
        visibility = _apply_sigmoid(landmarks[:JOINTS, 3])
        return PoseEstimate(points[:JOINTS], world, visibility, float(presence[0]), next_crop)


def _apply_sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def _load_network(model: bytes) -> tuple[Any, int, list[int]]:
    """Return an interpreter, with the tensor indices of its input and outputs."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=model, num_threads=1)
    interpreter.allocate_tensors()
    outputs = [output["index"] for output in interpreter.get_output_details()]
    return interpreter, interpreter.get_input_details()[0]["index"], outputs


def _run_network(network: tuple[Any, int, list[int]], image: np.ndarray) -> list[np.ndarray]:
    interpreter, input_index, output_indices = network
    interpreter.set_tensor(input_index, image[None])
    interpreter.invoke()
    return [interpreter.get_tensor(index)[0] for index in output_indices]


def _prune_network(path: Path, shapes: tuple[tuple[int, ...], ...]) -> bytes:
    """Remove all outputs but those with `shapes`. Masks and heat maps take a third of the time."""
    import flatbuffers
    from ai_edge_litert.schema_py_generated import ModelT

    content = path.read_bytes()
    try:
        model = ModelT.InitFromPackedBuf(content, 0)
        graph = model.subgraphs[0]
        by_shape = {tuple(graph.tensors[output].shape): output for output in graph.outputs}
        graph.outputs = [by_shape[shape] for shape in shapes]
    except Exception:  # Flatbuffers are not validated, so a damaged file raises any exception.
        raise HarflowError(f"{path} is not BlazePose's {path.stem}, or is damaged") from None
    required_tensors, operators = set(graph.outputs), []
    for operator in reversed(graph.operators):
        if required_tensors.intersection(operator.outputs):
            required_tensors.update(operator.inputs)
            operators.append(operator)
    graph.operators = operators[::-1]
    builder = flatbuffers.Builder(len(content))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


@cache
def _load_pool(source: PoseNetworks, fingerprint: str) -> tuple[list[bytes], list[BlazePose]]:
    """Return the pruned networks and the list of idle instances, once per `fingerprint`."""
    source.fetch_files()
    detector = _prune_network(source.path / FILES[0], DETECTOR_OUTPUTS)
    landmarker = _prune_network(source.path / FILES[1], LANDMARK_OUTPUTS)
    # LiteRT logs its first interpreter to standard error, and has no option to disable that.
    stderr_copy = os.dup(2)
    try:
        with Path(os.devnull).open("w") as null_device:
            os.dup2(null_device.fileno(), 2)
        return [detector, landmarker], [BlazePose(detector, landmarker)]
    finally:
        os.dup2(stderr_copy, 2)
        os.close(stderr_copy)


@contextmanager
def acquire_networks(networks: str) -> Iterator[BlazePose]:
    """Take a `BlazePose` from a process-wide pool, for exclusive use by the calling thread.

    Parameters
    ----------
    networks
        "blazepose", or a directory with the two network files.

    Raises
    ------
    UnavailableError
        If the files are missing and cannot be downloaded.
    HarflowError
        If a file is damaged or holds another network.
    """
    source = PoseNetworks("networks", networks)
    with _LOAD_LOCK:
        models, idle_instances = _load_pool(source, source.get_fingerprint())
        instance = idle_instances.pop() if idle_instances else BlazePose(*models)
    try:
        yield instance
    finally:
        idle_instances.append(instance)
