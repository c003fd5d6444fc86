"""Feature blocks for the kernel classifier, each split by its parity under left-right mirroring.

A clip is [even, odd] and its mirror image is [even, -odd], so one pass gives the kernel with and
without mirrored training clips. A block `name` is stored under the keys `name:mirror_even`,
`name:mirror_odd` and, if it is quantized, `name:step`.
"""

import numpy as np

from harflow.core import Arrays

INT8_MAX = 127


def make_block(name: str, even: np.ndarray, odd: np.ndarray) -> Arrays:
    """Return the block `name` with the halves `even` and `odd`."""
    return {f"{name}:mirror_even": even, f"{name}:mirror_odd": odd}


def split_by_parity(name: str, original: np.ndarray, mirrored: np.ndarray) -> Arrays:
    """Return the block `name` from one feature of the `original` and the `mirrored` clip."""
    return make_block(name, (original + mirrored) / 2, (original - mirrored) / 2)


def build_mirrored_blocks(prefix: str, original: Arrays, mirrored: Arrays) -> Arrays:
    """Apply `split_by_parity` and `to_float16` to each feature; `prefix` starts the block names."""
    blocks: Arrays = {}
    for name in original:
        blocks |= split_by_parity(f"{prefix}_{name}", original[name], mirrored[name])
    return to_float16(blocks)


def to_float16(blocks: Arrays) -> Arrays:
    """Flatten one clip's `blocks` to float16 vectors."""
    return {name: half.ravel().astype(np.float16) for name, half in blocks.items()}


def quantize_blocks(blocks: Arrays) -> Arrays:
    """Quantize blocks to one byte per value, with one scale per clip and block.

    Parameters
    ----------
    blocks
        Halves of shape (clips, ...).

    Returns
    -------
    Arrays
        For each block, int8 (clips, features) halves and their float32 (clips, 1) `step`.
    """
    quantized: Arrays = {}
    for name in list_blocks(blocks):
        even, odd = (half.reshape(len(half), -1) for half in get_halves(blocks, name))
        values = np.concatenate([even, odd], axis=1, dtype=np.float32)
        step = np.abs(values).max(axis=1, keepdims=True) / INT8_MAX
        values /= np.where(step > 0, step, 1)
        levels = np.rint(values, out=values).astype(np.int8)
        quantized |= make_block(name, levels[:, : even.shape[1]], levels[:, even.shape[1] :])
        quantized[f"{name}:step"] = step
    return quantized


def list_blocks(arrays: Arrays) -> list[str]:
    """Return the sorted names of the blocks in `arrays`."""
    return sorted({name.rpartition(":")[0] for name in arrays if name.endswith(":mirror_even")})


def get_halves(arrays: Arrays, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the even and odd halves of the block `name`, as stored."""
    return arrays[f"{name}:mirror_even"], arrays[f"{name}:mirror_odd"]


def compute_even_mean(arrays: Arrays, name: str) -> np.ndarray:
    """Average the even half of block `name` over clips. With mirroring, the odd mean is 0."""
    even = get_halves(arrays, name)[0].astype(np.float32)
    if (step := arrays.get(f"{name}:step")) is not None:
        return np.asarray(step[:, 0] @ even / len(even))
    return np.asarray(even.mean(axis=0))


def dequantize_halves(arrays: Arrays, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return new float32 arrays of the halves of the block `name`, quantized or not."""
    even, odd = (half.astype(np.float32) for half in get_halves(arrays, name))
    if (step := arrays.get(f"{name}:step")) is not None:
        even *= step
        odd *= step
    return even, odd
