"""Read the `.skeleton` files of NTU RGB+D.

The first line is the frame count. Each frame has a body count, and each body a line of properties,
a joint count and a line for each joint.
"""

from array import array
from pathlib import Path

import numpy as np

from harflow.core import HarflowError
from harflow.io.keypoints.detections import Detections
from harflow.io.keypoints.joints import KINECT
from harflow.io.tables.number_lines import iter_number_lines
from harflow.utils.linking import MAX_PER_FRAME

MAX_SKELETON_FILE = 512 * 2**20
"""Maximum file size in bytes."""
KINECT_FPS = 30
_BODY_WIDTH, _JOINT_WIDTH = 10, 12


def read_skeleton(path: Path) -> Detections:
    """Read the camera-space joints of `path`. Bodies are numbered in order of appearance."""
    lines = iter_number_lines(path, MAX_SKELETON_FILE)

    def read_line(width: int, content: str) -> tuple[list[float], str]:
        number, values, first_cell = next(lines, (0, [], ""))
        if not number:
            raise HarflowError(f"the file is truncated: it ends before {content}")
        if len(values) != width:
            raise HarflowError(f"line {number} has {len(values)} values; {content} has {width}")
        return values, first_cell

    def read_count(content: str, allowed: range) -> int:
        (count,), _ = read_line(1, content)
        if not count.is_integer() or int(count) not in allowed:
            limits = f"{allowed[0]} to {allowed[-1]:,}" if len(allowed) > 1 else allowed[0]
            raise HarflowError(f"{content} is {count:g}, and must be {limits}")
        return int(count)

    frame_count = read_count("NTU's frame count", range(1, MAX_SKELETON_FILE))
    coordinates, frames, individuals = array("d"), [], []
    names: dict[str, str] = {}
    for frame in range(frame_count):
        for _ in range(read_count(f"the body count of frame {frame}", range(MAX_PER_FRAME + 1))):
            _, body_id = read_line(_BODY_WIDTH, "a body's line")
            frames.append(frame)
            individuals.append(names.setdefault(body_id, str(len(names))))
            for _ in range(read_count("the joint count", range(len(KINECT), len(KINECT) + 1))):
                values, _ = read_line(_JOINT_WIDTH, "a joint's line")
                is_tracked = values[-1] != 0  # 1 is inferred, and 2 is measured.
                coordinates.extend(values[:3] if is_tracked else [np.nan] * 3)
    if surplus := next(lines, None):
        raise HarflowError(f"line {surplus[0]} follows the {frame_count} frames that line 1 states")
    return Detections(
        "NTU RGB+D skeleton",
        KINECT,
        np.frombuffer(coordinates).reshape(-1, len(KINECT), 3),
        frames=np.array(frames, int),
        individuals=individuals,
        default_fps=KINECT_FPS,
        frame_count=frame_count,
    )
