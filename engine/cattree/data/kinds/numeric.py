"""Numbers, and amounts such as $1,200, (45), 66.7K and 12%."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from cattree.data.cells import Distinct, Floats, Moments, Numbers, RawColumn
from cattree.data.column import MISSING_CELL, Cell, Column, Kind, Reading, Settled, misfits, without
from cattree.data.evidence import Evidence
from cattree.data.report import notice, refusal, types_entry
from cattree.data.spellings.amounts import PERCENT, Amount, split_amount
from cattree.data.spellings.numerals import (
    DecimalMark,
    is_identifier,
    read_numeral,
    read_tidy_numerals,
)
from cattree.data.values import UnusableValueError, fold, key_of, plain, quote, quote_all, typed
from cattree.errors import Notice

_THOUSANDS_LIKE = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
_POWER_OF_K, _POWER_OF_B = 3, 9
_BARE = re.compile(r"[+\-\u2212]?[0-9.,'\u2019\s]+")


@dataclass(frozen=True)
class Numeric(Column):
    type: ClassVar[Kind] = "numeric"

    decimal: DecimalMark = None
    unit: str = ""
    """The currency of the training amounts, or PERCENT. No other unit is read."""

    @classmethod
    def recognise(cls, evidence: Evidence) -> Settled | None:
        return cls._fit(evidence, declared=False)

    @classmethod
    def declare(cls, evidence: Evidence, argument: str | None) -> Settled:
        return cls._fit(evidence, declared=True) or cls._likeliest(evidence).settled(evidence)

    @classmethod
    def _fit(cls, evidence: Evidence, *, declared: bool) -> Settled | None:
        column = cls(evidence.name, evidence.missing, decimal=evidence.decimal)
        if isinstance(evidence.cells, Moments):
            return None
        if isinstance(evidence.cells, Numbers):
            has_numbers = declared or not np.isnan(evidence.cells.array).all()
            return column.settled(evidence) if has_numbers else None
        amounts: dict[str, Amount] = {}
        numbers = column._tidy_numbers(evidence.distinct)
        if numbers is None:
            marks = _fitting_marks(evidence, amounts, declared)
            if not marks and (amounts := _amounts_of_one_unit(evidence, declared)):
                marks = _fitting_marks(evidence, amounts, declared)
            if not marks:
                return None
            is_guess = not declared and (bool(amounts) or evidence.has_markers)
            mark = _choose_mark(evidence, marks, may_guess=is_guess)
            unit = max((amount.unit for amount in amounts.values()), default="")
            column, numbers = (
                replace(column, decimal=mark, unit=unit, lenient=is_guess),
                marks[mark],
            )
        if not (declared or np.isfinite(numbers).any()):
            return None
        if np.isinf(numbers).any():
            return column.settled(evidence)  # Refuses them by row, unless they are missing.
        if evidence.decimal is None and column.decimal is None:
            _warn_of_points(evidence, amounts)
        if amounts:
            _warn_of_units(evidence, amounts)
        elif not (declared or evidence.is_text):
            _warn_of_quotes(evidence, numbers)
        codes = without(evidence.distinct.spread(numbers), column.missing_numbers)
        return Settled(column, Reading(codes))

    @classmethod
    def _likeliest(cls, evidence: Evidence) -> Self:
        """The rules under which the fewest values are refused, so that the error names those."""
        units = Counter(found.unit for key in evidence.sample if (found := split_amount(key)))
        unit = max(filter(None, units), key=units.__getitem__, default="")
        marks: list[DecimalMark] = [evidence.decimal] if evidence.decimal else [None, ".", ","]
        rules = [cls(evidence.name, evidence.missing, decimal=mark, unit=unit) for mark in marks]
        return max(rules, key=lambda column: evidence.count_fitting(column.number_of))

    @cached_property
    def missing_numbers(self) -> tuple[float, ...]:
        numbers = [label for label in map(typed, self.missing) if type(label) in (int, float)]
        return (*map(float, numbers), *self.missing_infinities)

    def number_of(self, value: Any, key: str) -> float | None:
        """The number in a usable, present value (perhaps infinite), or None if it holds none."""
        if (number := plain_number(value, self.decimal)) is not None or self.legacy:
            return number
        if (amount := split_amount(key)) is None or amount.unit not in ("", self.unit):
            return None
        if self.decimal:
            return amount.value(self.decimal)
        # Training may have had no number with a fraction, or large enough for a thousands mark.
        with_point, with_comma = amount.value("."), amount.value(",")
        if self.unit or self.lenient or not _BARE.fullmatch(key):
            return with_comma if with_point is None else with_point
        return with_point if with_comma in (None, with_point) else None

    def read(self, raw: RawColumn, notices: list[Notice]) -> Floats:
        cells = self.cells_of(raw)
        if isinstance(cells, Numbers) and not np.isinf(cells.array).any():
            return without(cells.array, self.missing_numbers)
        cells = cells.distinct()
        tidy = self._tidy_numbers(cells)
        numbers = self._parse(cells, notices) if tidy is None else tidy
        return without(cells.spread(numbers), self.missing_numbers)

    def _tidy_numbers(self, cells: Distinct) -> Floats | None:
        """Each value's number, if all are texts that need none of the finer rules."""
        # A listed text such as "9.90" is missing only in that spelling.
        listed_texts = [key for key in self.missing if isinstance(typed(key), str)]
        if self.decimal == "," or any(read_numeral(key, None) is not None for key in listed_texts):
            return None
        return read_tidy_numerals(cells.values)

    def _parse(self, cells: Distinct, notices: list[Notice]) -> Floats:
        parsed = self.parse(cells, self.number_of, math.nan)
        numbers = without(np.array(parsed, dtype=np.float64), self.missing_numbers)
        unread, infinite = misfits(parsed), np.flatnonzero(np.isinf(numbers)).tolist()
        if unread:
            first = cells.values[cells.index[cells.rows_of(unread)[0]]]
            positions = sorted(unread + infinite) if self.lenient else unread
            self.reject(cells, positions, *self.fault_of(first), notices)
        elif infinite:
            advice = 'To read infinities as missing, list "inf" or "-inf" in missing_values.'
            self.reject(cells, infinite, "is infinite, or too large for a number", advice, notices)
        numbers[infinite] = np.nan
        return numbers

    def fault_of(self, value: Any) -> tuple[str, str]:
        """Why a value was not read, and what to do."""
        amount = None if self.legacy else split_amount(key_of(value))
        if amount and amount.unit not in ("", self.unit):
            unit = f"is in {self.unit}" if self.unit else "was trained with no unit"
            return "is not a number in the column's unit", f"The column {unit}."
        fits_a_mark = plain_number(value, ",") is not None or plain_number(value, ".") is not None
        if not (fits_a_mark or (amount and (amount.value(",") or amount.value(".")))):
            return "is not a number", (
                "The column is numeric. To read such a value as missing or as a category, "
                "train with missing_values or types."
            )
        style = "a decimal comma" if self.decimal == "," else "a decimal point"
        marks = " and no thousands marks" if self.decimal is None else ""
        advice = f"The column is read with {style}{marks}. The training option decimal sets that."
        return "is not a number", advice

    def read_cell(self, value: Any) -> Cell | None:
        try:
            key = key_of(value)
        except UnusableValueError:
            return None
        number = math.nan if self.is_blank(key) else self.number_of(value, key)
        if number is None or math.isinf(number):
            return None
        return MISSING_CELL if number in self.missing_numbers else (number, None)

    def ready_codes(self) -> tuple[Mapping[Any, float] | None, frozenset[Any]]:
        return {} if self.missing_numbers else None, frozenset()


def plain_number(value: Any, mark: DecimalMark) -> float | None:
    value = plain(value)
    if isinstance(value, str):
        return read_numeral(fold(value), mark)
    if value is None or isinstance(value, bool):
        return None
    try:
        return float(value)
    except OverflowError:
        return math.inf


def _amounts_of_one_unit(evidence: Evidence, declared: bool) -> dict[str, Amount]:
    """The parts of each key that is more than a numeral. Empty unless all the keys are amounts."""
    if all(map(_BARE.fullmatch, filter(None, evidence.keys))):  # Such as millions of ids.
        return {}
    split = evidence.read_all(lambda _, key: split_amount(key), Amount("", False, "", 0))
    amounts = {
        key: amount
        for key, amount in zip(evidence.keys, split or [], strict=False)
        if amount.numeral and not _BARE.fullmatch(key)
    }
    examples = {amount.unit: key for key, amount in amounts.items() if amount.unit}
    if len(examples) < 2:
        return amounts
    if not declared:
        message = (
            f"Column {quote(evidence.name)} holds amounts in different currencies or units, such "
            f"as {quote_all(list(examples.values()))}, and was read as categorical. Convert them "
            f"to one, or set {types_entry(evidence.name, 'categorical')}."
        )
        rows = evidence.distinct.rows_of(evidence.positions(amounts.__contains__))
        evidence.notices.append(notice("mixed_column", evidence.name, message, rows))
    return {}


def _fitting_marks(
    evidence: Evidence, amounts: dict[str, Amount], declared: bool
) -> dict[DecimalMark, Floats]:
    """Each value's number, under each decimal mark that is worth trying and reads them all."""

    def fitting(*marks: DecimalMark) -> dict[DecimalMark, Floats]:
        found = {mark: evidence.read_all(partial(read, mark), math.nan) for mark in marks}
        return {mark: np.array(numbers) for mark, numbers in found.items() if numbers is not None}

    def read(mark: DecimalMark, value: Any, key: str) -> float | None:
        if key in amounts:
            return amounts[key].value(mark)
        is_code = not declared and not isinstance(value, float) and is_identifier(key)
        return None if is_code else plain_number(value, mark)

    if (found := fitting(evidence.decimal)) or evidence.decimal == ".":
        return found
    # Under a decimal comma, a column such as 1.5, 2.25 can still be read in only one way.
    return fitting(None) if evidence.decimal == "," else fitting(".", ",")


def _choose_mark(
    evidence: Evidence, marks: dict[DecimalMark, Floats], *, may_guess: bool
) -> DecimalMark:
    if len(marks) == 2:
        differing = np.flatnonzero((marks["."] < marks[","]) | (marks["."] > marks[","])).tolist()
        reason = "could have a decimal comma or a thousands mark"
        advice = 'Set decimal to "," for the first or to "." for the second.'
        if differing and not may_guess:
            cells = evidence.distinct
            raise refusal(evidence.name, cells, differing, reason, advice, "ambiguous_value")
        sentence = f"{reason}, and was read with a thousands mark. {advice}"
        evidence.warn("ambiguous_decimal", differing, sentence)
    return next(iter(marks))


def _warn_of_points(evidence: Evidence, amounts: dict[str, Amount]) -> None:
    dotted = []
    for position, value in enumerate(evidence.distinct.values):
        if isinstance(value, str) and "." in value and not evidence.is_blank(key := key_of(value)):
            numeral = amounts[key].numeral if key in amounts else value.strip()
            if "." in numeral and not _THOUSANDS_LIKE.fullmatch(numeral):
                return
            dotted += [position] * ("." in numeral)
    sentence = 'was read with a decimal point. If the point marks thousands, set decimal to ",".'
    evidence.warn("ambiguous_decimal", dotted, sentence)


def _warn_of_units(evidence: Evidence, amounts: dict[str, Amount]) -> None:
    units = {amount.unit for amount in amounts.values()}
    if PERCENT in units:
        bare = evidence.positions(lambda key: key not in amounts and key.strip("0.,"))
        sentence = "has no percent sign, unlike other values, so it was not divided by 100."
        evidence.warn("guessed_unit", bare, sentence)
    # With no currency or fraction, 12B may be a flat or bytes, and 3M with no K beside it months.
    powers = {amount.power for amount in amounts.values()}
    are_whole = all(amount.numeral.isdigit() for amount in amounts.values() if amount.power)
    if units == {""} and are_whole:
        least = _POWER_OF_B if _POWER_OF_K in powers else 1
        scaled = {key for key, amount in amounts.items() if amount.power >= least}
        sentence = (
            "was read as millions or billions. If it is a label, set "
            f"{types_entry(evidence.name, 'categorical')}."
        )
        evidence.warn("guessed_unit", evidence.positions(scaled.__contains__), sentence)


def _warn_of_quotes(evidence: Evidence, numbers: Floats) -> None:
    cells, present = evidence.distinct, np.flatnonzero(~np.isnan(numbers)).tolist()
    if texts := [position for position in present if isinstance(cells.values[position], str)]:
        message = (
            f"Column {quote(evidence.name)} holds numbers as text, such as "
            f"{quote(cells.values[texts[0]])}, and was read as numeric. "
            f"If they are codes, set {types_entry(evidence.name, 'categorical')}."
        )
        rows = cells.rows_of(texts)
        evidence.notices.append(notice("numbers_as_text", evidence.name, message, rows))
