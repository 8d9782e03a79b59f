"""Matching a column's text to the model's categories."""

from cattree.export.plan import MISSING_CODE, Input, Plan
from cattree.export.sql.dialects import Dialect
from cattree.export.sql.query import Lookup


def categories_of(sql: Dialect, plan: Plan, at: int, name: str) -> Lookup:
    column, text = plan.inputs[at], f"_in{at}"
    codes, exact = _by_lower_case(column)
    if {"true", "false"} >= set(column.categories):
        codes = {it: codes[key] for key, it in sql.booleans.items() if key in codes} | codes
    codes |= {f" {it}": column.codes[it] for it in exact}
    key = sql.lower.format(text)
    if exact:
        listed = ", ".join(category_text(sql, it) for it in exact)
        key = f"CASE WHEN {text} IN ({listed}) THEN ' ' || {text} ELSE {key} END"
    rows: list[list[int | str]] = [[category_text(sql, it), code + 1] for it, code in codes.items()]
    defaults = {f"_cell{at}": str(column.other_code + 1)}
    if not plan.boosted and column.categories:
        defaults[name] = ""
        for row, code in zip(rows, codes.values(), strict=True):
            row.append("NULL" if code < 0 else category_text(sql, column.categories[code]))
    return Lookup([key], defaults, rows)


def category_text(sql: Dialect, category: str) -> str:
    """A text that the engine cannot hold must match no row, as one with a space after it."""
    is_held = sql.nul or "\0" not in category
    return sql.text(category if is_held else f"{category!a} ")


def _by_lower_case(column: Input) -> tuple[dict[str, int], list[str]]:
    """Codes by text in lower case, and the spellings that must be matched exactly instead.

    Those are the ones whose case matters, and the ones that engines lower differently.
    """
    codes, exact = {"": MISSING_CODE}, []
    for text, code in column.codes.items():
        lowered = {text.lower(), text.encode().lower().decode()}  # the second only from A to Z
        is_caseless = text.lower() == text.upper() == text.casefold()
        is_loose = is_caseless or column.loose_codes.get(text.casefold()) == code
        if is_loose:
            codes |= dict.fromkeys(sorted({*lowered, text.casefold()}), code)
        if not is_loose or len(lowered) > 1:
            exact.append(text)
    return codes, exact
