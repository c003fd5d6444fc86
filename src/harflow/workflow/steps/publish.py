"""Copy the current artifacts to `results/` and `data/derived/`, and withdraw outdated files."""

from contextlib import suppress
from pathlib import Path

from harflow.utils.filesystem import copy_file, read_json, read_record, write_json
from harflow.utils.outputs import is_generated
from harflow.workflow import store
from harflow.workflow.job import STORE, Inputs


def run_step(inputs: Inputs, output: Path, directories: dict[str, str]) -> None:
    """`directories` maps each artifact's path in the store to its published directory."""
    store.check_foreign_results()
    manifest = {
        name: {"folder": directory, "files": read_json(STORE / name / store.LISTING)["files"]}
        for name, directory in sorted(directories.items())
    }
    previous = store.list_published(read_record(store.MANIFEST))
    current = store.list_published(manifest)
    listings = {artifact: store.read_listing(artifact) for artifact in store.list_artifacts()}
    checksums = set(previous.values()).union(*(files.values() for files in listings.values()))
    with store.open_checksums() as memo:
        for path in sorted(previous | current):
            if path.exists(follow_symlinks=False) and not is_generated(path, checksums, memo):
                store.quarantine_file(path)
            elif path not in current:
                path.unlink(missing_ok=True)
                with suppress(OSError):
                    for parent in path.parents[:-2]:
                        parent.rmdir()
        write_json(store.MANIFEST, manifest)  # First, so an interruption leaves no unlisted file.
        for name, entry in manifest.items():
            for file, checksum in entry["files"].items():
                if not is_generated(target := Path(entry["folder"], file), [checksum], memo):
                    copy_file(STORE / name / file, target)
        for artifact, files in listings.items():  # Memoizes the checksums for the next run.
            store.verify_files(artifact, files, memo)
    for directory in store.GENERATED:
        directory.mkdir(parents=True, exist_ok=True)
    write_json(output / store.MANIFEST.name, manifest)
