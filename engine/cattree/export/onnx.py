"""A model as an ONNX graph of standard operators.

Every number is a float64, so each row takes the branches that it takes in cattree. A category is
carried as its cell: 0 if it is missing, else 1 plus its code.
"""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from cattree.data.values import key_of
from cattree.errors import InputError
from cattree.export.plan import MISSING_CODE, Encoding, Input, Plan, refusal
from cattree.losses.links import LOG, SIGMOID, SOFTMAX
from cattree.params import Label
from cattree.runtime.jit import Array
from cattree.scoring.classes import CLASS_TIE
from cattree.scoring.walk import branches_of
from cattree.tree.forest import LEAF, PRESENCE, SHARED, parents_of

try:
    from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
except ImportError as error:
    raise InputError(
        "not_exportable",
        "The format onnx needs the extra of that name. Install it where the model is exported: "
        "pip install '.[onnx]', in the repository.",
    ) from error

_ML = "ai.onnx.ml"
_OPSETS, _IR_VERSION = {"": 21, _ML: 5}, 10  # the first with TreeEnsemble
_DOUBLE, _INT64 = TensorProto.DOUBLE, TensorProto.INT64
_AT_MOST, _MEMBER = 0, 6  # TreeEnsemble's modes
_LARGEST_KEY = 2**62


def write(plan: Plan) -> bytes:
    _refuse_calendar(plan)
    columns = {it.name: it for it in (*plan.columns, plan.exposure) if it}
    output_names = ["predictions"]
    output_names += ["probabilities"] * bool(plan.classes) + ["quantiles"] * bool(plan.quantiles)
    graph = _Graph(list(columns), output_names)

    features = _features(graph, plan)
    leaf_values = _ensemble if plan.boosted else _walk
    scores = leaf_values(graph, plan, features) if features else graph.column(_rows_of(graph, 0.0))
    unsplit = [root for root in plan.forest.roots[:-1] if plan.forest.nodes["kind"][root] == LEAF]
    scores = graph.op("Add", scores, plan.base + plan.forest.values[unsplit].sum(axis=0))

    outputs = []
    for name, (value, dtype, shape) in zip(
        output_names, _outputs(graph, plan, scores), strict=True
    ):
        graph.nodes.append(helper.make_node("Identity", [value], [name]))
        outputs.append(_declared(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))
    inputs = [
        _declared(graph.inputs[name], TensorProto.STRING if it.kind == "category" else _DOUBLE)
        for name, it in columns.items()
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "cattree", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="cattree",
    )
    lists = {"columns": [*columns], "classes": plan.classes, "quantile_levels": [*plan.quantiles]}
    helper.set_model_props(model, {name: json.dumps(it) for name, it in lists.items() if it})
    return bytes(model.SerializeToString())


class _Graph:
    """Collects nodes. An operand is the name of a value, or else a constant."""

    def __init__(self, columns: list[str], outputs: list[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: dict[str, str] = {}  # by column
        self._taken, self._numbers = {*columns, *outputs}, count()
        for column in columns:
            # Inputs and outputs share their names, and an empty one stands for no value.
            self.inputs[column] = self._free(column) if column in ("", *outputs) else column

    def _free(self, name: str) -> str:
        while not name or name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def name(self) -> str:
        return self._free(f"_{next(self._numbers)}")

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), name := self.name()))
        return name

    def op(self, operator: str, *operands: Any, **attributes: Any) -> str:
        inputs = [it if isinstance(it, str) else self.constant(it) for it in operands]
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = numpy_helper.from_array(value)
        self.nodes.append(helper.make_node(operator, inputs, [output := self.name()], **attributes))
        return output

    def column(self, vector: str) -> str:
        return self.op("Unsqueeze", vector, [1])

    def size(self, tensor: str) -> str:
        """The length of its first axis, as int64 [1]."""
        return self.op("Shape", tensor, end=1)

    def positions(self, tensor: str) -> str:
        return self.op("Range", 0, self.op("Squeeze", self.size(tensor)), 1)

    def look_up(self, wanted: str, keys: Array, values: Array, default: int) -> str:
        return self.op(
            "LabelEncoder",
            wanted,
            domain=_ML,
            keys_tensor=keys,
            values_tensor=values.astype(np.int64),
            default_tensor=np.array([default]),
        )


def _declared(name: str, kind: int, shape: tuple[Any, ...] = ("rows",)) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)


def _refuse_calendar(plan: Plan) -> None:
    if sources := sorted({at for feature in plan.derived.values() for at in feature.sources}):
        raise refusal(
            [plan.inputs[at].name for at in sources],
            "the model splits on a calendar part or a gap, and ONNX has no dates",
            "Train with params.derive set to false, or export to SQL.",
        )


def _rows_of(graph: _Graph, value: float) -> str:
    return graph.op("Expand", value, graph.size(next(iter(graph.inputs.values()))))


def _number(graph: _Graph, column: Input) -> str:
    number = graph.inputs[column.name]
    for marker in column.missing_numbers:
        number = graph.op("Where", graph.op("Equal", number, marker), np.nan, number)
    return number


def _features(graph: _Graph, plan: Plan) -> dict[int, str]:
    """Each feature that a split reads, as float64 [rows]."""
    features, cells = {}, {}
    for at, column in plan.inputs.items():
        if column.kind == "category":
            cells[at] = _category_cell(graph, column)
            features[at] = graph.op("Cast", cells[at], to=_DOUBLE)
        else:
            features[at] = _number(graph, column)
            if at in plan.edges:
                cells[at] = _range_cell(graph, features[at], plan.edges[at])
    for encoding in plan.encodings:
        category = _category(graph, plan, encoding, cells)
        values = np.vstack([encoding.values, encoding.unseen])
        for at, own in zip(encoding.features, values.T, strict=True):
            features[at] = graph.op("Gather", own, category)
    return features


def _category_cell(graph: _Graph, column: Input) -> str:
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


def _range_cell(graph: _Graph, number: str, edges: Array) -> str:
    """NaN reaches no bound, and every number reaches the first."""
    bounds = np.append(-np.inf, np.nextafter(edges, np.inf))
    reached = graph.op("Cast", graph.op("GreaterOrEqual", graph.column(number), bounds), to=_INT64)
    return graph.op("ReduceSum", reached, [1], keepdims=0)


def _n_cells(plan: Plan, at: int) -> int:
    return len(plan.edges[at] if at in plan.edges else plan.inputs[at].categories) + 2


def _category(graph: _Graph, plan: Plan, encoding: Encoding, cells: dict[int, str]) -> str:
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


def _matrix(graph: _Graph, nodes: Array, features: dict[int, str]) -> tuple[str, Array]:
    """The features that are split on, as float64 [rows, features], and each node's among them."""
    used = np.unique(nodes["feature"][nodes["kind"] != LEAF])
    matrix = graph.op("Concat", *(graph.column(features[at]) for at in used), axis=1)
    return matrix, np.searchsorted(used, nodes["feature"]) * (nodes["kind"] != LEAF)


def _ensemble(graph: _Graph, plan: Plan, features: dict[int, str]) -> str:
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
        graph.op("TreeEnsemble", matrix, domain=_ML, n_targets=1, leaf_weights=weights, **trees)
        for weights in values[is_leaf].T
    ]
    return graph.op("Concat", *sums, axis=1)


def _walk(graph: _Graph, plan: Plan, features: dict[int, str]) -> str:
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
    starts = graph.positions(matrix), _rows_of(graph, 0), _rows_of(graph, 1.0)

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
        kinds = zip(visits, (_INT64, _INT64, _DOUBLE), strict=True)
        return [_declared(flag, TensorProto.BOOL, ()), *(_declared(*it, (None,)) for it in kinds)]

    outputs = carried(op("Identity", goes_on), *moved)
    inputs = [_declared(level, _INT64, ()), *carried(goes_on, row, node, weight)]
    body, graph.nodes = helper.make_graph(graph.nodes, "level", inputs, outputs), outer_nodes
    operands = [graph.constant(depths.max()), graph.constant(True), *starts]
    row, leaf, weight = ends = [graph.name() for _ in starts]
    graph.nodes.append(helper.make_node("Loop", operands, ends, body=body))

    terms = op("Mul", op("Gather", plan.forest.values, leaf), graph.column(weight))
    zeros = op("Add", graph.column(_rows_of(graph, 0.0)), np.zeros_like(plan.base))
    rows = op("Expand", graph.column(row), op("Shape", terms))
    return op("ScatterElements", zeros, rows, terms, reduction="add")


def _branch(graph: _Graph, plan: Plan, node: str, value: str) -> str:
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
    cell = op("Cast", op("Where", op("Gather", on_category, node), value, side), to=_INT64)
    key = op("Add", op("Mul", node, radix), cell)
    offset = graph.look_up(key, np.concatenate(keys).astype(np.int64), np.concatenate(offsets), 0)
    return op("Add", op("Gather", usual, node), offset)


def _repeat(graph: _Graph, counts: str) -> tuple[str, str]:
    """Each position as many times as its count, which is at least 1, and the copies' numbers."""
    op = graph.op
    starts = op("CumSum", counts, 0, exclusive=1)
    zeros = op("Expand", 0, op("ReduceSum", counts, [0]))
    marks = op("ScatterElements", zeros, starts, op("Expand", 1, graph.size(starts)))
    repeated = op("Sub", op("CumSum", marks, 0), 1)
    return repeated, op("Sub", graph.positions(repeated), op("Gather", starts, repeated))


def _outputs(graph: _Graph, plan: Plan, scores: str) -> Iterator[tuple[str, Any, tuple[Any, ...]]]:
    """The predictions, and then any probabilities or quantiles, with their dtypes and shapes."""
    op, answers = graph.op, scores
    if plan.link == SIGMOID:
        second = op("Div", 1.0, op("Add", 1.0, op("Exp", op("Neg", scores))))
        answers = op("Concat", op("Sub", 1.0, second), second, axis=1)
    elif plan.link in (SOFTMAX, LOG):
        answers = op("Exp" if plan.link == LOG else "Softmax", scores)
    if plan.exposure:
        exposure = _number(graph, plan.exposure)
        exposure = op("Where", op("IsNaN", exposure), 1.0, exposure)
        answers = op("Mul", answers, graph.column(exposure))

    if plan.classes:
        least = op("Sub", op("ReduceMax", answers, [1]), CLASS_TIE)
        is_likeliest = op("Cast", op("GreaterOrEqual", answers, least), to=_DOUBLE)
        chosen = op("ArgMax", is_likeliest, axis=1, keepdims=0, select_last_index=1)
        labels = _labels(plan.classes)
        yield op("Gather", labels, chosen), labels.dtype, ("rows",)
        yield answers, float, ("rows", len(labels))
        return
    yield op("Gather", answers, 0, axis=1), float, ("rows",)
    if quantiles := [
        op("ReduceMin" if level < 0.5 else "ReduceMax", op("Gather", answers, outputs, axis=1), [1])
        for level, outputs in plan.quantiles.items()
    ]:
        yield op("Concat", *quantiles, axis=1), float, ("rows", len(quantiles))


def _labels(classes: list[Label]) -> Array:
    """The classes in a type that holds them all exactly, and failing that as text."""
    kinds, labels = set(map(type, classes)), np.array(classes)
    is_typed = kinds in ({bool}, {int}, {float}, {int, float}) and labels.dtype != object
    if is_typed and labels.tolist() == classes:
        return labels
    return np.array([it if isinstance(it, str) else key_of(it) for it in classes], object)
