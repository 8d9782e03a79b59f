"""The columns of a result: those that are kept, `prediction`, its numbers, reasons and `error`."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cattree.internal.tables import factorize, quote
from cattree.results import Reason
from cattree_service.problems import Problem
from cattree_service.results.values import array_of

# A name, and an Arrow array.
Column = tuple[str, Any]

COMPUTED = {b"computed": b""}
"""The metadata of a column of the model's numbers, which are all finite."""


def answer_columns(answer: Mapping[str, Any]) -> Iterator[Column]:
    """From the fields of an answer to /predict."""
    if (classes := answer.get("classes")) is None:
        yield "prediction", pa.array(answer["predictions"], pa.float64())
    else:
        chosen = factorize(answer["predictions"])
        # From every class, so that the type does not depend on which are predicted.
        labels = array_of([*chosen.values, *classes])
        yield "prediction", labels.take(chosen.index)
        yield from _numbers([f"probability_{_text(c)}" for c in classes], answer["probabilities"])
    if levels := answer.get("quantile_levels"):
        yield from _numbers([f"quantile_{level}" for level in levels], answer["quantiles"])
    if answer.get("intervals") is not None:
        yield from _numbers(["interval_low", "interval_high"], answer["intervals"])


def reason_columns(reasons: Sequence[Sequence[Reason]], count: int) -> Iterator[Column]:
    for rank in range(count):
        found: list[Mapping[str, Any]] = [own[rank] if rank < len(own) else {} for own in reasons]
        columns, values, amounts = (
            [each.get(field) for each in found] for field in ("column", "value", "contribution")
        )
        yield f"reason_{rank + 1}_column", pa.array(columns, pa.string())
        yield f"reason_{rank + 1}_value", array_of(values)
        yield f"reason_{rank + 1}_contribution", pa.array(amounts, pa.float64())


def piece_of(kept: Sequence[Column], added: Sequence[Column]) -> Any:
    """A run of a result's rows, as a record batch."""
    name, count = Counter(name for name, _ in (*kept, *added)).most_common(1)[0]
    if count > 1:
        detail = f"The kept column {quote(name)} clashes with a column of the output."
        raise Problem("invalid_params", detail)
    fields = [pa.field(name, array.type) for name, array in kept]
    for name, array in added:
        is_computed = array.type == pa.float64() and not name.endswith("_value")
        fields.append(pa.field(name, array.type, metadata=COMPUTED if is_computed else None))
    return pa.record_batch([array for _, array in (*kept, *added)], schema=pa.schema(fields))


def _numbers(names: list[str], table: Any) -> Iterator[Column]:
    by_column = np.asarray(table, np.float64).reshape(-1, len(names)).T
    return zip(names, map(pa.array, by_column), strict=True)


def _text(label: Any) -> str:
    return label if isinstance(label, str) else json.dumps(label)
