"""A node's sums over its entries, and its impurity."""

import math

from cattree.runtime.intrinsics import clear
from cattree.runtime.jit import Array, expanded, inlined, inner_kernel
from cattree.tree.packed_histogram import add_packed_total
from cattree.tree.sums import (
    COUNT,
    HESSIAN,
    MSE,
    NEWTON,
    OUTPUTS,
    POISSON,
    WEIGHT,
    Rules,
    Targets,
    score,
    score_unit,
    uses_entropy,
)
from cattree.tree.workspace import Workspace, is_packed


@expanded
def entries_of(work: Workspace, node: int) -> tuple[Array, Array]:
    start, stop = work.tree.node_states[node].start, work.tree.node_states[node].stop
    return work.entries.rows[start:stop], work.entries.fractions[start:stop]


@inner_kernel
def sum_node(work: Workspace, node: int) -> None:
    rows, fractions = entries_of(work, node)
    clear(work.tree.totals[node])
    if is_packed(work):
        add_packed_total(work, node, rows)
    else:
        _add_total(work.tree.totals[node], work.targets, rows, fractions)


@inner_kernel
def find_impurity(work: Workspace, node: int) -> None:
    """Of a single tree's summed node. It is exactly 0 if the node is pure."""
    rules, total = work.rules, work.tree.totals[node]
    rows, fractions = entries_of(work, node)
    if rules.criterion == NEWTON or len(rows) == 0:
        return
    if rules.criterion == MSE:
        impurity = _variance(total, work.targets.sums, rows, fractions)
    elif rules.criterion == POISSON:
        impurity = _deviance(total, work.targets.sums, rows, fractions)
    elif _has_one_class(total, rules):
        impurity = 0.0
    elif uses_entropy(rules):
        impurity = _entropy(total, rules)
    else:
        impurity = _gini(total, rules)
    work.tree.node_states[node].impurity = max(impurity, 0.0)


@inlined
def _add_total(total: Array, targets: Targets, rows: Array, fractions: Array) -> None:
    # Kept in registers, the sums do not each wait for a store.
    weight = output = 0.0
    for entry in range(len(rows)):
        row, fraction = rows[entry], fractions[entry] if len(fractions) else 1.0
        weight += fraction * targets.sums[row, WEIGHT]
        output += fraction * targets.sums[row, OUTPUTS]
        if len(targets.labels):
            total[OUTPUTS + targets.labels[row]] += fraction * targets.sums[row, WEIGHT]
    total[COUNT], total[WEIGHT], total[HESSIAN] = len(rows), weight, weight
    total[OUTPUTS] += output


@inlined
def _variance(total: Array, sums: Array, rows: Array, fractions: Array) -> float:
    """Σ w (y - mean)² / Σ w, or 0 if that is within rounding error."""
    mean, squares = total[OUTPUTS] / total[WEIGHT], 0.0
    for entry in range(len(rows)):
        row_weight = sums[rows[entry], WEIGHT]
        deviation = sums[rows[entry], OUTPUTS] / row_weight - mean
        squares += row_weight * (fractions[entry] if len(fractions) else 1.0) * deviation**2
    variance = squares / total[WEIGHT]
    return 0.0 if variance <= (1e-12 * mean) ** 2 else float(variance)


@inlined
def _deviance(total: Array, sums: Array, rows: Array, fractions: Array) -> float:
    """2 Σ w y log(y / mean) / Σ w, or 0 if that is within rounding error."""
    mean, deviance = total[OUTPUTS] / total[WEIGHT], 0.0
    for entry in range(len(rows)):
        count = sums[rows[entry], OUTPUTS]
        if count > 0:
            excess = count * math.log(count / (sums[rows[entry], WEIGHT] * mean))
            deviance += 2 * (fractions[entry] if len(fractions) else 1.0) * excess
    return 0.0 if deviance <= 1e-12 * total[OUTPUTS] else float(deviance / total[WEIGHT])


@inlined
def _has_one_class(total: Array, rules: Rules) -> bool:
    is_pure = total[OUTPUTS] == 0 and rules.outputs == 1
    for lane in range(OUTPUTS, OUTPUTS + rules.outputs):
        is_pure |= total[lane] == total[WEIGHT]
    return bool(is_pure)


@inlined
def _entropy(total: Array, rules: Rules) -> float:
    """-Σ p log₂ p"""
    return float((0.0 - score(total, rules)) / total[WEIGHT])


@inlined
def _gini(total: Array, rules: Rules) -> float:
    """1 - Σ p², which for two classes is 2 (p - p²)."""
    weight = total[OUTPUTS] if rules.outputs == 1 else total[WEIGHT]
    return float((weight - score(total, rules)) * score_unit(rules) / total[WEIGHT])
