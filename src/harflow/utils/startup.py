"""Allocator and garbage collector settings for harflow's own processes."""

import atexit
import ctypes
import gc
import sys
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
"""The numbers of glibc's settings."""


@cache
def configure_memory() -> None:
    """For harflow's own processes: collect garbage, and hand freed memory back, less often.

    Python's collector would take a fifth of the imports' time, and page faults as much of training.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 128 << 20)
