"""Boosted trees as ensembles, and a single tree as a loop."""

from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from cattree.export.onnx.graph import DOUBLE, INT64, ML, Graph, declared, rows_of
from cattree.export.plan import Plan
from cattree.runtime.jit import Array
from cattree.scoring.walk import branches_of
from cattree.tree.forest import LEAF, PRESENCE, SHARED, parents_of

_AT_MOST, _MEMBER = 0, 6  # TreeEnsemble's modes


def _is_category(plan: Plan, feature: int) -> bool:
    return feature in plan.inputs and plan.inputs[feature].kind == "category"


def _branches_by_cell(plan: Plan, at: int) -> Array:
    """For a split on numbers, the cells are: missing, at most the threshold, above it."""
    nodes = plan.forest.nodes
    if not _is_category(plan, feature := nodes["feature"][at]):
        return np.array([nodes["missing"][at], 0, 1])
    codes = np.append(np.nan, np.arange(len(plan.inputs[feature].categories) + 1.0))
    return np.asarray(branches_of(nodes, at, plan.forest.listed, codes))


def _thresholds(nodes: Array) -> Array:
    return np.where(nodes["kind"] == PRESENCE, -np.inf, nodes["threshold"])


def _matrix(graph: Graph, nodes: Array, features: dict[int, str]) -> tuple[str, Array]:
    """The features that are split on, as float64 [rows, features], and each node's among them."""
    used = np.unique(nodes["feature"][nodes["kind"] != LEAF])
    matrix = graph.op("Concat", *(graph.column(features[at]) for at in used), axis=1)
    return matrix, np.searchsorted(used, nodes["feature"]) * (nodes["kind"] != LEAF)


def ensemble(graph: Graph, plan: Plan, features: dict[int, str]) -> str:
    """Boosted trees. A leaf of TreeEnsemble has one value, so each output gets an ensemble."""
    roots, nodes, _, values, _ = plan.forest
    matrix, positions = _matrix(graph, nodes, features)
    is_leaf = nodes["kind"] == LEAF
    splits = np.flatnonzero(~is_leaf)
    numbers = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    modes, true_branch, members = (
        np.full(len(splits), _AT_MOST, np.uint8),
        np.zeros_like(splits),
        [],
    )
    for split, at in enumerate(splits.tolist()):
        if _is_category(plan, nodes["feature"][at]):
            branches = _branches_by_cell(plan, at)
            modes[split], true_branch[split] = _MEMBER, 2 * branches.sum() < len(branches)
            # A set may not be empty, and no cell is -1.
            members += [*(np.flatnonzero(branches == true_branch[split]).tolist() or [-1]), np.nan]
    first_child = nodes["first_child"][splits]
    if_true, if_false = first_child + true_branch, first_child + 1 - true_branch
    trees: dict[str, Any] = {
        "tree_roots": numbers[roots[:-1][~is_leaf[roots[:-1]]]].tolist(),
        "nodes_modes": modes,
        "nodes_featureids": positions[splits].tolist(),
        "nodes_splits": _thresholds(nodes[splits]),
        "nodes_missing_value_tracks_true": (
            ((nodes["missing"][splits] == 0) & (modes == _AT_MOST)).astype(int).tolist()
        ),
        "nodes_truenodeids": numbers[if_true].tolist(),
        "nodes_trueleafs": is_leaf[if_true].astype(int).tolist(),
        "nodes_falsenodeids": numbers[if_false].tolist(),
        "nodes_falseleafs": is_leaf[if_false].astype(int).tolist(),
        "leaf_targetids": [0] * int(is_leaf.sum()),
        "membership_values": np.array(members, np.float64) if members else None,
    }
    sums = [
        graph.op("TreeEnsemble", matrix, domain=ML, n_targets=1, leaf_weights=weights, **trees)
        for weights in values[is_leaf].T
    ]
    return graph.op("Concat", *sums, axis=1)


def walk(graph: Graph, plan: Plan, features: dict[int, str]) -> str:
    """A single tree, whose rows TreeEnsemble could not share among branches.

    A visit is a row, a node and a weight. A loop moves every visit one level down, where one that
    is shared becomes several. A visit to a leaf stays there.
    """
    op, nodes = graph.op, plan.forest.nodes
    matrix, positions = _matrix(graph, nodes, features)
    is_leaf = nodes["kind"] == LEAF
    first_child = np.where(is_leaf, np.arange(len(nodes)), nodes["first_child"])
    depths = np.zeros(len(nodes), int)
    for at, parent in enumerate(parents_of(nodes)[1:], 1):
        depths[at] = depths[parent] + 1
    starts = graph.positions(matrix), rows_of(graph, 0), rows_of(graph, 1.0)

    outer_nodes, graph.nodes = graph.nodes, []
    level, goes_on, row, node, weight = (graph.name() for _ in range(5))
    places = op("Concat", graph.column(row), graph.column(op("Gather", positions, node)), axis=1)
    branch = _branch(graph, plan, node, op("GatherND", matrix, places))
    is_shared = op("Equal", branch, SHARED)
    n_copies = op("Where", is_shared, op("Gather", nodes["n_children"].astype(np.int64), node), 1)
    visit, copy = _repeat(graph, n_copies)
    first = op("Add", op("Gather", first_child, node), op("Where", is_shared, 0, branch))
    child = op("Add", op("Gather", first, visit), copy)
    share = op("Where", op("Gather", is_shared, visit), op("Gather", nodes["share"], child), 1.0)
    moved = op("Gather", row, visit), child, op("Mul", op("Gather", weight, visit), share)

    def carried(flag: str, *visits: str) -> list[ValueInfoProto]:
        kinds = zip(visits, (INT64, INT64, DOUBLE), strict=True)
        return [declared(flag, TensorProto.BOOL, ()), *(declared(*it, (None,)) for it in kinds)]

    outputs = carried(op("Identity", goes_on), *moved)
    inputs = [declared(level, INT64, ()), *carried(goes_on, row, node, weight)]
    body, graph.nodes = helper.make_graph(graph.nodes, "level", inputs, outputs), outer_nodes
    operands = [graph.constant(depths.max()), graph.constant(True), *starts]
    row, leaf, weight = ends = [graph.name() for _ in starts]
    graph.nodes.append(helper.make_node("Loop", operands, ends, body=body))

    terms = op("Mul", op("Gather", plan.forest.values, leaf), graph.column(weight))
    zeros = op("Add", graph.column(rows_of(graph, 0.0)), np.zeros_like(plan.base))
    rows = op("Expand", graph.column(row), op("Shape", terms))
    return op("ScatterElements", zeros, rows, terms, reduction="add")


def _branch(graph: Graph, plan: Plan, node: str, value: str) -> str:
    """Each visit's branch, or SHARED. Only the cells that leave a node's usual one are listed."""
    op, nodes = graph.op, plan.forest.nodes
    radix = max([3, *(len(column.categories) + 2 for column in plan.inputs.values())])
    usual, keys, offsets = np.zeros(len(nodes), np.int64), [[-1]], [[0]]
    for at in np.flatnonzero(nodes["kind"] != LEAF).tolist():
        branches = _branches_by_cell(plan, at)
        usual[at] = np.bincount(branches - SHARED).argmax() + SHARED
        cells = np.flatnonzero(branches != usual[at])
        keys.append((at * radix + cells).tolist())
        offsets.append((branches[cells] - usual[at]).tolist())

    on_category = [_is_category(plan, at) for at in nodes["feature"]] & (nodes["kind"] != LEAF)
    side = op("Where", op("Greater", value, op("Gather", _thresholds(nodes), node)), 2.0, 1.0)
    side = op("Where", op("IsNaN", value), 0.0, side)
    cell = op("Cast", op("Where", op("Gather", on_category, node), value, side), to=INT64)
    key = op("Add", op("Mul", node, radix), cell)
    offset = graph.look_up(key, np.concatenate(keys).astype(np.int64), np.concatenate(offsets), 0)
    return op("Add", op("Gather", usual, node), offset)


def _repeat(graph: Graph, counts: str) -> tuple[str, str]:
    """Each position as many times as its count, which is at least 1, and the copies' numbers."""
    op = graph.op
    starts = op("CumSum", counts, 0, exclusive=1)
    zeros = op("Expand", 0, op("ReduceSum", counts, [0]))
    marks = op("ScatterElements", zeros, starts, op("Expand", 1, graph.size(starts)))
    repeated = op("Sub", op("CumSum", marks, 0), 1)
    return repeated, op("Sub", graph.positions(repeated), op("Gather", starts, repeated))
