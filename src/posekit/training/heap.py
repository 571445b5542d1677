"""The C library's allocator, set for a loop that needs the same large blocks again and again."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's parameters, from malloc.h


def keep_freed_memory() -> None:
    """glibc would hand each step's tensors back to the system, and fault them in again for the next."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 32 << 20)  # the most that it accepts
        mallopt(_TRIM_THRESHOLD, 1 << 30)
