"""A feature that is computed from the user's columns, and that trees see as one more column."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from cattree.data.cells import Floats
from cattree.data.column import (
    Cell,
    Column,
    Reading,
    Settled,
    format_number,
    known_fields,
    plain_fields,
)
from cattree.params import DerivedKind, Label


@dataclass(frozen=True)
class Derived(ABC):
    stored_as: ClassVar[str]
    """The name of the class in a model file."""

    name: str
    sources: tuple[int, ...]
    """Positions in `Schema.columns`."""

    @property
    @abstractmethod
    def kind(self) -> DerivedKind:
        """The entry of `params.derive` that allows this feature."""

    @property
    def categories(self) -> tuple[Label, ...]:
        return ()

    @property
    def is_categorical(self) -> bool:
        return bool(self.categories)

    @property
    def type(self) -> Literal["numeric", "categorical"]:
        return "categorical" if self.categories else "numeric"

    @property
    def slopes(self) -> tuple[int, ...]:
        """For each source, 1 or -1 if the feature only rises or only falls with it, else 0."""
        return (0,) * len(self.sources)

    @abstractmethod
    def compute(self, readings: Mapping[int, Reading]) -> Floats:
        """Each row's number or category code. `readings` has the sources, by position."""

    @abstractmethod
    def compute_row(self, cells: Mapping[int, Cell]) -> float:
        """`compute` for one row, without the fixed cost of arrays."""

    @abstractmethod
    def condition(self, columns: Sequence[Column], low: float, high: float) -> str:
        """`low < value <= high` in words. Either may be infinite."""

    def condition_of(self, columns: Sequence[Column], members: Iterable[int]) -> str:
        """In words, that a categorical feature has one of these codes."""
        return " or ".join(self.condition(columns, code - 1, code) for code in members)

    def format_value(self, number: float) -> str:
        return format_number(number)

    def to_plain(self) -> dict[str, Any]:
        return {"class": self.stored_as, **plain_fields(self)}

    @classmethod
    def from_plain(cls, stored: dict[str, Any]) -> Self:
        given = known_fields(cls, stored, "class")
        given["sources"] = tuple(stored["sources"])
        return cls(**given)


Feature = Column | Derived


class Deriving(ABC):
    """A kind of column that features are derived from."""

    @classmethod
    @abstractmethod
    def derive(cls, settled: Mapping[int, Settled]) -> Iterator[Derived]:
        """Features of the table's columns of this kind, by position. The likeliest come first."""


def bounds_in_words(low: float, high: float, write: Callable[[float], str]) -> str:
    """`low < value <= high`, as in "more than 2 and at most 5"."""
    bounds = (("more than", low), ("at most", high))
    return " and ".join(f"{words} {write(at)}" for words, at in bounds if math.isfinite(at))
