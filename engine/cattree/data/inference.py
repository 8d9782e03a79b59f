"""Settle a training column's kind and reading rules, and the features that are derived."""

from collections.abc import Iterator, Mapping

import numpy as np

from cattree.data.cells import Floats, RawColumn, to_cells
from cattree.data.column import Settled
from cattree.data.derived import Derived, Deriving
from cattree.data.evidence import Evidence
from cattree.data.kinds import KINDS
from cattree.data.kinds.categorical import Categorical
from cattree.data.misread import warn_if_misread
from cattree.errors import InputError
from cattree.params import DERIVED_KINDS


def settle(evidence: Evidence, declared: str | None, *, may_guess: bool = True) -> Settled:
    """Read a column as its `types` entry says, or else as the first kind that its values fit.

    Without `may_guess`, values that could be categories stay categories.
    """
    if declared is not None:
        kind, _, argument = declared.partition(":")
        return KINDS[kind].declare(evidence, argument or None)
    before = len(evidence.notices)
    for candidate in KINDS.values():
        settled = candidate.recognise(evidence)
        if settled and (may_guess or not settled.column.lenient):
            if isinstance(settled.column, Categorical):
                warn_if_misread(evidence, evidence.notices[before:])
            return settled
        if settled:
            del evidence.notices[before:]
    raise AssertionError("Any column can be categorical.")


def inferred_type(name: str, raw: RawColumn, is_text: bool) -> str | None:
    """The type that training gives a column by default, or None if it needs an option."""
    try:
        evidence = Evidence(name, to_cells(raw), frozenset(), None, is_text, [])
        return settle(evidence, None).column.type
    except InputError:
        return None


def derive(settled: Mapping[int, Settled]) -> Iterator[tuple[Derived, Floats]]:
    """The features of these columns that vary, with their values."""
    readings = {position: each.reading for position, each in settled.items()}
    for name in DERIVED_KINDS:
        own = {position: each for position, each in settled.items() if each.column.type == name}
        kind = KINDS[name]
        for feature in kind.derive(own) if issubclass(kind, Deriving) else ():
            values = feature.compute(readings)
            if np.fmin.reduce(values) < np.fmax.reduce(values):
                yield feature, values
