"""Limits on the table in a request."""

from dataclasses import dataclass
from typing import Any, Self

from cattree.errors import Fault
from cattree_service.problems import Problem, past_limit
from cattree_service.settings import MIB, Settings

# A body up to this size is parsed on the event loop, and is not counted as in flight.
SMALL_BODY = MIB


@dataclass(slots=True)
class TableLimits:
    max_rows: int | None
    max_columns: int
    max_cells: int
    cells_setting: str

    @classmethod
    def for_training(cls, settings: Settings) -> Self:
        return cls(None, settings.max_columns, settings.max_training_cells, "MAX_TRAINING_CELLS")

    @classmethod
    def for_prediction(cls, settings: Settings) -> Self:
        return cls(
            settings.max_prediction_rows,
            settings.max_columns,
            settings.max_prediction_cells,
            "MAX_PREDICTION_CELLS",
        )

    def check(self, rows: int, columns: int) -> None:
        if self.max_rows is not None and rows > self.max_rows:
            found = f"The request has {rows:,} rows"
            raise past_limit(found, "MAX_PREDICTION_ROWS", self.max_rows, "Send smaller batches.")
        if columns > self.max_columns:
            found = f"The rows have {columns:,} different columns"
            raise past_limit(found, "MAX_COLUMNS", self.max_columns, "Send fewer columns.")
        if rows * columns > self.max_cells:
            found = f"{rows:,} rows times {columns:,} columns make {rows * columns:,} cells"
            remedy = "Send fewer rows or columns."
            raise past_limit(found, self.cells_setting, self.max_cells, remedy)

    def check_rows(self, rows: list[Any], field: str = "rows") -> None:
        """Every key that any row has is a column, so a small body can stand for a huge table."""
        if not rows:
            raise Problem("no_rows", f"'{field}' is empty. Send at least one row.")
        if set(map(type, rows)) != {dict}:
            position = next(i for i, row in enumerate(rows) if not isinstance(row, dict))
            message = f"Row {position} of '{field}' must be an object of column names and values."
            raise Problem("invalid_data", message, [Fault(position, None, message)])
        self.check(len(rows), len(set().union(*rows)))
