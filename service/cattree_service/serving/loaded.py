"""Versions of a model, in memory."""

from functools import lru_cache
from io import BytesIO
from typing import Any, NamedTuple, TypeVar

from cattree import load
from cattree.errors import Notice
from cattree.internal.serving import ServedModel


class PortableModel(ServedModel):
    """Keeps its file's bytes, so that a child process gets it even while storage is down."""

    def __init__(self, content: bytes) -> None:
        super().__init__(load(BytesIO(content)))
        self._content = content

    @property
    def nbytes(self) -> int:
        return super().nbytes + len(self._content)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._content,)


@lru_cache(maxsize=1)
def _reopen(content: bytes) -> PortableModel:
    return PortableModel(content)


class Loaded(NamedTuple):
    name: str
    version: int
    model: ServedModel
    threshold: float | None = None
    """That of the alias through which the version was found."""
    warnings: tuple[Notice, ...] = ()
    """For the answer, if this version stands in for a default that failed to load."""

    def threshold_for(self, asked: float | None) -> float | None:
        """The threshold in effect: the request's own, or else the alias's."""
        return self.threshold if asked is None else asked

    @property
    def models(self) -> tuple[ServedModel, ...]:
        return (self.model,)

    def answer(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields of an answer, with who gave it."""
        if self.warnings:
            fields["warnings"] = [*self.warnings, *fields["warnings"]]
        return {"model": self.name, "version": self.version, **fields}


class LoadedPair(NamedTuple):
    """Two versions of one model, which answer a request together."""

    first: Loaded
    second: Loaded

    @property
    def models(self) -> tuple[ServedModel, ...]:
        return self.first.model, self.second.model

    def answer(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {"model": self.first.name, **fields}


Asked = TypeVar("Asked", bound=Loaded | LoadedPair)
"""Whom a request with rows asks."""
