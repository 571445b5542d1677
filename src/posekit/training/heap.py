"""Tuning the C library's allocator for a training loop, which needs the same large blocks at every step."""

import ctypes
import platform

# mallopt's parameters, from malloc.h
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_MEBIBYTE = 2**20


def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse. On other systems this does nothing.

    By default it returns each step's tensors to the system, and the next step pays for the page faults.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 32 * _MEBIBYTE)  # the most that it accepts
        mallopt(_TRIM_THRESHOLD, 1024 * _MEBIBYTE)
