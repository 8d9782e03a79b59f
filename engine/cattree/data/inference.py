"""Settle a training column's type and reading rules from its values."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cattree.data.categories import feature_labels, number_categories, similar_categories
from cattree.data.cells import Cells, Distinct, Floats, Moments, Numbers
from cattree.data.column import Column, to_number
from cattree.data.hints import amounts_as_text, mixed_column
from cattree.data.report import keys_of, notice, refusal, types_entry
from cattree.data.spellings.dates import SPELLINGS, format_fault, read_moment, suggest_format
from cattree.data.spellings.numerals import DecimalMark, is_identifier
from cattree.data.values import MISSING, quote
from cattree.errors import InputError, Notice

Reading = tuple[Column, Floats]
_THOUSANDS_LIKE = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")


@dataclass
class Inference:
    """The evidence about one column. Each `as_` method reads it as one type, with warnings."""

    name: str
    cells: Cells
    missing: frozenset[str]
    decimal: DecimalMark
    is_text: bool
    notices: list[Notice]

    def as_declared(self, declared: str | None) -> Reading:
        """Read the column as the `types` entry says, or else as its values suggest."""
        if declared is None:
            inferred = self.as_numeric() or self.as_datetime()
            if inferred is None:
                self.warn_if_mixed()
            return inferred or self.as_categorical()
        if declared == "categorical":
            return self.as_categorical()
        if declared == "numeric":
            return self.as_numeric(declared=True) or self._read(self._likeliest_numeric())
        if declared == "datetime":
            return self.as_datetime(declared=True) or self._read(self._likeliest_datetime())
        spelling = declared.removeprefix("datetime:")
        if fault := format_fault(spelling):
            raise InputError(
                "invalid_params",
                f"types: the format {quote(spelling)} for column {quote(self.name)} "
                f"cannot be used, because {fault}.",
            )
        return self._read(replace(self._numeric, type="datetime", spelling=spelling))

    def _read(self, column: Column) -> Reading:
        return column, column.read(self.cells, self.notices)

    @cached_property
    def _numeric(self) -> Column:
        return Column(self.name, "numeric", missing=self.missing)

    @cached_property
    def distinct(self) -> Distinct:
        return self.cells.distinct()

    @cached_property
    def keys(self) -> list[str]:
        """The key of each distinct value, with the user's missing values blanked."""
        keys = keys_of(self.name, self.distinct)
        return [MISSING if key in self.missing else key for key in keys] if self.missing else keys

    def _read_all(self, read: Callable[[Any, str], float | None]) -> Floats | None:
        """What `read` makes of each value and its key, or None as soon as one does not fit."""
        is_blank = self._numeric.is_blank
        numbers = []
        for value, key in zip(self.distinct.values, self.keys, strict=True):
            number = math.nan if is_blank(key) else read(value, key)
            if number is None:
                return None
            numbers.append(number)
        return np.array(numbers, dtype=np.float64)

    def _count_fitting(self, read: Callable[[Any, str], float | None]) -> int:
        pairs = zip(self.distinct.values, self.keys, strict=True)
        return sum(read(value, key) is not None for value, key in pairs if key)

    def as_categorical(self) -> Reading:
        labels = feature_labels(self.distinct, self.keys)
        categories, codes = number_categories(self.distinct, self.keys, labels)
        self.notices += similar_categories(self.name, self.distinct, self.keys)
        return Column(self.name, "categorical", categories, self.missing), codes

    def as_numeric(self, *, declared: bool = False) -> Reading | None:
        """The column as numbers, or None if some value is not one."""
        column = replace(self._numeric, decimal=self.decimal) if self.decimal else self._numeric
        if isinstance(self.cells, Moments):
            return None
        if isinstance(self.cells, Numbers):
            has_numbers = declared or not np.isnan(self.cells.array).all()
            return self._read(column) if has_numbers else None
        mark, numbers = self.decimal, column.tidy_numbers(self.distinct)
        if numbers is None:
            mark, numbers = self._find_decimal_mark(declared)
        if numbers is None or not (declared or np.isfinite(numbers).any()):
            return None
        column = replace(column, decimal=mark)
        if np.isinf(numbers).any():
            return self._read(column)  # Refuses them, by row.
        self._warn_of_texts(mark, numbers, declared)
        return column, column.without_missing(self.distinct.spread(numbers))

    def _find_decimal_mark(self, declared: bool) -> tuple[DecimalMark, Floats | None]:
        def read_with(mark: DecimalMark) -> Floats | None:
            def read(value: Any, key: str) -> float | None:
                if not declared and not isinstance(value, float) and is_identifier(key):
                    return None
                return to_number(value, mark)

            return self._read_all(read)

        if (numbers := read_with(self.decimal)) is not None or self.decimal == ".":
            return self.decimal, numbers
        if self.decimal == ",":  # A column such as 1.5, 2.25 can still be read in only one way.
            return None, read_with(None)
        with_point, with_comma = read_with("."), read_with(",")
        if with_point is None or with_comma is None:
            return (",", with_comma) if with_point is None else (".", with_point)
        if len(differing := np.flatnonzero(np.abs(with_point - with_comma) > 0)):
            reason = "could have a decimal comma or a thousands mark"
            advice = 'Set decimal to "," for the first or to "." for the second.'
            raise refusal(self.name, self.distinct, differing, reason, advice, "ambiguous_value")
        return ".", with_point

    def _warn_of_texts(self, mark: DecimalMark, numbers: Floats, declared: bool) -> None:
        cells = self.distinct
        present = np.flatnonzero(~np.isnan(numbers)).tolist()
        if self.decimal is None and mark is None and self._could_be_thousands(present):
            dotted = [position for position in present if "." in self.keys[position]]
            message = (
                f"Column {quote(self.name)}: {quote(cells.values[dotted[0]])} was read with a "
                'decimal point. If the point marks thousands, set decimal to ",".'
            )
            self.notices.append(
                notice("ambiguous_decimal", self.name, message, cells.rows_of(dotted))
            )
        if self.is_text or declared:
            return
        if texts := [position for position in present if isinstance(cells.values[position], str)]:
            message = (
                f"Column {quote(self.name)} holds numbers as text, such as "
                f"{quote(cells.values[texts[0]])}, and was read as numeric. "
                f"If they are codes, set {types_entry(self.name, 'categorical')}."
            )
            self.notices.append(notice("numbers_as_text", self.name, message, cells.rows_of(texts)))

    def _could_be_thousands(self, present: list[int]) -> bool:
        found = False
        for value in map(self.distinct.values.__getitem__, present):
            if isinstance(value, str) and "." in value:
                if not _THOUSANDS_LIKE.fullmatch(value.strip()):
                    return False
                found = True
        return found

    def _likeliest_numeric(self) -> Column:
        """The rules under which the fewest values are refused, so that the error names those."""
        marks: list[DecimalMark] = [self.decimal] if self.decimal else [None, ".", ","]
        best = max(marks, key=lambda m: self._count_fitting(lambda value, _: to_number(value, m)))
        return replace(self._numeric, decimal=best)

    def as_datetime(self, *, declared: bool = False) -> Reading | None:
        """The column as moments, or None if some value is not one."""
        column = replace(self._numeric, type="datetime")
        if isinstance(self.cells, Moments):
            return self._read(column) if declared or not np.isnat(self.cells.array).all() else None

        def read_as(spelling: str) -> Floats | None:
            # Undeclared, 20240314 is a number or a code.
            return self._read_all(
                lambda _, key: read_moment(key, spelling) if declared or not key.isdigit() else None
            )

        for spelling in SPELLINGS:
            seconds = read_as(spelling)
            if seconds is not None and (declared or not np.isnan(seconds).all()):
                if spelling == "day_first" and read_as("month_first") is not None:
                    raise self._swappable_dates()
                return replace(column, spelling=spelling), self.distinct.spread(seconds)
        return None

    def _swappable_dates(self) -> InputError:
        swappable = [
            position
            for position, key in enumerate(self.keys)
            if not self._numeric.is_blank(key) and read_moment(key, "unambiguous") is None
        ]
        example = self.keys[swappable[0]]
        day_first, month_first = (
            types_entry(self.name, f"datetime:{suggest_format(example, spelling)}")
            for spelling in ("day_first", "month_first")
        )
        reason = "could have the day or the month first, like every date in the column"
        advice = f"Give the format: {day_first} or {month_first}."
        return refusal(self.name, self.distinct, swappable, reason, advice, "ambiguous_value")

    def _likeliest_datetime(self) -> Column:
        best = max(SPELLINGS, key=lambda s: self._count_fitting(lambda _, key: read_moment(key, s)))
        return replace(self._numeric, type="datetime", spelling=best)

    def warn_if_mixed(self) -> None:
        cells, keys = self.distinct, self.keys
        amounts = amounts_as_text(self.name, cells, keys)
        self.notices += amounts or mixed_column(self._numeric, cells, keys)
