"""A version of a model, in memory."""

from typing import NamedTuple

from cattree.errors import Notice
from cattree.internal.serving import ServedModel


class Loaded(NamedTuple):
    name: str
    version: int
    model: ServedModel
    warnings: tuple[Notice, ...] = ()
    """For the answer, if this version stands in for a default that failed to load."""
