"""The fields of the report's form, and the row that they spell."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from cattree.internal.pages import Column, Numeric, Tags, printable
from cattree.internal.serving import ServedModel
from cattree.params import Label

MOST_FIELDS = 300
_MOST_SUGGESTIONS, _LONGEST_SUGGESTION = 100, 300
_NARROW = 40  # characters
_SOME_MOMENT = datetime(2025, 3, 14, 9, 30, tzinfo=UTC).timestamp()


@dataclass(frozen=True)
class Field:
    """Its key is its column's position, as a browser would alter some names."""

    key: str
    column: Column
    text: str
    is_exposure: bool

    @cached_property
    def suggestions(self) -> dict[str, Label]:
        """Categories, by the text that stands for each."""
        labels = self.column.categories if self.column.type == "categorical" else ()
        first = labels[:_MOST_SUGGESTIONS]
        return {_suggestion(code, label): label for code, label in enumerate(first)}

    @property
    def is_wide(self) -> bool:
        longest = max(map(len, [self.column.name, *self.suggestions]))
        return self.column.type == "text" or longest > _NARROW

    @property
    def hint(self) -> str:
        column = self.column
        if self.is_exposure:
            return "exposure, or 1"
        if isinstance(column, Tags):
            return f"one{column.separator or ', '}two or []"
        if column.type == "datetime":
            return column.format_value(_SOME_MOMENT).replace("T", " ").removesuffix(":00")
        if column.type == "duration":
            return "1:30:00 or PT90M"
        if isinstance(column, Numeric):
            is_plain = not column.unit and column.decimal != ","
            return "number" if is_plain else f"as 12{column.decimal or '.'}5 {column.unit}".strip()
        return "category" if column.type == "categorical" else "text"

    @property
    def value(self) -> Any:
        column, text = self.column, self.text
        if not text:
            return None
        if isinstance(column, Tags) and not column.separator and not text.startswith("["):
            return text.split(",")
        # A browser sends each line break as CR LF.
        return self.suggestions.get(text, text.replace("\r\n", "\n"))


def fields_of(model: ServedModel, sent: dict[str, str]) -> list[Field]:
    """A field for each column: the exposure, and then the most important first."""
    columns, shares = model.trained.schema.columns, list(model.importances.values())
    ranked = [(at, columns[at]) for at in sorted(range(len(columns)), key=lambda at: -shares[at])]
    if exposure := model.trained.target.exposure:
        ranked.insert(0, (len(columns), exposure))
    return [
        Field(f"c{at}", column, sent.get(f"c{at}", ""), column is exposure) for at, column in ranked
    ]


def _suggestion(code: int, label: Label) -> str:
    """The label as it is. One that a field cannot hold is told from all others by its code."""
    text = label if isinstance(label, str) else json.dumps(label)
    shown = printable(text[:_LONGEST_SUGGESTION])
    return text if shown == text else f"{shown}… #{code}"
