"""Object storage through obstore: opening it, listing it, and naming the cause of its errors."""

import errno
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import chain, takewhile
from typing import TYPE_CHECKING, Literal

import obstore
from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from cattree_service.problems import Problem, SetupError, disk_full
from cattree_service.settings import MIB, Settings

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import ClientConfig

logger = logging.getLogger(__name__)

Action = Literal["read", "write", "delete", "list"]

PIECE = 5 * MIB  # S3 takes no smaller one.
PIECES_AT_ONCE = 2
# An upload of up to this many bytes is as quick as any other call.
QUICK_UPLOAD = 64 * 1024
_SLOWEST_UPLOAD = 32 * 1024  # bytes a second
_NO_LIMIT = timedelta(days=1)

_RIGHTS: dict[Action, str] = {
    "read": "s3:GetObject. Without s3:ListBucket, S3 also answers so for a file that is missing",
    "write": "s3:PutObject",
    "delete": "s3:DeleteObject",
    "list": "s3:ListBucket",
}
# obstore passes on what S3 or the system said only as text.
_S3_CODE = re.compile(r"<Code>(\w+)</Code>")
_REFUSAL = re.compile(r"status code: 40[0134] |redirect without LOCATION")
_UNPARSED_KEY = re.compile(r"empty path segment|illegal character sequence")


def open_objects(settings: Settings, *, for_slow_uploads: bool = False) -> ObjectStore:
    url = settings.storage_url
    if url is None:
        return LocalStore(settings.data_dir.resolve() / "files", mkdir=True)
    timeout = timedelta(seconds=settings.store_timeout)
    # Plain HTTP is used only if AWS_ENDPOINT_URL itself says http://.
    options: ClientConfig = {"connect_timeout": timeout, "allow_http": True}
    if for_slow_uploads:
        # Sending does not restart the read timeout, so only a limit on the whole can apply.
        options["timeout"] = timeout + timedelta(seconds=PIECES_AT_ONCE * PIECE / _SLOWEST_UPLOAD)
    else:
        options |= {"read_timeout": timeout, "timeout": _NO_LIMIT}
    try:
        if url.startswith("file://"):
            return LocalStore.from_url(url, mkdir=True)
        if url.startswith("s3://"):
            return from_url(
                url,
                client_options=options,
                retry_config={"max_retries": 2, "retry_timeout": timeout / 2},
            )
    except (BaseError, ValueError) as error:
        raise SetupError(f"CATTREE_STORAGE_URL cannot be used: {_first_line(error)}") from None
    raise SetupError("CATTREE_STORAGE_URL must look like s3://bucket/prefix or file:///folder.")


def list_objects(objects: ObjectStore, prefix: str) -> dict[str, datetime]:
    """When each object was written, of those whose key begins with `prefix`, as `folder/start`."""
    if isinstance(objects, LocalStore) and objects.prefix:
        found = {}
        for path in objects.prefix.glob(f"{prefix}*"):
            with suppress(FileNotFoundError):
                written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
                found[path.relative_to(objects.prefix).as_posix()] = written
        return {key: written for key, written in found.items() if "#" not in key}
    entries = _list_bucket(objects, prefix)
    return {e["path"]: e["last_modified"] for e in entries if e["path"].startswith(prefix)}


def _list_bucket(objects: ObjectStore, prefix: str) -> Iterator["ObjectMeta"]:
    """obstore drops a whole page for one key that it cannot parse, such as `a//b`.

    So this asks for as few foreign keys as it can: none in deeper folders, or else none that sort
    before the prefix. obstore cannot ask for a part of a folder.
    """
    folder = prefix.rpartition("/")[0]
    with _passing_over_unparsed_keys():
        yield from obstore.list_with_delimiter(objects, folder)["objects"]
        return
    with _passing_over_unparsed_keys():
        entries = chain.from_iterable(obstore.list(objects, folder, offset=prefix, chunk_size=1))
        yield from takewhile(lambda entry: entry["path"].startswith(prefix), entries)
        return
    logger.warning("A foreign key in %s/ hides some files from the sweep for orphans", folder)


@contextmanager
def _passing_over_unparsed_keys() -> Iterator[None]:
    try:
        yield
    except (BaseError, ValueError) as error:
        if not _UNPARSED_KEY.search(str(error)):
            raise


@contextmanager
def storage_errors(action: Action, missing: Problem | None = None) -> Iterator[None]:
    """Raise an error of storage as a `Problem`, and that of a missing file as `missing`."""
    try:
        yield
    except (BaseError, OSError) as error:
        code = match[1] if (match := _S3_CODE.search(str(error))) else None
        if missing and isinstance(error, FileNotFoundError) and code != "NoSuchBucket":
            raise missing from None
        problem = _problem_of(str(error), code, action)
        logger.warning("Storage failed: %s (%s)", problem.detail, _first_line(error))
        raise problem from error


def _problem_of(text: str, code: str | None, action: Action) -> Problem:
    if any(os.strerror(number) in text for number in (errno.ENOSPC, errno.EDQUOT)):
        return disk_full()
    if any(os.strerror(number) in text for number in (errno.EACCES, errno.EROFS)):
        detail = f"The server's user may not {action} files in the storage folder."
    elif code == "NoSuchBucket":
        detail = "The bucket that CATTREE_STORAGE_URL names does not exist. Create it."
    elif _REFUSAL.search(text) and code != "RequestTimeout":
        detail = (
            f"The file storage refused to {action} ({code or 'no reason given'}). Check that "
            "the bucket exists in the server's AWS region, and that its AWS keys are correct and "
            f"have the right {_RIGHTS[action]}."
        )
    else:
        return Problem(
            "storage_unavailable", "The file storage does not answer. Try again shortly."
        )
    return Problem("storage_refused", detail)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
