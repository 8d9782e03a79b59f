"""Sizing a prediction request from its punctuation, before any row is built.

Parsing turns three bytes, `{},`, into seventy, so a body within its limit could still fill the
memory before its rows were counted.
"""

from cattree.internal.serving import outline_of
from cattree_service.bodies.sizes import TableLimits
from cattree_service.problems import past_limit

# A list or an object takes about as much memory as this many plain values.
CELLS_PER_CONTAINER = 8


def check_outline(text: bytes, limits: TableLimits) -> None:
    outline = outline_of(text)
    # The widest row has at least the average number of columns.
    limits.check(outline.rows, -(-outline.cells // outline.rows))
    cells = outline.values + outline.nested * CELLS_PER_CONTAINER
    if cells > limits.max_cells:
        found = f"With the lists and objects inside them, the rows count as {cells:,} cells"
        remedy = "Leave out the columns that the model does not use."
        raise past_limit(found, limits.cells_setting, limits.max_cells, remedy)
