"""Immutable files in a folder or in S3-compatible storage, checked against their SHA-256."""

import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO, Any, Self

import obstore
import sqlalchemy as sa
from obstore.exceptions import PermissionDeniedError
from obstore.store import LocalStore, ObjectStore

from cattree_service.problems import Problem
from cattree_service.settings import Settings
from cattree_service.store.objects import (
    PIECE,
    PIECES_AT_ONCE,
    QUICK_UPLOAD,
    list_objects,
    open_objects,
    storage_errors,
)

_READ_AHEAD = 2**18


@dataclass(frozen=True, slots=True)
class StoredFile:
    key: str
    sha256: str
    size: int

    @classmethod
    def of(cls, row: sa.Row[*tuple[Any, ...]]) -> Self:
        return cls(row.file_key, row.file_sha256, row.file_size)

    def to_columns(self) -> dict[str, Any]:
        return {"file_key": self.key, "file_sha256": self.sha256, "file_size": self.size}


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class FileStore:
    def __init__(self, settings: Settings) -> None:
        self._objects = open_objects(settings)
        self._slow_uploads = open_objects(settings, for_slow_uploads=True)
        self._folder = self._objects.prefix if isinstance(self._objects, LocalStore) else None

    def put(self, key: str, source: Path) -> StoredFile:
        """Store a copy of `source`. Once this returns, a power cut cannot lose it."""
        stored = StoredFile(key, sha256_of(source), source.stat().st_size)
        with storage_errors("write"):
            objects = self._objects
            if stored.size > QUICK_UPLOAD:
                # Any answer shows that storage is up, before the long timeout is relied on.
                with suppress(FileNotFoundError, PermissionDeniedError):
                    obstore.head(objects, key)
                objects = self._slow_uploads
            obstore.put(objects, key, source, chunk_size=PIECE, max_concurrency=PIECES_AT_ONCE)
            if self._folder:
                path = self._folder / key
                for entry in (path, path.parent, self._folder):
                    _sync(entry)
        return stored

    def read(self, stored: StoredFile) -> bytes:
        return b"".join(self._checked_pieces(stored))

    def local_path(self, stored: StoredFile, scratch: Path) -> Path:
        """A path to read the checked file at: its own, or a copy in the folder `scratch`."""
        if self._folder:
            for _ in self._checked_pieces(stored):
                pass
            return self._folder / stored.key
        return self.copy(stored, scratch)

    def copy(self, stored: StoredFile, scratch: Path) -> Path:
        """A checked copy in the folder `scratch`."""
        path = scratch / Path(stored.key).name
        with path.open("wb") as file:
            file.writelines(self._checked_pieces(stored))
        return path

    def open(self, stored: StoredFile) -> IO[bytes]:
        """For reading a little of a large file, which needs its own checksums, as a zip has."""
        if self._size(stored) != stored.size:
            raise _damaged(stored, "is damaged: its size has changed")
        return io.BufferedReader(_Ranges(self._objects, stored), _READ_AHEAD)

    def discard(self, *keys: str) -> None:
        """Delete files if storage answers. If not, they are orphans for the next sweep."""
        with suppress(Problem), storage_errors("delete"):
            for key in keys:
                with suppress(FileNotFoundError):
                    obstore.delete(self._objects, key)

    def keys(self, prefix: str, older_than: datetime) -> list[str]:
        """The keys that begin with `prefix`, which is a folder and the start of a name."""
        with storage_errors("list"):
            changed = list_objects(self._objects, prefix)
        return [key for key, moment in changed.items() if moment < older_than]

    def discard_partial_writes(self, older_than: datetime) -> None:
        """A process that dies while writing to a folder leaves `name#1`, which no listing shows."""
        for path in self._folder.glob("*/*#[0-9]*") if self._folder else ():
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < older_than.timestamp():
                    path.unlink()

    def _size(self, stored: StoredFile) -> int:
        with storage_errors("read", missing=_damaged(stored, "is missing")):
            try:
                return obstore.head(self._objects, stored.key)["size"]
            except (FileNotFoundError, PermissionDeniedError):
                # Only the answer to GET has a body, which tells a missing bucket from a file.
                return obstore.get(self._objects, stored.key).meta["size"]

    def _checked_pieces(self, stored: StoredFile) -> Iterator[memoryview]:
        digest, size = hashlib.sha256(), self._size(stored)
        with storage_errors("read", missing=_damaged(stored, "is missing")):
            for start in range(0, size, PIECE):
                end = min(start + PIECE, size)
                piece = obstore.get_range(self._objects, stored.key, start=start, end=end)
                digest.update(piece)
                yield memoryview(piece)
        if digest.hexdigest() != stored.sha256:
            raise _damaged(stored, "is damaged: it does not match its SHA-256")


class _Ranges(io.RawIOBase):
    """obstore has such a reader, but its errors would not be named as problems."""

    def __init__(self, objects: ObjectStore, stored: StoredFile) -> None:
        self._objects, self._stored, self._at = objects, stored, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._stored.size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        stored, start = self._stored, self._at
        if (end := min(start + len(buffer), stored.size)) <= start:
            return 0
        with storage_errors("read", missing=_damaged(stored, "is missing")):
            piece = obstore.get_range(self._objects, stored.key, start=start, end=end)
        buffer[: len(piece)] = memoryview(piece)
        self._at += len(piece)
        return len(piece)


def _damaged(stored: StoredFile, fault: str) -> Problem:
    return Problem(
        "damaged_file",
        f"The stored file {stored.key} {fault}. Restore it from a backup, or make it again.",
    )


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
