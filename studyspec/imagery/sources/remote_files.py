"""Remote files, read by range and kept in the cache as far as they were read.

    remote/<hash of the public address>/at-<hash of the whole address>   what the server last said of it, as JSON
    remote/<hash of the public address>/<version>/<start>-<end>-<CRC>    a run of its bytes

A file is asked about each time it is opened. Where its server cannot be reached, the cache answers.
"""

import hashlib
import io
import json
import os
import re
import threading
import uuid
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from itertools import chain
from pathlib import Path
from shutil import rmtree
from typing import TYPE_CHECKING, Any

from studyspec.addresses import map_texts, public, public_url
from studyspec.data.files import cache_folder
from studyspec.imagery.cache import write_whole
from studyspec.imagery.sources.remote import ANONYMOUS, Access, BrokenReply, Unreachable, Unreadable, exchange

if TYPE_CHECKING:
    from requests import Response

Range = tuple[int, int]
"""A first byte, and the one after the last."""

OPENING = 2**14
"""The bytes that are read on opening a file, which hold the header of most; also the least that is read ahead."""
LONGEST = 2**22
"""The most bytes of one request, and so the most that an interruption loses of it."""
NEGLIGIBLE = 2**14
"""A gap of fewer bytes is fetched, to save a request: many blocks of a mask, but seldom one of reflectance."""
DISK_FULL = "The cache's disk is full or read-only. Set STUDYSPEC_CACHE to another folder."
_MESSAGE = re.compile(rb"(?i)(?!\s*(ncols|nrows|[xy]llc))[^\x00-\x08\x0e-\x1f]*")
"""Text, which no raster is but an ASCII grid."""
_PIECE = re.compile(r"([0-9]+)-([0-9]+)-([0-9a-f]{8})")


class Absent(Unreadable):
    """The server says that it has no such file."""


@dataclass(frozen=True)
class RemoteFile:
    """One version of a file. It pickles."""

    url: str = field(repr=False)
    access: Access
    size: int
    stamp: str
    """Its `ETag`, or else its `Last-Modified`; empty where the server gives neither."""
    fingerprint: str
    """A hash of its size and its opening bytes, which is the same on any mirror."""
    version: str
    by_range: bool
    """Whether its server sends parts of files."""

    @property
    def name(self) -> str:
        return public(self.url)


def short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def remote_folder() -> Path:
    return cache_folder() / "remote"


def folder_of(url: str, *part: str) -> Path:
    return remote_folder() / short_hash(public(url), *part)


def _note(url: str) -> Path:
    return folder_of(url) / f"at-{short_hash(url)}"


def _recall(url: str, access: Access) -> RemoteFile | Absent | None:
    """What its server last said. Under another token it is the same file, unless tokens have told two apart."""
    notes = [_note(url)] if _note(url).exists() else folder_of(url).glob("at-*")
    try:
        (said,) = map(json.loads, {note.read_bytes() for note in notes})
        return RemoteFile(url, access, **said["file"]) if said["file"] else _absent(url)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def label(folder: Path, url: str, access: Access) -> None:
    """Says whose a folder of the cache is, for its listing, and that it has just been used."""
    write_whole(folder / "at-search", json.dumps({"name": public(url), "archive": access.archive}).encode())


def _remember(url: str, access: Access, file: RemoteFile | None) -> None:
    facts = file and {key: value for key, value in asdict(file).items() if key not in ("url", "access")}
    write_whole(
        _note(url), json.dumps({"name": public(url), "archive": access.archive, "file": facts}).encode()
    )


def _absent(url: str) -> Absent:
    return Absent(f"Cannot read {public(url)}: HTTP 404", 404)


def _range(start: int, end: int) -> dict[str, str]:
    return {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}


def _stamp(reply: "Response") -> str:
    return reply.headers.get("ETag") or reply.headers.get("Last-Modified") or ""


def _sent(reply: "Response") -> tuple[int, int | None]:
    """The first byte that a reply holds, and the size of the whole file if it says."""
    if reply.status_code != 206:
        length = reply.headers.get("Content-Length", "")
        return 0, int(length) if length.isdecimal() and "Content-Encoding" not in reply.headers else None
    if not (found := re.fullmatch(r"bytes ([0-9]+)-[0-9]+/([0-9]+)", reply.headers.get("Content-Range", ""))):
        raise BrokenReply("the reply does not say which bytes it holds")
    return int(found[1]), int(found[2])


def _runs(reply: "Response", url: str) -> Iterator[bytes]:
    """The body in runs, of which a file's first is its opening. Text is refused, whatever its status."""
    first = _sent(reply)[0] == 0
    run, wanted = bytearray(), OPENING if first else LONGEST
    for part in chain(reply.iter_content(4 * OPENING if first else LONGEST), [None]):
        run += part or b""
        while len(run) >= wanted or (part is None and run):
            if first and _MESSAGE.fullmatch(run):
                raise Unreadable(
                    f"Cannot read {public(url)}: the server sent text in its place, such as a login page"
                )
            yield bytes(run[:wanted])
            del run[:wanted]
            wanted, first = LONGEST, False


def open_remote(url: str, access: Access = ANONYMOUS) -> RemoteFile:
    """The file as its server has it, or else as the cache has it. Raises Absent on a 404."""
    known = _recall(url, access)

    def read(reply: "Response") -> RemoteFile:
        (start, size), runs = _sent(reply), _runs(reply, url)
        opening = next(runs, b"")
        if start or not opening or (size is not None and len(opening) != min(size, OPENING)):
            raise BrokenReply("the reply is empty or cut off")
        # Only its end tells the size of a file that is sent without one.
        whole = [opening, *(runs if size is None or reply.status_code == 206 else ())]
        size = sum(map(len, whole)) if size is None else size
        fingerprint, stamp = short_hash(size, opening), _stamp(reply)
        version = short_hash(fingerprint, stamp or access.archive or uuid.uuid4())
        file = RemoteFile(url, access, size, stamp, fingerprint, version, reply.status_code == 206)
        bytes_of(file).keep(0, whole)
        return file

    try:
        file = exchange(url, read, access, _range(0, OPENING), kept=known is not None)
    except Unreadable as error:
        if isinstance(error, Unreachable) and known is not None:
            with suppress(OSError):
                os.utime(_note(url))  # its last use
            if isinstance(known, Absent):
                raise known from None
            return known
        if error.status != 404:
            raise
        if isinstance(known, RemoteFile):  # a tile that was there is not open sea
            raise Unreadable(f"{error}, though it was there before", 404) from None
        _remember(url, access, None)
        raise _absent(url) from None
    if isinstance(known, RemoteFile) and not known.stamp and known.version != file.version:
        rmtree(folder_of(url) / known.version, ignore_errors=True)
    _remember(url, access, file)
    return file


def kept_answer(url: str, asked: object, access: Access, ask: Callable[[bool], Any]) -> Any:
    """The JSON values of a search; where its server cannot be reached, those of the last time.

    ``ask`` is told whether there are any. They are kept without tokens, as files are known by their public addresses.
    """
    folder = remote_folder() / short_hash(url, asked)
    try:
        answer = ask((folder / "answer").exists())
    except Unreachable:
        with suppress(OSError, zlib.error):
            answer = json.loads(zlib.decompress((folder / "answer").read_bytes()))
            label(folder, url, access)
            return answer
        raise
    kept = map_texts(lambda text: public_url(text) if "?" in text or "@" in text else text, answer)
    write_whole(folder / "answer", zlib.compress(json.dumps(kept).encode(), 1))
    label(folder, url, access)
    return answer


def merged(ranges: Iterable[Range], gap: int = 0) -> list[Range]:
    """In order, with those joined that lie within ``gap`` bytes."""
    joined: list[Range] = []
    for start, end in sorted(ranges):
        if joined and start <= joined[-1][1] + gap:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


@dataclass
class _Piece:
    start: int
    end: int
    held: Path | bytes
    """In memory where the disk is full or read-only."""
    checked: bool = True

    def read(self, start: int, end: int) -> bytes | None:
        """None if it is gone or damaged."""
        if isinstance(self.held, bytes):
            return self.held[start - self.start : end - self.start]
        with suppress(OSError), self.held.open("rb") as file:
            if not self.checked and not self.held.name.endswith(f"-{zlib.crc32(file.read()):08x}"):
                return None
            self.checked = True
            file.seek(start - self.start)
            return content if len(content := file.read(end - start)) == end - start else None
        return None


class FileBytes:
    """The bytes of one version of a file: from the cache, or else from its server. Threads share it."""

    def __init__(self, file: RemoteFile, folder: Path) -> None:
        self.file, self._folder = file, folder
        self._lock, self._whole = threading.Lock(), threading.Lock()
        self._pieces: list[_Piece] = []  # none lies within another, so both starts and ends are in order
        for path in folder.glob("*"):
            if found := _PIECE.fullmatch(path.name):
                self._add(_Piece(int(found[1]), int(found[2]), path, checked=False))

    def _add(self, piece: _Piece) -> None:
        with self._lock:
            first = bisect_left(self._pieces, piece.start, key=lambda own: own.start)
            last = bisect_right(self._pieces, piece.end, key=lambda own: own.end)
            beside = self._pieces[max(first - 1, 0) : first + 1]
            if not any(own.start <= piece.start and own.end >= piece.end for own in beside):
                self._pieces[first:last] = [piece]

    def _from(self, start: int) -> _Piece | None:
        """The piece that holds this byte, or else the next."""
        with self._lock:
            index = bisect_right(self._pieces, start, key=lambda own: own.end)
            return self._pieces[index] if index < len(self._pieces) else None

    def keep(
        self, start: int, runs: Iterable[bytes], advance: Callable[[int], None] = lambda done: None
    ) -> int:
        """Stores runs that follow each other, and gives the end of the last."""
        for run in runs:
            end = start + len(run)
            path = self._folder / f"{start}-{end}-{zlib.crc32(run):08x}"
            self._add(_Piece(start, end, path if write_whole(path, run) else run))
            advance(len(run))
            start = end
        return start

    @property
    def on_disk(self) -> bool:
        return all(isinstance(piece.held, Path) for piece in self._pieces)

    def lacking(self, ranges: Iterable[Range]) -> list[Range]:
        """The parts of these ranges that would have to be downloaded."""
        gaps = []
        for start, end in merged(ranges):
            while start < min(end, self.file.size):
                piece = self._from(start)
                if piece is None or piece.start > start:
                    gaps.append((start, min(end, piece.start if piece else self.file.size)))
                start = piece.end if piece else end
        return merged(gaps, NEGLIGIBLE) if self.file.by_range or not gaps else [(0, self.file.size)]

    def requests(self, ranges: Iterable[Range]) -> list[Range]:
        step = LONGEST if self.file.by_range else self.file.size
        return [
            (at, min(at + step, end)) for start, end in self.lacking(ranges) for at in range(start, end, step)
        ]

    def fetch(self, ranges: Iterable[Range], advance: Callable[[int], None] = lambda done: None) -> None:
        if self.file.by_range:
            for start, end in self.requests(ranges):
                self._download(start, end, advance)
            return
        with self._whole:
            if self.lacking(ranges):
                self._download(0, self.file.size, advance)

    def _download(self, start: int, end: int, advance: Callable[[int], None]) -> None:
        file = self.file

        def read(reply: "Response") -> None:
            (first, size), runs = _sent(reply), _runs(reply, file.url)
            opening = next(runs, b"")
            other = (
                first == 0 and len(opening) == OPENING and short_hash(file.size, opening) != file.fingerprint
            )
            if other or size not in (None, file.size) or (_stamp(reply) or file.stamp) != file.stamp:
                raise Unreadable(f"Cannot read {file.name}: it has changed on its server since it was opened")
            if reply.status_code == 206:
                opening += b"".join(runs)
            if first > start or not opening or self.keep(first, chain([opening], runs), advance) < end:
                raise BrokenReply("the reply is cut off")

        exchange(file.url, read, file.access, _range(start, end))

    def read(self, start: int, end: int, ahead: int = OPENING) -> bytes:
        """A request brings at least ``ahead`` bytes."""
        parts, end = [], min(end, self.file.size)
        while start < end:
            piece = self._from(start)
            if piece is None or piece.start > start:
                self.fetch([(start, max(end, min(start + ahead, piece.start if piece else self.file.size)))])
            elif (part := piece.read(start, min(end, piece.end))) is None:
                with self._lock:
                    self._pieces = [own for own in self._pieces if own is not piece]
            else:
                parts.append(part)
                start += len(part)
        return b"".join(parts)


_looking = threading.Lock()


@lru_cache(maxsize=4096)
def _bytes_in(file: RemoteFile, cache: Path) -> FileBytes:
    return FileBytes(file, folder_of(file.url) / file.version)


def bytes_of(file: RemoteFile) -> FileBytes:
    with _looking:
        return _bytes_in(file, cache_folder())


def forget_pieces() -> None:
    """After the cache has been pruned."""
    _bytes_in.cache_clear()


class RemoteStream(io.RawIOBase):
    """A remote file for a library that takes a file object. It reads further ahead the longer it reads straight on."""

    def __init__(self, file: RemoteFile) -> None:
        self._bytes, self._position, self._straight = bytes_of(file), 0, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._bytes.file.size)[whence]
        if position != self._position:
            self._position, self._straight = position, 0
        return position

    def read(self, size: int = -1) -> bytes:
        end = self._bytes.file.size if size < 0 else self._position + size
        content = self._bytes.read(self._position, end, min(max(self._straight, OPENING), LONGEST))
        self._position += len(content)
        self._straight += len(content)
        return content

    def readinto(self, buffer: bytearray) -> int:  # type: ignore[override]
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)
