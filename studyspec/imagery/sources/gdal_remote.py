"""GDAL reading a remote file through `remote_files`, and so making no request of its own.

This is the one adapter for rasterio's openers. `rasterio.open(opener=...)` installs a file system for each file,
which is not safe while other threads read, and keeps its state in context variables, which threads do not share.
So one tiny raster is opened in that way and kept open, every remote file is served as if it lay beside that one,
and each dataset lives in a context of its own.
"""

import atexit
import io
import threading
import uuid
from collections.abc import Callable
from contextvars import Context
from functools import cache, partial
from typing import Any, TypeVar

import rasterio
from rasterio.abc import FileContainer
from rasterio.io import DatasetReader

from studyspec.imagery.sources.remote_files import RemoteFile, RemoteStream, bytes_of

Answer = TypeVar("Answer")

_open: dict[str, "RemoteDataset"] = {}
_installing = threading.Lock()
_FIRST, _ONE_PIXEL = "first.asc", b"ncols 1\nnrows 1\nxllcorner 1\nyllcorner 1\ncellsize 1\n0\n"


class _Stream(RemoteStream):
    """An exception cannot pass through GDAL, which sees a short read. It is raised when GDAL returns."""

    def __init__(self, dataset: "RemoteDataset") -> None:
        super().__init__(dataset.file)
        self._faults = dataset.faults

    def read(self, size: int = -1) -> bytes:
        try:
            return b"" if self._faults else super().read(size)
        except BaseException as error:
            self._faults.append(error)
            return b""


class _Files(FileContainer):
    """The remote files that are open, with nothing beside them."""

    def _dataset(self, path: str) -> "RemoteDataset":
        if (name := path.rpartition("/")[2]) not in _open:
            raise FileNotFoundError(name)
        return _open[name]

    def open(self, path: str, mode: str = "r", **_: Any) -> io.IOBase:
        return io.BytesIO(_ONE_PIXEL) if path == _FIRST else _Stream(self._dataset(path))

    def size(self, path: str) -> int:
        return len(_ONE_PIXEL) if path == _FIRST else self._dataset(path).file.size

    def isfile(self, path: str) -> bool:
        return path == _FIRST or path.rpartition("/")[2] in _open

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        return []

    def mtime(self, path: str) -> int:
        return 0

    def rm(self, path: str) -> None:
        raise PermissionError(path)


@cache
def _file_system() -> tuple[Context, str]:
    context = Context()
    first = context.run(rasterio.open, _FIRST, driver="AAIGrid", opener=_Files())
    atexit.register(context.run, first.close)
    return context, first.name.removesuffix(f"/{_FIRST}")


class RemoteDataset:
    """For one thread at a time."""

    def __init__(self, file: RemoteFile, open_path: Callable[[str], DatasetReader]) -> None:
        with _installing:
            context, folder = _file_system()
        self.file, self._name, self._context = file, uuid.uuid4().hex, context.copy()
        self.bytes = bytes_of(file)
        self.faults: list[BaseException] = []
        self._dataset: DatasetReader | None = None
        self._opening = partial(open_path, f"{folder}/{self._name}")
        _open[self._name] = self

    def use(self, work: Callable[[DatasetReader], Answer]) -> Answer:
        """What ``work`` makes of the dataset. GDAL may go on after a failed read, so its success does not count."""

        def opened() -> Answer:
            self._dataset = self._dataset or self._opening()
            return work(self._dataset)

        try:
            return self._context.run(opened)
        finally:
            if self.faults:
                raise self.faults[0] from None

    def close(self) -> None:
        if self._dataset:
            self._context.run(self._dataset.close)
        del _open[self._name]
