"""From a graph's inputs to the features that the trees split on."""

import numpy as np

from cattree.data.kinds.datetime import MIDNIGHT
from cattree.export.onnx.graph import DOUBLE, INT64, Graph
from cattree.export.plan import MISSING_CODE, Encoding, Input, Plan
from cattree.runtime.jit import Array

_LARGEST_KEY = 2**62


def read_number(graph: Graph, column: Input) -> str:
    number = graph.inputs[column.name]
    if column.kind == "time_of_day":  # given as seconds since midnight
        number = graph.op("Add", number, MIDNIGHT)
    for marker in column.missing_numbers:
        number = graph.op("Where", graph.op("Equal", number, marker), np.nan, number)
    return number


def features_of(graph: Graph, plan: Plan) -> dict[int, str]:
    """Each feature that a split reads, as float64 [rows]."""
    features, cells = {}, {}
    for at, column in plan.inputs.items():
        if column.kind == "category":
            cells[at] = _category_cell(graph, column)
            features[at] = graph.op("Cast", cells[at], to=DOUBLE)
        else:
            features[at] = read_number(graph, column)
            if at in plan.edges:
                cells[at] = _range_cell(graph, features[at], plan.edges[at])
    for encoding in plan.encodings:
        category = _category(graph, plan, encoding, cells)
        values = np.vstack([encoding.values, encoding.unseen])
        for at, own in zip(encoding.features, values.T, strict=True):
            features[at] = graph.op("Gather", own, category)
    return features


def _category_cell(graph: Graph, column: Input) -> str:
    def cell_of(text: str, codes: dict[str, int], other_cell: int) -> str:
        codes = {"": MISSING_CODE} | codes
        cells = np.array([*codes.values()]) + 1
        return graph.look_up(text, np.array([*codes], object), cells, other_cell)

    op, text = graph.op, graph.inputs[column.name]
    if not column.loose_codes:
        return cell_of(text, column.codes, column.other_code + 1)
    # StringNormalizer takes no empty tensor. Of the locales, only C is on every machine.
    padded = op("Concat", np.array(["-"], object), text, axis=0)
    lowered = op("StringNormalizer", padded, case_change_action="LOWER", locale="C")
    lowered = op("Slice", lowered, [1], graph.size(padded))
    exact = cell_of(text, column.codes, -1)
    loose = cell_of(lowered, column.loose_codes, column.other_code + 1)
    return op("Where", op("Less", exact, 0), loose, exact)


def _range_cell(graph: Graph, number: str, edges: Array) -> str:
    """NaN reaches no bound, and every number reaches the first."""
    bounds = np.append(-np.inf, np.nextafter(edges, np.inf))
    reached = graph.op("Cast", graph.op("GreaterOrEqual", graph.column(number), bounds), to=INT64)
    return graph.op("ReduceSum", reached, [1], keepdims=0)


def _n_cells(plan: Plan, at: int) -> int:
    return len(plan.edges[at] if at in plan.edges else plan.inputs[at].categories) + 2


def _category(graph: Graph, plan: Plan, encoding: Encoding, cells: dict[int, str]) -> str:
    """Each row's position among the encoding's categories, or -1. A key's digits are its cells."""
    first, *others = encoding.columns
    key, keys, bound = cells[first], encoding.cells[0].astype(np.int64), _n_cells(plan, first)
    for at, digits in zip(others, encoding.cells[1:], strict=True):
        radix = _n_cells(plan, at)
        if bound * radix > _LARGEST_KEY:  # Renumber. An unseen key stays negative from here on.
            known, keys = np.unique(keys, return_inverse=True)
            key, bound = graph.look_up(key, known, np.arange(len(known)), -1), len(known)
        key = graph.op("Add", graph.op("Mul", key, radix), cells[at])
        keys, bound = keys * radix + digits, bound * radix
    return graph.look_up(key, keys, np.arange(len(keys)), -1)
