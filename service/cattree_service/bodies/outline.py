"""Sizing a prediction request from its punctuation, before any row is built.

Parsing turns three bytes, `{},`, into seventy, so a body within its limit could still fill the
memory before its rows were counted.
"""

from dataclasses import dataclass

import numpy as np

from cattree_service.bodies.sizes import TableLimits
from cattree_service.problems import past_limit

_PIECE = 2**18
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'"{}[],:'))
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"{[")] = 1
_DEPTH_CHANGE[list(b"}]")] = -1
_IN_ROWS, _IN_A_ROW = 2, 3
# A list or an object takes about as much memory as this many plain values.
CELLS_PER_CONTAINER = 8


@dataclass
class Outline:
    """`nested` counts the lists and objects within rows, and `values` everything between commas."""

    rows: int = 1
    cells: int = 0
    nested: int = 0
    values: int = 0


def outline_of(text: bytes) -> Outline:
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    outline, quotes, depth = Outline(), 0, 0
    for start in range(0, len(unescaped), _PIECE):
        piece = unescaped[start : start + _PIECE].translate(None, _NOT_PUNCTUATION)
        marks = np.frombuffer(piece, np.uint8)
        is_quote = marks == ord('"')
        marks = marks[np.logical_xor.accumulate(is_quote) == bool(quotes % 2)]
        quotes += piece.count(b'"')
        changes = _DEPTH_CHANGE.take(marks)
        depths = depth + np.cumsum(changes, dtype=np.int32)
        depth += int(changes.sum())
        commas, colons = marks == ord(","), marks == ord(":")
        outline.rows += int(np.count_nonzero(commas & (depths == _IN_ROWS)))
        outline.cells += int(np.count_nonzero(colons & (depths == _IN_A_ROW)))
        outline.nested += int(np.count_nonzero((changes > 0) & (depths > _IN_A_ROW)))
        outline.values += int(np.count_nonzero(commas & (depths >= _IN_ROWS)))
    return outline


def check_outline(text: bytes, limits: TableLimits) -> None:
    outline = outline_of(text)
    # The widest row has at least the average number of columns.
    limits.check(outline.rows, -(-outline.cells // outline.rows))
    cells = outline.values + outline.nested * CELLS_PER_CONTAINER
    if cells > limits.max_cells:
        found = f"With the lists and objects inside them, the rows count as {cells:,} cells"
        remedy = "Leave out the columns that the model does not use."
        raise past_limit(found, limits.cells_setting, limits.max_cells, remedy)
