"""Read HDF5 files safely: array sizes are limited, and links to other files are not followed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from harflow.core import HarflowError
from harflow.io.keypoints.detections import check_array_size

if TYPE_CHECKING:
    import h5py

MAX_NAMES = 100_000
"""Maximum length of a dataset of strings."""
_ERRORS = (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError, OverflowError)
"""What h5py and NumPy raise for a file that is corrupt or has an unexpected structure."""


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open `path` for reading. Errors from an unexpected structure become `HarflowError`."""
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except HarflowError:
        raise
    except _ERRORS as error:
        message = f"not a readable HDF5 file of DeepLabCut or SLEAP ({error}); export CSV instead"
        raise HarflowError(message) from None


def get_member(group: h5py.Group, name: str) -> Any:
    """Return the group or dataset `name` of `group`, which must be stored in the file itself."""
    import h5py

    link = group.get(name, getlink=True)
    if link is None:
        raise HarflowError(f"the file has no member {name!r}")
    node = group[name] if isinstance(link, h5py.HardLink) else None
    if node is None or (isinstance(node, h5py.Dataset) and (node.external or node.is_virtual)):
        raise HarflowError(f"{name!r} is a link to other data, which is not followed")
    return node


def read_array(group: h5py.Group, name: str) -> np.ndarray:
    """Return the dataset `name` of `group`, within the limit of `check_array_size`."""
    dataset = get_member(group, name)
    for shape in (dataset.shape, dataset.chunks or ()):
        check_array_size(*shape, max(dataset.dtype.itemsize // 8, 1))
    return np.asarray(dataset[()])


def read_strings(group: h5py.Group, name: str) -> list[str]:
    """Return the dataset `name` of `group` as at most `MAX_NAMES` strings."""
    if get_member(group, name).size > MAX_NAMES:
        raise HarflowError(f"over {MAX_NAMES:,} names in {name!r}")
    values = read_array(group, name).ravel().tolist()
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values]
