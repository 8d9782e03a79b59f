"""Scratch folders on the local disk, for uploads and for a job's files."""

import errno
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cattree_service.problems import SetupError, disk_full
from cattree_service.settings import Settings


class Spool:
    """Kept under the data folder, since a container's /tmp is often memory."""

    def __init__(self, settings: Settings) -> None:
        self._root = settings.data_dir.resolve() / "spool"
        self._lifetime = settings.job_timeout + settings.orphan_retention
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            if not os.access(self._root, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        except OSError as error:
            raise SetupError(
                f"The data folder {self._root.parent} cannot be written ({error.strerror}). "
                "Set CATTREE_DATA_DIR to one that can."
            ) from None

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """A folder that lasts as long as the block. A full disk is raised as a `Problem`."""
        try:
            with tempfile.TemporaryDirectory(dir=self._root, ignore_cleanup_errors=True) as name:
                yield Path(name)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise disk_full() from error
            raise

    def sweep(self) -> None:
        """Delete the folders that killed processes left."""
        for folder in self._root.glob("*"):
            with suppress(FileNotFoundError):
                if folder.stat().st_mtime < time.time() - self._lifetime:
                    shutil.rmtree(folder, ignore_errors=True)
