"""Giving memory back between the stages of a large run."""

import ctypes
import sys

_MANY_ROWS = 4_000_000


def is_large(rows: int) -> bool:
    """Whether a run of so many rows spares memory before time."""
    return rows >= _MANY_ROWS


def release_freed(rows: int) -> None:
    """glibc keeps freed arrays of under 32 MB for reuse, and no column of a large panel fits into them."""
    if (
        is_large(rows)
        and sys.platform == "linux"
        and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None))
    ):
        trim(0)
