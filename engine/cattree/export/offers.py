"""The exports that a model allows, found without writing them or importing onnx."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

from cattree.errors import InputError
from cattree.export.plan import Plan, plan_of, refuse_calendar
from cattree.export.sql.dialects import DIALECTS
from cattree.export.sql.names import check_names
from cattree.storage.trained import Trained


class Offers(NamedTuple):
    dialects: list[str]  # of SQL
    has_onnx: bool
    refusals: list[str]  # why the others are not offered


def offers_of(trained: Trained) -> Offers:
    """A query with too many columns in one step is still refused when it is written."""
    try:
        plan = plan_of(trained)
    except InputError as refusal:
        return Offers([], False, [refusal.detail])
    refusals = []

    def passes(check: Callable[[Plan], None]) -> bool:
        try:
            check(plan)
        except InputError as refusal:
            refusals.append(refusal.detail)
            return False
        return True

    dialects = [name for name in DIALECTS if passes(partial(check_names, dialect=name))]
    if (has_onnx := passes(refuse_calendar)) and not find_spec("onnx"):
        return Offers(dialects, False, [*refusals, "ONNX needs cattree's extra of that name."])
    return Offers(dialects, has_onnx, refusals)
