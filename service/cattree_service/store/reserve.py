"""Space set aside beside a SQLite database, since on a full disk even a deletion needs some."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cattree_service.settings import MIB

# As much as SQLite's log holds before it is copied into the database.
_SIZE = 4 * MIB


class DiskReserve:
    def __init__(self, database: Path) -> None:
        self._path = database.with_name(f"{database.name}-reserve")

    @contextmanager
    def lent(self, on_release: Callable[[], None]) -> Iterator[None]:
        """If the disk is nearly full, free the space for the block and call `on_release`."""
        if self._path.parent.is_dir() and shutil.disk_usage(self._path.parent).free < _SIZE:
            self._path.unlink(missing_ok=True)
            on_release()
        try:
            yield
        finally:
            self._fill()

    def _fill(self) -> None:
        """Take the space, or as much of it as there is."""
        with suppress(OSError), self._path.open("ab", buffering=0) as file:
            # Random bytes, as a file system that compresses would store no zeros.
            file.write(os.urandom(max(_SIZE - file.tell(), 0)))
