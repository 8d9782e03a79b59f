"""The column that says how much of something a row's target is the total of, such as years."""

from typing import Any

import numpy as np

from cattree.data.cells import Floats, Mask
from cattree.data.column import Column
from cattree.data.report import notice, refuse_numbers
from cattree.data.schema import Schema
from cattree.data.values import quote
from cattree.errors import Notice

_LEAST, _MOST = 1e-30, 1e30  # rates and their weighted squares then stay finite


def check_exposure(name: str, exposure: Floats, rows: Mask) -> None:
    faulty = rows & ~((exposure >= _LEAST) & (exposure <= _MOST))
    reason = "cannot be an exposure, which is a positive number from 1e-30 to 1e30"
    refuse_numbers(name, exposure, faulty, reason)


class ExposureReader:
    """Reads the exposure of new rows."""

    def __init__(self, column: Column, schema: Schema) -> None:
        self._name, self._schema = column.name, Schema([column], (), schema.objects)

    def read(
        self, data: Any, *, strict: bool = False, needed: Mask | bool = False
    ) -> tuple[Floats, list[Notice]]:
        """A row that has none is refused if it is `needed`. Otherwise it gets 1."""
        (exposure,), notices = self._schema.read(data, strict=strict)
        if len(exposure) and exposure.min() >= _LEAST and exposure.max() <= _MOST:
            return exposure, notices
        lacking = np.isnan(exposure)
        check_exposure(self._name, exposure, ~lacking | needed)
        notices = [found for found in notices if found.code != "absent_column"]
        if lacking.any():
            message = (
                f"Rows have no exposure in column {quote(self._name)}, so their prediction is the "
                "rate: the total for an exposure of 1."
            )
            notices.append(notice("missing_exposure", self._name, message, np.flatnonzero(lacking)))
        return np.where(lacking, 1.0, exposure), notices
