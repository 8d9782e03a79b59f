"""The names that an engine cannot hold or tell apart."""

from collections import Counter

from cattree.export.plan import refusal
from cattree.export.sql.dialects import DIALECTS, Dialect


def check_names(dialect: str, names: list[str]) -> None:
    if faulty := faulty_names(DIALECTS[dialect], names, are_read=True):
        reason = f"{dialect} cannot have such a name, or tell such names apart"
        raise refusal(faulty, reason, "Train with another name, or use ignore.")


def faulty_names(sql: Dialect, names: list[str], *, are_read: bool) -> list[str]:
    """The names of a result may differ in case alone, since the query never looks them up."""
    if unusable := [name for name in names if not sql.can_name(name)]:
        return unusable
    identities = [sql.identity(name) for name in names]
    if not are_read:
        identities = [name[: len(it)] for name, it in zip(names, identities, strict=True)]
    counts = Counter(identities)
    return [name for name, it in zip(names, identities, strict=True) if counts[it] > 1]
