"""From a model's name and version to a model in memory."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import NamedTuple

import anyio.to_thread

from cattree.errors import CattreeError, Notice
from cattree.internal.serving import ServedModel, warm_prediction
from cattree_service.problems import Problem
from cattree_service.serving.cache import ModelCache
from cattree_service.serving.loaded import Loaded
from cattree_service.serving.shared_call import SharedCall
from cattree_service.serving.store_access import StoreAccess
from cattree_service.store import Store
from cattree_service.store.catalog import Catalog, ModelEntry, Resolved, VersionRef, unknown_model
from cattree_service.store.files import StoredFile

logger = logging.getLogger(__name__)

WAITING_FOR_KERNELS = (
    "The server is loading its prediction kernels. On the very first start it compiles them, "
    "which takes longer."
)
_CATALOG_INTERVAL = 1
_LOOK_INTERVAL = 0.05  # so that a flood of unknown names is no load on the database
# Seconds until a load is tried again. A damaged file is seldom mended soon, and may be large.
_RETRY_AFTER_OUTAGE, _RETRY_AFTER_DAMAGE = 1, 10


class FailedLoad(NamedTuple):
    version: int
    file: StoredFile
    code: str
    retry_at: float


class Models:
    def __init__(self, store: Store, access: StoreAccess, cache_bytes: int) -> None:
        self.catalog = Catalog(store.database)
        self.cache = ModelCache(store.files, cache_bytes)
        self.kernels_loaded = asyncio.Event()
        self.failed_defaults: dict[str, FailedLoad] = {}
        self._loaded_defaults: dict[str, Resolved] = {}  # the last of each model
        self._preloads: dict[str, asyncio.Task[None]] = {}
        self._access = access
        self._look_again = SharedCall(self._refresh_with_jobs, _LOOK_INTERVAL)

    async def get(self, name: str, ref: VersionRef) -> Loaded:
        try:
            return await self._get_known(name, ref)
        except Problem as problem:
            if problem.is_outage:
                raise
        # Another replica may have added or deleted the version a moment ago.
        live_jobs = await self._look_again()
        if name not in self.catalog.entries:
            raise unknown_model(name, live_jobs.get(name))
        return await self._get_known(name, ref)

    def versions(self, name: str) -> list[int]:
        entry = self.catalog.entries.get(name)
        return list(entry.files) if entry else []

    def serving(self, entry: ModelEntry) -> int:
        """The version with which this process answers a request that names none."""
        default = entry.resolve(None)
        other = self._last_good(entry.name, entry.files[default])
        return other[0] if other and other[0] in entry.files else default

    async def refresh(self) -> None:
        """Call before reporting a change, so that this process's next prediction reflects it."""
        before = self.catalog.entries
        await self._access.query(self.catalog.refresh)
        if (entries := self.catalog.entries) is not before:
            self.cache.keep_only({f.key for each in entries.values() for f in each.files.values()})
            self._preload_defaults()

    async def load_kernels(self) -> None:
        logger.info(WAITING_FOR_KERNELS)
        await anyio.to_thread.run_sync(warm_prediction, abandon_on_cancel=True)
        self.kernels_loaded.set()

    async def follow_catalog(self) -> None:
        """Pick up other processes' changes and retry failed loads, until cancelled."""
        while True:
            await asyncio.sleep(_CATALOG_INTERVAL)
            try:
                await self.refresh()
            except Problem:
                pass  # An outage: keep serving what is known.
            except Exception:
                logger.exception("The list of models could not be read")
            if self.failed_defaults:
                self._preload_defaults()

    async def _refresh_with_jobs(self) -> dict[str, str]:
        # The jobs come first, so that one that ends meanwhile is found as its model.
        live_jobs = await self._access.query(self.catalog.live_jobs)
        await self.refresh()
        return live_jobs

    async def _get_known(self, name: str, ref: VersionRef) -> Loaded:
        if not self.kernels_loaded.is_set():
            await self.kernels_loaded.wait()
        version, file, threshold = self.catalog.resolve(name, ref)
        if ref is None and (loaded := await self._stand_in(name, file)):
            return loaded
        try:
            return Loaded(name, version, await self._load(name, version, file), threshold)
        except Exception:
            if ref is None and not self._is_default(name, version):
                return await self._get_known(name, ref)  # The default has moved meanwhile.
            if ref is None and (loaded := await self._stand_in(name, file)):
                return loaded
            raise

    async def _load(self, name: str, version: int, file: StoredFile) -> ServedModel:
        """Get a version from the cache, and if it is the default, note how that went."""
        try:
            model = await self.cache.get(file)
        except Exception as error:
            if self._is_default(name, version):
                self._note_failure(name, version, file, error)
            raise
        entry = self.catalog.entries.get(name)
        if entry is not None and entry.resolve(None) == version:
            self._loaded_defaults[name] = version, file, entry.threshold(None)
            self.failed_defaults.pop(name, None)
        return model

    def _is_default(self, name: str, version: int) -> bool:
        entry = self.catalog.entries.get(name)
        return entry is not None and entry.resolve(None) == version

    def _note_failure(self, name: str, version: int, file: StoredFile, error: Exception) -> None:
        problem = Problem.of(error) if isinstance(error, Problem | CattreeError) else None
        code = problem.code if problem else "internal_error"
        if not self._has_failed(name, file):
            reason = problem.detail if problem else type(error).__name__
            logger.warning("Version %d of %s could not be loaded: %s", version, name, reason)
        pause = _RETRY_AFTER_OUTAGE if problem and problem.is_outage else _RETRY_AFTER_DAMAGE
        self.failed_defaults[name] = FailedLoad(version, file, code, time.monotonic() + pause)

    def _has_failed(self, name: str, file: StoredFile) -> bool:
        return name in self.failed_defaults and self.failed_defaults[name].file == file

    def _last_good(self, name: str, wanted: StoredFile) -> Resolved | None:
        """The last default that did load, if the wanted one did not and it is still in memory."""
        if not self._has_failed(name, wanted) or wanted in self.cache:
            return None
        last = self._loaded_defaults.get(name)
        return last if last and last[1] in self.cache else None

    async def _stand_in(self, name: str, wanted: StoredFile) -> Loaded | None:
        if (found := self._last_good(name, wanted)) is None:
            return None
        version, file, threshold = found
        failed = self.failed_defaults[name]
        message = (
            f"Version {failed.version} is the default, but it could not be loaded "
            f"({failed.code}), so version {version} answered."
        )
        warning = Notice("version_not_loaded", None, [], 0, message)
        return Loaded(name, version, await self.cache.get(file), threshold, (warning,))

    def _preload_defaults(self) -> None:
        """Load the new default of each model in use, and forget what is no longer the default."""
        entries = self.catalog.entries
        for name in self._loaded_defaults.keys() | self.failed_defaults.keys():
            if name not in entries:
                self._loaded_defaults.pop(name, None)
                self.failed_defaults.pop(name, None)
                continue
            # From `entries`, since another thread may replace the catalog's at any moment.
            version = entries[name].resolve(None)
            file = entries[name].files[version]
            default = version, file, entries[name].threshold(None)
            if not self._has_failed(name, file):
                self.failed_defaults.pop(name, None)
            elif time.monotonic() < self.failed_defaults[name].retry_at:
                continue
            last = self._loaded_defaults.get(name, default)
            is_wanted = name in self.failed_defaults or (last != default and last[1] in self.cache)
            if is_wanted and file.key not in self._preloads:
                self._preloads[file.key] = asyncio.create_task(self._preload(name, version, file))

    async def _preload(self, name: str, version: int, file: StoredFile) -> None:
        with suppress(Exception):  # `_load` has noted it.
            await self._load(name, version, file)
        del self._preloads[file.key]
