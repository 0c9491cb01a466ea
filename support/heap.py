"""When freed memory goes back to the system. Only Linux's C library needs to be told."""

import ctypes
import platform

IS_GLIBC = platform.libc_ver()[0] == "glibc"


def keep_freed_memory() -> None:
    """Each training step allocates the same large tensors, and fresh pages for them are slow."""
    if IS_GLIBC:
        trim_threshold, mmap_max = -1, -4  # as numbered in malloc.h
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 512 * 2**20)


def return_freed_memory() -> None:
    """Memory that is freed between two lasting tensors would otherwise stay with the process."""
    if IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
