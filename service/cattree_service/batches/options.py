"""What a batch is asked to do, and its parts."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, Literal

from typing_extensions import TypedDict

from cattree.params import CounterMode
from cattree_service.formats import Format

OnError = Literal["fail", "skip"]

# About this many parts keep many workers busy, and cost little to hand out.
_PARTS = 32
_FEWEST_ROWS, _MOST_ROWS = 50_000, 500_000
_COST_OF_REASONS = 8  # A part with reasons is this many times shorter.


class BatchOptions(TypedDict):
    counter_mode: CounterMode
    threshold: float | None
    interval: float | None
    strict: bool
    keep: list[str]
    reasons: int
    on_error: OnError


# The number covers the options, the steps and the files that the steps make.
BATCH_FORMAT = Format[Any]("This batch")


class Step(IntEnum):
    """Only PrefixTest and FullTest need the first two."""

    COUNT = 0
    ADD_UP = 1
    SCORE = 2


def plan(n_rows: int, options: BatchOptions) -> Iterator[tuple[Step, int, int, int]]:
    """Each part's step, its number within that step, its first row and the row after its last."""
    size = min(max(-(-n_rows // _PARTS), _FEWEST_ROWS), _MOST_ROWS)
    size //= _COST_OF_REASONS if options["reasons"] else 1
    spans = [(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
    for step in [Step.SCORE] if options["counter_mode"] == "SkipTest" else Step:
        for number, span in enumerate([(0, n_rows)] if step == Step.ADD_UP else spans):
            yield step, number, *span
