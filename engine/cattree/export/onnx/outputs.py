"""From scores to a graph's outputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cattree.data.values import key_of
from cattree.export.onnx.features import read_number
from cattree.export.onnx.graph import DOUBLE, Graph
from cattree.export.plan import Plan
from cattree.losses.links import LOG, SIGMOID, SOFTMAX
from cattree.params import Label
from cattree.runtime.jit import Array
from cattree.scoring.classes import CLASS_TIE


def outputs_of(graph: Graph, plan: Plan, scores: str) -> Iterator[tuple[str, Any, tuple[Any, ...]]]:
    """The predictions, and then any probabilities or quantiles, with their dtypes and shapes."""
    op, answers = graph.op, scores
    if plan.link == SIGMOID:
        second = op("Div", 1.0, op("Add", 1.0, op("Exp", op("Neg", scores))))
        answers = op("Concat", op("Sub", 1.0, second), second, axis=1)
    elif plan.link in (SOFTMAX, LOG):
        answers = op("Exp" if plan.link == LOG else "Softmax", scores)
    if plan.exposure:
        exposure = read_number(graph, plan.exposure)
        exposure = op("Where", op("IsNaN", exposure), 1.0, exposure)
        answers = op("Mul", answers, graph.column(exposure))

    if plan.classes:
        labels = _labels(plan.classes)
        yield op("Gather", labels, _chosen(graph, plan, answers)), labels.dtype, ("rows",)
        yield answers, float, ("rows", len(labels))
        return
    yield op("Gather", answers, 0, axis=1), float, ("rows",)
    if quantiles := [
        op("ReduceMin" if level < 0.5 else "ReduceMax", op("Gather", answers, outputs, axis=1), [1])
        for level, outputs in plan.quantiles.items()
    ]:
        yield op("Concat", *quantiles, axis=1), float, ("rows", len(quantiles))


def _chosen(graph: Graph, plan: Plan, probabilities: str) -> str:
    op = graph.op
    if plan.cut_off:
        positive, threshold = plan.cut_off
        chance = op("Gather", probabilities, positive, axis=1)
        return op("Where", op("GreaterOrEqual", chance, float(threshold)), positive, 1 - positive)
    least = op("Sub", op("ReduceMax", probabilities, [1]), CLASS_TIE)
    is_likeliest = op("Cast", op("GreaterOrEqual", probabilities, least), to=DOUBLE)
    return op("ArgMax", is_likeliest, axis=1, keepdims=0, select_last_index=1)


def _labels(classes: list[Label]) -> Array:
    """The classes in a type that holds them all exactly, and failing that as text."""
    kinds, labels = set(map(type, classes)), np.array(classes)
    is_typed = kinds in ({bool}, {int}, {float}, {int, float}) and labels.dtype != object
    if is_typed and labels.tolist() == classes:
        return labels
    return np.array([it if isinstance(it, str) else key_of(it) for it in classes], object)
