"""Loaded models, the least recently used dropped first. For use on one event loop."""

import asyncio
from collections import OrderedDict
from collections.abc import Container

import anyio.to_thread

from cattree.internal.serving import Baseline, ServedModel
from cattree_service.serving.loaded import PortableModel
from cattree_service.store.files import FileStore, StoredFile

_LOADS_AT_ONCE = 4


class ModelCache:
    def __init__(self, files: FileStore, max_bytes: int) -> None:
        self.hits = self.misses = self.evictions = 0
        self._files = files
        self._max_bytes = max_bytes
        self._models: OrderedDict[str, ServedModel] = OrderedDict()
        self._loading: dict[str, asyncio.Task[ServedModel]] = {}
        self._limiter = anyio.CapacityLimiter(_LOADS_AT_ONCE)

    def __len__(self) -> int:
        return len(self._models)

    def __contains__(self, file: StoredFile) -> bool:
        return file.key in self._models

    @property
    def nbytes(self) -> int:
        return sum(model.nbytes for model in self._models.values())

    async def get(self, file: StoredFile) -> ServedModel:
        model = self._models.get(file.key)
        if model is not None:
            self.hits += 1
            self._models.move_to_end(file.key)
            return model
        self.misses += 1
        return await asyncio.shield(self.load(file))

    def load(self, file: StoredFile) -> asyncio.Task[ServedModel]:
        """Start loading a model. Callers that ask at the same time share one load."""
        if file.key not in self._loading:
            task = self._loading[file.key] = asyncio.create_task(self._load(file))
            # Nobody may be waiting, and whoever next needs the model will meet the same error.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return self._loading[file.key]

    async def baseline(self, file: StoredFile) -> Baseline:
        """A model that is read only for this is not kept, or it could evict one that is in use."""
        model = self._models.get(file.key)
        return await anyio.to_thread.run_sync(
            lambda: (model or PortableModel(self._files.read(file))).baseline, limiter=self._limiter
        )

    def keep_only(self, keys: Container[str]) -> None:
        for key in [key for key in self._models if key not in keys]:
            del self._models[key]

    async def _load(self, file: StoredFile) -> ServedModel:
        try:
            model = await anyio.to_thread.run_sync(self._read, file, limiter=self._limiter)
        finally:
            del self._loading[file.key]
        self._models[file.key] = model
        # The newest model stays even if it alone is over the limit, or it could never serve.
        excess = self.nbytes - self._max_bytes
        while excess > 0 and len(self._models) > 1:
            excess -= self._models.popitem(last=False)[1].nbytes
            self.evictions += 1
        return model

    def _read(self, file: StoredFile) -> ServedModel:
        model = PortableModel(self._files.read(file))
        model.warm_up()  # Or its first prediction would hold up the event loop.
        return model
