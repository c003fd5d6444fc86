"""Convert the size and the channels of single images."""

import cv2
import numpy as np


def to_grayscale(frame: np.ndarray) -> np.ndarray:
    """Convert the RGB or grayscale `frame` to shape (height, width)."""
    return frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)


def limit_frame_size(frame: np.ndarray, max_side: int) -> np.ndarray:
    """Downscale `frame`, if necessary, so that its longer side is at most `max_side` pixels."""
    scale = max_side / max(frame.shape[:2])
    if scale >= 1:
        return frame
    height, width = (max(round(side * scale), 1) for side in frame.shape[:2])
    return resize_frame(frame, width, height)


def resize_frame(frame: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize `frame` to `width` × `height` pixels without aliasing."""
    # Repeated halving is several times faster than one area filter.
    while frame.shape[1] >= 2 * width and frame.shape[0] >= 2 * height:
        half_size = frame.shape[1] // 2, frame.shape[0] // 2
        frame = cv2.resize(frame, half_size, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(frame, (width, height), interpolation=cv2.INTER_LINEAR)


def convert_channels(frame: np.ndarray, channels: int) -> np.ndarray:
    """Convert the RGB or grayscale `frame` to shape (height, width, `channels`), 1 or 3."""
    if channels == 1:
        return to_grayscale(frame)[..., None]
    return frame if frame.ndim == 3 else cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB)
