"""Results kept on disk under a hash of everything that decides them, and the hashes of the files behind them."""

import hashlib
import os
import time
import uuid
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from studyspec.addresses import public
from studyspec.data.files import cache_folder, sha256

VERSION = 4
"""Raised whenever what is read from the same pixels changes."""
QUICKLY_HASHED = 2**16
"""A file of fewer bytes is hashed sooner than its hash is looked up."""
SETTLED = 3.0
"""Seconds. A file changed more recently could change again within one tick of its clock."""

Arrays = Mapping[str, np.ndarray]


def digest(*parts: object) -> str:
    """A hash of arrays, and of values whose repr is complete."""
    hashed = hashlib.sha256(str(VERSION).encode())
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(f"{part.dtype}{part.shape}".encode())
            hashed.update(part.tobytes())
        else:
            hashed.update(repr(part).encode() + b"\0")
    return hashed.hexdigest()


def _path(key: str) -> Path:
    return cache_folder() / "imagery" / key[:2] / f"{key}.npz"


def load(key: str) -> Arrays | None:
    """None if there is no entry, or if its checksums show it to be damaged."""
    try:
        with zipfile.ZipFile(_path(key)) as archive:
            names = archive.comment.decode().split()
            arrays = {}
            for name in names[1:]:
                with archive.open(name) as member:
                    arrays[name] = np.lib.format.read_array(member)
                    member.read()  # the checksum is tested at the end of a member
            return arrays if names[0] == digest(key, names[1:]) else None
    except Exception:  # damage shows as any of a dozen exceptions, from zipfile and from NumPy
        return None


def store(key: str, arrays: Arrays) -> None:
    """An entry appears whole or not at all. A full or read-only disk only costs the next run time."""
    path = _path(key)
    partial = path.with_suffix(f".{uuid.uuid4().hex}.part")
    with suppress(OSError):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with zipfile.ZipFile(partial, "w") as archive:
                archive.comment = " ".join([digest(key, list(arrays)), *arrays]).encode()
                for name, array in arrays.items():
                    with archive.open(name, "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> bool:
    """A file appears whole or not at all. False on a full or read-only disk."""
    partial = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError:
        with suppress(OSError):
            partial.unlink()
        return False
    return True


def remembered(key: str, compute: Callable[[], Arrays]) -> Arrays:
    if (arrays := load(key)) is None:
        store(key, arrays := compute())
    return arrays


def file_hash(path: Path) -> str:
    """A file's SHA-256, remembered until its status changes. No write leaves `st_ctime` as it was."""
    status = path.stat()
    unsure = os.name == "nt" or time.time() - status.st_ctime < SETTLED  # Windows keeps no time of change
    if unsure or status.st_size < QUICKLY_HASHED:
        return sha256(path)
    key = digest(
        "file", public(str(path)), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    )
    return str(remembered(key, lambda: {"sha256": np.array(sha256(path))})["sha256"])
