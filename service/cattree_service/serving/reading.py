"""From the text of a request to its options and its rows, within the limits."""

from contextlib import suppress

from cattree.internal.serving import read_columnar
from cattree_service.bodies.outline import check_outline
from cattree_service.bodies.parsing import parse
from cattree_service.bodies.sizes import SMALL_BODY, TableLimits
from cattree_service.problems import Problem
from cattree_service.serving.scoring import Data, Request

WORTH_READING_BY_COLUMN = 2**14  # bytes


def read_request(
    limits: TableLimits, text: bytes, shape: type[Request], *, by_column: bool
) -> tuple[Request, Data | None]:
    """The rows are None if a dataset is named. Every refusal comes from the body as it was sent."""
    if len(text) > SMALL_BODY:
        check_outline(text, limits)
    if by_column and (
        found := read_columnar(
            text, limits.max_rows or len(text), limits.max_columns, limits.max_cells
        )
    ):
        with suppress(Problem):
            request, first_row = _parse(limits, found.rest, shape)
            return request, None if first_row is None else found.table
    return _parse(limits, text, shape)


def _parse(limits: TableLimits, text: bytes, shape: type[Request]) -> tuple[Request, Data | None]:
    request = parse(text, shape)
    rows, dataset = vars(request).get("rows"), vars(request).get("dataset")
    if rows is None and dataset is None:
        raise Problem("no_rows", "There are no rows. Send rows or dataset.")
    if rows is not None:
        if dataset is not None:
            raise Problem("invalid_request", "Send rows or dataset, not both.")
        limits.check_rows(rows)
    return request, rows
