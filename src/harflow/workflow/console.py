"""The console output of a run: warnings, errors and a progress bar. Its log file has the rest."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from harflow.core import HarflowError

BAR_FORMAT = "{n_fmt} of {total_fmt} jobs |{bar:20}| {elapsed}  {desc}"
DIAGNOSTICS = re.compile(r"^(warning:|error:|Traceback).*", re.MULTILINE | re.DOTALL)
"""A job's log, from its first warning or error."""
EXIT_STATUS_SUFFIX = "returned non-zero exit status 1."
"""The end of a message that only repeats a job's command."""


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Exit with only the message of a user error, which Snakemake would wrap in a traceback."""
    try:
        yield
    except (HarflowError, OSError) as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        os._exit(1)


class ProgressFilter(logging.Filter):
    """Replaces Snakemake's informational records on the console by a progress bar.

    Snakemake's `--quiet` is no substitute: it hides errors too, and omits the lines from the log
    file. The record attributes that are read here are those of its logger plugin interface.

    Parameters
    ----------
    is_enabled
        Returns whether to filter. A dry run, for example, prints every record.
    """

    def __init__(self, is_enabled: Callable[[], bool]) -> None:
        super().__init__()
        self.is_enabled = is_enabled
        self.log_paths: list[str] = []
        """The run's log files, which are announced with the next record."""
        self.failed_logs: set[Path] = set()
        self.bar: tqdm | None = None

    def attach_to_console(self) -> None:
        """Add this filter to the console handler of Snakemake's logger."""
        for handler in logging.getLogger("snakemake.logging").handlers:
            if getattr(handler, "stream", None) in (sys.stdout, sys.stderr):
                handler.addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        if not self.is_enabled():
            return True
        fields = vars(record)
        event = fields.get("event")
        if record.levelno >= logging.WARNING:
            self._close_bar()
            if event == "job_error":
                return not self._print_job_error([Path(log) for log in fields["log"]])
            return not str(record.msg).rstrip().endswith(EXIT_STATUS_SUFFIX)
        while self.log_paths:
            log_path = os.path.relpath(self.log_paths.pop())
            print(f"Running. The details go to {log_path}", file=sys.stderr)
        if event == "progress":
            self._update_bar(fields["done"], fields["total"])
        elif event == "job_info" and self.bar is not None:
            label = fields["wildcards"].get("job", "").rpartition(".")[0]
            self.bar.set_description_str(f"{fields['rule_name']} {label}")
        return False

    def _print_job_error(self, logs: list[Path]) -> bool:
        """Print a failed job's own message once, and return whether its log has one."""
        log = next(filter(Path.is_file, logs), None)
        match = log and DIAGNOSTICS.search(log.read_text("utf-8", "replace"))
        if log and match and log not in self.failed_logs:
            self.failed_logs.add(log)
            print(f"Failed: {log}", match[0].rstrip(), sep="\n", file=sys.stderr)
        return bool(match)

    def _update_bar(self, done: int, total: int) -> None:
        """The bar shows only on a terminal. `total` grows once `download` has read the data."""
        if self.bar is None:
            self.bar = tqdm(total=total, bar_format=BAR_FORMAT, leave=False, disable=None)
        self.bar.n, self.bar.total = done, total
        self.bar.refresh()
        if done == total:
            self._close_bar()

    def _close_bar(self) -> None:
        if self.bar is not None:
            self.bar.close()
        self.bar = None
