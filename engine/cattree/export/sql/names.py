"""The names that an engine cannot hold or tell apart."""

import json
from collections import Counter

from cattree.export.plan import Plan, refusal
from cattree.export.sql.dialects import DIALECTS, Dialect
from cattree.params import Label


def input_names(plan: Plan) -> list[str]:
    return [each.name for each in (*plan.inputs.values(), plan.exposure) if each]


def probability_names(plan: Plan) -> list[str]:
    return [f"probability_{text_of(label)}" for label in plan.classes]


def text_of(label: Label) -> str:
    return label if isinstance(label, str) else json.dumps(label)


def check_names(plan: Plan, dialect: str) -> None:
    if faulty := _faulty(DIALECTS[dialect], sorted(set(input_names(plan))), are_read=True):
        reason = f"{dialect} cannot have such a name, or tell such names apart"
        raise refusal(faulty, reason, "Train with another name, or use ignore.")
    if faulty := _faulty(DIALECTS[dialect], probability_names(plan), are_read=False):
        reason = f"{dialect} cannot name them, or tell their names apart"
        raise refusal(faulty, reason, "Train with other labels for those classes.")


def _faulty(sql: Dialect, names: list[str], *, are_read: bool) -> list[str]:
    """The names of a result may differ in case alone, since the query never looks them up."""
    if unusable := [name for name in names if not sql.can_name(name)]:
        return unusable
    identities = [sql.identity(name) for name in names]
    if not are_read:
        identities = [name[: len(it)] for name, it in zip(names, identities, strict=True)]
    counts = Counter(identities)
    return [name for name, it in zip(names, identities, strict=True) if counts[it] > 1]
