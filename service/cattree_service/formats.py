"""Numbered formats of what the service stores, and the way from an old one to today's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from cattree_service.problems import Problem

T = TypeVar("T")


@dataclass(frozen=True)
class Format(Generic[T]):
    """Formats count from 1. Each of `upgrades` turns one into the next, so adding one bumps it."""

    subject: str
    upgrades: Sequence[Callable[[T], T]] = ()

    @property
    def current(self) -> int:
        return len(self.upgrades) + 1

    def upgrade(self, stored: T, found: int) -> T:
        if found > self.current:
            raise Problem(
                "invalid_request",
                f"{self.subject} has format {found}, from a later release of cattree. This one "
                f"reads up to format {self.current}, so upgrade it.",
            )
        for step in self.upgrades[found - 1 :]:
            stored = step(stored)
        return stored
