"""The fork server: start a local run's jobs from a process that has imported their libraries.

Importing pandas and torch takes longer than most jobs do. `python -m harflow.workflow.launcher JOB`
does what `python -m harflow.workflow step JOB` does, and runs that where there is no server, as
on a cluster. The server imports none of the code that a job's key covers.
"""

import json
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module

SOCKET_VARIABLE = "HARFLOW_LAUNCHER"
"""The environment variable that holds the path of the server's socket."""
PRELOADED = {
    "numpy": ("numpy",),
    "pandas": ("pandas", "pyarrow.dataset", "pyarrow.parquet"),
    "scipy": ("scipy.linalg", "scipy.special"),
    "matplotlib": ("matplotlib.figure", "matplotlib.backends.backend_pdf", "fontTools.subset"),
    "common": ("importlib.metadata", "jinja2", "joblib", "pydantic.main", "ruamel.yaml", "tqdm"),
    "numba": ("numba",),
    "torch": ("torch",),
}
"""The modules to import for each library that a job uses. Nearly all jobs use the common ones."""


def start_server(environment: dict[str, str]) -> None:
    """Serve this process's jobs until it exits. Libraries read `environment` on import."""
    import atexit
    import shutil
    import subprocess
    import tempfile

    if sys.platform != "linux":  # Elsewhere, system libraries do not survive a fork.
        return
    directory = tempfile.mkdtemp(prefix="harflow-", dir="/tmp")  # A socket's path must be short.
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    os.environ[SOCKET_VARIABLE] = f"{directory}/socket"
    with socket.create_server(os.environ[SOCKET_VARIABLE], family=socket.AF_UNIX) as listener:
        server = subprocess.Popen(
            [sys.executable, "-m", __name__, "--serve", str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            env=os.environ | environment,
        )
    atexit.register(server.communicate)  # It exits when its input is closed.


def _serve_requests(listener: socket.socket) -> str:
    """Fork for each request. Return only in a job's new process, with the job's name."""
    import gc
    import select

    gc.disable()
    running: list[int] = []
    idle_tasks = _prepare_server()
    while sys.stdin not in (readable := select.select([listener, sys.stdin], [], [], 0)[0]):
        if not readable:
            if not next(idle_tasks, False):
                select.select([listener, sys.stdin], [], [])
            continue
        with listener.accept()[0] as client:
            _, streams, _, _ = socket.recv_fds(client, 1, 2)
            with client.makefile() as text:
                request = json.loads(text.readline())
            _import_libraries(request["libraries"])
            gc.freeze()
            if not (supervisor := os.fork()):
                listener.close()
                _start_supervisor(client)
                for number, stream in enumerate(streams, start=1):
                    os.dup2(stream, number)
                os.environ.update(request["environment"])
                gc.enable()
                return str(request["job"])
            for stream in streams:
                os.close(stream)
        running = [pid for pid in (*running, supervisor) if not os.waitpid(pid, os.WNOHANG)[0]]
    os._exit(0)  # Unloading the libraries would keep the run waiting.


def _prepare_server() -> Iterator[bool]:
    """Import common libraries and parse harflow's source, yielding so that jobs need not wait."""
    from pathlib import Path

    from harflow.utils.imports import parse_module

    _import_libraries(["pandas", "common"])
    package = Path(__file__).parents[1]
    for path in package.rglob("*.py"):
        with suppress(SyntaxError, ImportError, OSError):  # A job that needs it reports it.
            parse_module(path, package)
    for library in ("scipy", "matplotlib"):
        yield True
        _import_libraries([library])


def _import_libraries(libraries: list[str]) -> None:
    for module in (module for name in libraries for module in PRELOADED.get(name, ())):
        with suppress(ImportError):  # The job reports it.
            import_module(module)


def _start_supervisor(client: socket.socket) -> None:
    """Fork again and return in the child. The parent sends its exit status to `client`."""
    if child := os.fork():
        try:
            client.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        finally:
            os._exit(0)


def _submit_job(job: str) -> None:
    """Run `job` in the server, and exit with its status. Return if there is no server."""
    with socket.socket(socket.AF_UNIX) as server:
        if SOCKET_VARIABLE not in os.environ or server.connect_ex(os.environ[SOCKET_VARIABLE]):
            return
        with open(f"data/store/specs/{job}.json", "rb") as file:  # noqa: PTH123 (a slow import)
            libraries = json.load(file)["libraries"]
        request = {"job": job, "libraries": libraries, "environment": dict(os.environ)}
        socket.send_fds(server, [b"."], [sys.stdout.fileno(), sys.stderr.fileno()])
        server.sendall(f"{json.dumps(request)}\n".encode())
        status = int(server.recv(8) or -1)
    sys.exit(status if status >= 0 else "error: the job was killed, perhaps for lack of memory")


if __name__ == "__main__":
    from runpy import run_module

    if sys.argv[1] == "--serve":
        job = _serve_requests(socket.socket(fileno=int(sys.argv[2])))
    else:
        _submit_job(job := sys.argv[1])
    sys.argv[1:] = "step", job
    run_module("harflow.workflow", run_name="__main__")
