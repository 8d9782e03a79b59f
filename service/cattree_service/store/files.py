"""Immutable files in a folder or in S3-compatible storage, checked against their SHA-256."""

import errno
import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

import obstore
import sqlalchemy as sa
from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from cattree_service.problems import Problem, SetupError, disk_full
from cattree_service.settings import MIB, Settings

logger = logging.getLogger(__name__)

# Files move in pieces, so that one timeout suits every size. S3 takes no smaller piece.
_PIECE = 5 * MIB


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
        self._objects = _open_objects(settings)
        self._folder = self._objects.prefix if isinstance(self._objects, LocalStore) else None

    def put(self, key: str, source: Path) -> StoredFile:
        """Store a copy of `source`. Once this returns, a power cut cannot lose it."""
        stored = StoredFile(key, sha256_of(source), source.stat().st_size)
        with _outage_as_problem():
            obstore.put(self._objects, key, source, chunk_size=_PIECE, max_concurrency=2)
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
        path = scratch / Path(stored.key).name
        with path.open("wb") as file:
            file.writelines(self._checked_pieces(stored))
        return path

    def discard(self, *keys: str) -> None:
        """Delete files if storage answers. If not, they are orphans for the next sweep."""
        with suppress(Problem), _outage_as_problem():
            for key in keys:
                with suppress(FileNotFoundError):
                    obstore.delete(self._objects, key)

    def keys_older_than(self, moment: datetime) -> list[str]:
        with _outage_as_problem():
            entries = [entry for batch in obstore.list(self._objects) for entry in batch]
        return [entry["path"] for entry in entries if entry["last_modified"] < moment]

    def discard_partial_writes(self, older_than: datetime) -> None:
        """A process that dies while writing to a folder leaves `name#1`, which no listing shows."""
        for path in self._folder.glob("*/*#[0-9]*") if self._folder else ():
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < older_than.timestamp():
                    path.unlink()

    def _checked_pieces(self, stored: StoredFile) -> Iterator[memoryview]:
        digest = hashlib.sha256()
        with _outage_as_problem():
            try:
                size = obstore.head(self._objects, stored.key)["size"]
                for start in range(0, size, _PIECE):
                    end = min(start + _PIECE, size)
                    piece = obstore.get_range(self._objects, stored.key, start=start, end=end)
                    digest.update(piece)
                    yield memoryview(piece)
            except FileNotFoundError:
                raise _damaged(stored, "is missing") from None
        if digest.hexdigest() != stored.sha256:
            raise _damaged(stored, "is damaged: it does not match its SHA-256")


def _open_objects(settings: Settings) -> ObjectStore:
    url = settings.storage_url
    if url is None:
        return LocalStore(settings.data_dir.resolve() / "files", mkdir=True)
    timeout = timedelta(seconds=settings.store_timeout)
    try:
        if url.startswith("file://"):
            return LocalStore.from_url(url, mkdir=True)
        if url.startswith("s3://"):
            return from_url(
                url,
                # Plain HTTP is used only if AWS_ENDPOINT_URL itself says http://.
                client_options={"timeout": timeout, "connect_timeout": timeout, "allow_http": True},
                retry_config={"max_retries": 2, "retry_timeout": timeout / 2},
            )
    except (BaseError, ValueError) as error:
        raise SetupError(f"CATTREE_STORAGE_URL cannot be used: {_first_line(error)}") from None
    raise SetupError("CATTREE_STORAGE_URL must look like s3://bucket/prefix or file:///folder.")


@contextmanager
def _outage_as_problem() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        logger.warning("Storage failed: %s", _first_line(error))
        # obstore passes on the system's error only as text.
        if os.strerror(errno.ENOSPC) in str(error):
            raise disk_full() from error
        raise Problem(
            "storage_unavailable", "The file storage does not answer. Try again shortly."
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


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
