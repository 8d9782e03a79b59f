"""From scores to the columns that the query adds."""

from cattree.export.plan import Plan
from cattree.export.sql.dialects import Dialect, folded
from cattree.export.sql.names import probability_names, text_of
from cattree.export.sql.query import Columns, Query
from cattree.losses.links import LOG, SIGMOID, SOFTMAX
from cattree.params import Label

_LONGEST_EXPONENT = 700  # PostgreSQL raises an error where exp() underflows


def outputs_of(plan: Plan, query: Query, scores: list[str]) -> Columns:
    if not plan.classes:
        return _values(plan, query, scores)
    probabilities = _probabilities(plan, query, scores)
    chosen = _chosen(plan, query.sql, probabilities)
    return {"prediction": chosen, **dict(zip(probability_names(plan), probabilities, strict=True))}


def _values(plan: Plan, query: Query, scores: list[str]) -> Columns:
    sql = query.sql
    values = [_exp(sql, score) for score in scores] if plan.link == LOG else scores
    values = [f"{it} * _exposure" for it in values] if plan.exposure else values
    names = [f"_value{at}" for at in range(len(values))]
    query.step("values", dict(zip(names, values, strict=True)), keep=["_row"])
    names = [f"_last.{name}" for name in names]
    outputs = {"prediction": names[0]}
    for level, own in plan.quantiles.items():
        outermost = sql.least if level < 0.5 else sql.greatest
        outputs[f"quantile_{level}"] = folded([names[at] for at in own], ", ", outermost)
    return outputs


def _probabilities(plan: Plan, query: Query, scores: list[str]) -> list[str]:
    sql, values = query.sql, scores
    if plan.link == SIGMOID:
        second = f"1 / (1 + {_exp(sql, f'-{scores[0]}')})"
        values = [f"1 - {second}", second]
    elif plan.link == SOFTMAX:
        query.step("largest", {"_largest": folded(scores, ", ", sql.greatest)})
        query.step("odds", {it: _exp(sql, f"{it} - _largest") for it in scores}, keep=["_row"])
        query.step("total", {"_total": folded(scores, " + ")})
        values = [f"{score} / _total" for score in scores]
    probabilities = {f"_probability{at}": it for at, it in enumerate(values)}
    names = query.step("probabilities", probabilities, keep=["_row"])
    query.step(
        "likeliest", {"_least": f"{folded(names, ', ', sql.greatest)} - {sql.number(1e-12)}"}
    )
    return [f"_last.{name}" for name in names]


def _chosen(plan: Plan, sql: Dialect, probabilities: list[str]) -> str:
    """As in `scoring.classes`, a tie goes to the later class."""
    literals = _literals(sql, plan.classes)
    if plan.cut_off:
        positive, threshold = plan.cut_off
        is_positive = f"{probabilities[positive]} >= {sql.number(float(threshold))}"
        return (
            f"CASE WHEN {is_positive} THEN {literals[positive]} ELSE {literals[1 - positive]} END"
        )
    labels = zip(probabilities, literals, strict=True)
    arms = [f"\n    WHEN {it} >= _last._least THEN {label}" for it, label in labels]
    return f"CASE{''.join(reversed(arms))}\n  END"


def _exp(sql: Dialect, power: str) -> str:
    return f"EXP({sql.greatest}({sql.least}({power}, {_LONGEST_EXPONENT}), -{_LONGEST_EXPONENT}))"


def _literals(sql: Dialect, classes: list[Label]) -> list[str]:
    """Of one SQL type, which is text if the classes have no other in common."""
    kinds = set(map(type, classes))
    numbers = [label for label in classes if not isinstance(label, str)]
    if kinds == {bool}:
        return ["(1 = 1)" if label else "(1 = 0)" for label in classes]
    if kinds == {int} and max(map(abs, numbers)) < 2**63:
        return list(map(str, classes))
    if kinds <= {int, float} and all(float(it) == it for it in numbers):
        return list(map(sql.number, numbers))
    return [sql.text(text_of(label)) for label in classes]
