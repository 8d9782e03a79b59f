"""Reading a piece of a dataset by a model's rules, with its rows numbered as in the dataset."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cattree.errors import Fault, InputError
from cattree.internal.serving import ReadRows, ServedModel
from cattree.internal.tables import Table, by_row, quote
from cattree_service.tables.stored import take_rows

Rows = NDArray[np.intp]

# The count is of one piece's rows, and so is dropped.
_FIRST_ROW = re.compile(r"^Row (\d+)( \([\d,]+ rows in all\))?")


class Piece(NamedTuple):
    whole: Table
    errors: dict[int, str]  # by position in `whole`: why the row is skipped
    positions: Rows  # of the other rows
    table: Table  # those rows
    read: ReadRows


def read_piece(model: ServedModel, whole: Table, first: int, *, strict: bool, skip: bool) -> Piece:
    table, positions, errors = whole, np.arange(whole.n_rows), {}
    try:
        read = model.read(whole, strict=strict)
    except InputError as error:
        if not skip or not _faults_of(error):
            raise _renumbered(error, first) from None
        errors = _FaultFinder(model, strict).errors(whole, positions)
        positions = np.setdiff1d(positions, list(errors))
        table = take_rows(whole, positions)
        read = model.read(table, strict=strict)
    read.warnings = [
        replace(each, rows=(positions[each.rows] + first).tolist()) for each in read.warnings
    ]
    return Piece(whole, errors, positions, table, read)


class _FaultFinder:
    """An error lists only its first rows, so the others are halved until they can all be read."""

    def __init__(self, model: ServedModel, strict: bool) -> None:
        self._model, self._strict = model, strict
        self._violations: dict[tuple[str, str], str] = {}

    def errors(self, table: Table, positions: Rows) -> dict[int, str]:
        try:
            self._model.read(table, strict=self._strict)
        except InputError as error:
            if not (faults := _faults_of(error)):
                raise
            is_violation = error.code == "strict_violation"
        else:
            return {}
        found = {
            int(positions[row]): self._violation(table, row, fault) if is_violation else _say(fault)
            for row, fault in faults.items()
        }
        others = np.setdiff1d(np.arange(table.n_rows), list(faults), assume_unique=True)
        for half in filter(len, np.array_split(others, 2)):
            found |= self.errors(take_rows(table, half), positions[half])
        return found

    def _violation(self, table: Table, row: int, fault: Fault) -> str:
        """A warning quotes several rows' values, so each value is read again alone."""
        alone, schema = take_rows(table, np.array([row])), self._model.trained.schema
        name = str(fault.column)
        key = name, repr(by_row(schema.open(alone).find(name, schema.names).column))
        if key not in self._violations:
            own = self._model.read(alone, strict=False).warnings
            self._violations[key] = " ".join(each.message for each in own if each.column == name)
        return self._violations[key] or fault.message


def _faults_of(error: InputError) -> dict[int, Fault]:
    """Each listed row's first."""
    return {fault.row: fault for fault in reversed(error.errors) if fault.row is not None}


def _say(fault: Fault) -> str:
    return f"Column {quote(fault.column)}: {fault.message}"


def _renumbered(error: InputError, first: int) -> InputError:
    detail = _FIRST_ROW.sub(lambda match: f"Row {int(match[1]) + first}", error.detail)
    faults = [f if f.row is None else replace(f, row=f.row + first) for f in error.errors]
    return InputError(error.code, detail, faults)
