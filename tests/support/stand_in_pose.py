"""Two tiny networks with BlazePose's inputs and outputs, so that tests need no weights.

The detector always points at the image centre. The landmark network detects a person in any
crop that is not black, whose joints depend on the crop's pixels.
"""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as lite

from harflow.io.keypoints.joints import MEDIAPIPE
from harflow.pose.blazepose import ANCHORS
from harflow.pose.weights import FILES

CELLS = 16
JOINT_POSITIONS = {
    "shoulder": (0.18, -0.5),
    "elbow": (0.25, -0.25),
    "wrist": (0.28, 0),
    "hip": (0.1, 0),
}
JOINT_POSITIONS |= dict.fromkeys(("pinky", "index", "thumb"), (0.3, 0.07))
JOINT_POSITIONS |= {
    "knee": (0.1, 0.4),
    "ankle": (0.1, 0.8),
    "heel": (0.1, 0.85),
    "foot_index": (0.15, 0.9),
}


def build_network(side, heads, cells):
    """Average the image in `cells`² cells, then apply each linear (weights, bias) of `heads`."""
    model, graph = lite.ModelT(), lite.SubGraphT()
    model.version, model.subgraphs, model.buffers = 3, [graph], [lite.BufferT()]
    graph.tensors, graph.operators, graph.outputs, model.operatorCodes = [], [], [], []

    def add_tensor(shape, values=None, kind=lite.TensorType.FLOAT32):
        graph.tensors.append(lite.TensorT(shape=list(shape), type=kind, name="tensor"))
        if values is not None:
            graph.tensors[-1].buffer = len(model.buffers)
            model.buffers.append(lite.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        return len(graph.tensors) - 1

    def add_operator(code, inputs, shape, **options):
        model.operatorCodes.append(lite.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
        index, output = len(model.operatorCodes) - 1, add_tensor(shape)
        graph.operators.append(lite.OperatorT(index, inputs, [output], **options))
        return output

    graph.inputs, step = [add_tensor((1, side, side, 3))], side // cells
    pooled = add_operator(
        lite.BuiltinOperator.AVERAGE_POOL_2D,
        graph.inputs,
        (1, cells, cells, 3),
        builtinOptionsType=lite.BuiltinOptions.Pool2DOptions,
        builtinOptions=lite.Pool2DOptionsT(lite.Padding.VALID, step, step, step, step),
    )
    for weights, bias in heads:
        parameters = [add_tensor(a.shape, a.astype(np.float32)) for a in (weights, bias.ravel())]
        flat = add_operator(
            lite.BuiltinOperator.FULLY_CONNECTED, [pooled, *parameters], (1, bias.size)
        )
        shape = np.array([1, *bias.shape], np.int32)
        sizes = add_tensor(shape.shape, shape, lite.TensorType.INT32)
        graph.outputs.append(add_operator(lite.BuiltinOperator.RESHAPE, [flat, sizes], shape))
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return builder.Output()


def write_networks(directory, seed=0):
    directory.mkdir(parents=True, exist_ok=True)
    boxes, scores = np.zeros((len(ANCHORS), 12)), np.full((len(ANCHORS), 1), -9.0)
    boxes[0, 2:8] = 20, 20, *(np.array([[112, 112], [112, 22]]) - ANCHORS[0] * 224).ravel()
    scores[0] = 9
    heads = [(np.zeros((bias.size, 3)), bias) for bias in (boxes, scores)]
    (directory / FILES[0]).write_bytes(build_network(224, heads, cells=1))

    rng, inputs = np.random.default_rng(seed), CELLS * CELLS * 3
    world = np.zeros((39, 3))
    for joint, name in enumerate(MEDIAPIPE):
        side, _, part = name.partition("_")
        x, y = JOINT_POSITIONS.get(part, (0.04, -0.7))
        world[joint] = rng.normal((x if side == "left" else -x, y, 0), 0.01)
    world_weights = rng.normal(0, 0.02, (39, 3, inputs))
    world_weights -= world_weights.mean(axis=2, keepdims=True)
    world[34, 1], world_weights[33:] = -1.024, 0  # The crop does not move.
    points, point_weights = np.full((39, 5), 5.0), np.zeros((39, 5, inputs))
    points[:, :2], point_weights[:, :2] = 128 + 100 * world[:, :2], 100 * world_weights[:, :2]
    heads = [
        (point_weights.reshape(-1, inputs), points.ravel()),
        (np.ones((1, inputs)), np.zeros(1)),
        (world_weights.reshape(-1, inputs), world.ravel()),
    ]
    (directory / FILES[1]).write_bytes(build_network(256, heads, CELLS))
