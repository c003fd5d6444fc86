"""Run the command line in the test process."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace
from unittest.mock import patch

from harflow.cli import main


def run_harflow(*arguments, status=0):
    """Run the command in this process, where a traceback fails the test."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    argv = patch.object(sys, "argv", ["harflow", *map(str, arguments)])
    with argv, redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as system_exit:
            code = system_exit.code
    assert bool(code) == status, code
    return SimpleNamespace(stdout=out.getvalue(), stderr=f"{err.getvalue()}{code}")
