"""Locate the pretrained image network's files, in a local directory or on Hugging Face."""

import errno
from pathlib import Path

from harflow.core import HarflowError, UnavailableError
from harflow.utils.content_hash import get_file_checksum
from harflow.utils.filesystem import hash_json

FILES = ("config.json", "model.safetensors")
WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST)
PINNED = {
    "facebook/dinov2-small": [
        "1809f83e3bdb1609a501a610ad4a742f4fd8ae44d72ca4aa0df52d1f2ac8628d",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ]
}
REVISIONS = {"facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}


def locate_weights(weights: str) -> Path:
    """Return the directory that holds `FILES`, after downloading them if necessary.

    Parameters
    ----------
    weights
        A local directory, or the name of a Hugging Face repository.

    Raises
    ------
    UnavailableError
        If the download fails, or the directory lacks a file.
    """
    directory = Path(weights).expanduser()
    if not directory.is_dir():
        import huggingface_hub as hub

        revision = REVISIONS.get(weights)
        try:
            for name in FILES:
                path = hub.try_to_load_from_cache(weights, name, revision=revision)
                if not isinstance(path, str):
                    # Without a network this fails at once; the download would retry for 23 s.
                    hub.get_hf_file_metadata(hub.hf_hub_url(weights, name, revision=revision))
                    path = hub.hf_hub_download(weights, name, revision=revision)
        except Exception as error:  # The hub's client raises many types, including its transport's.
            if isinstance(error, OSError) and error.errno in WRITE_ERRORS:
                raise UnavailableError(
                    f"Hugging Face's cache {hub.constants.HF_HUB_CACHE} cannot be written "
                    f"({error.strerror}); free some space, or set HF_HOME to a writable directory",
                    transient=True,
                ) from None
            raise UnavailableError(
                f"{weights} is not a directory, and Hugging Face did not serve it "
                f"({type(error).__name__}). Put {' and '.join(FILES)} in a directory, "
                "and name it in the weights setting",
                transient=True,
            ) from None
        directory = Path(str(path)).parent
    if missing := [name for name in FILES if not (directory / name).is_file()]:
        raise UnavailableError(f"the directory {weights} lacks {missing[0]}", transient=True)
    return directory


def hash_weights(weights: str) -> str:
    """Hash the current content of the files of `weights`, and verify them if they are pinned."""
    directory = locate_weights(weights)
    checksums = [get_file_checksum(directory / name) for name in FILES]
    if checksums != PINNED.get(weights, checksums):
        raise HarflowError(f"{directory} is not the published {weights}; delete it")
    return hash_json(checksums)


def get_pinned_checksum(weights: str) -> str | None:
    """Return `hash_weights(weights)` without reading the files; None if they are not pinned."""
    return hash_json(PINNED[weights]) if weights in PINNED else None
