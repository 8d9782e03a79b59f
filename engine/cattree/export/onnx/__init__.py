"""A model as an ONNX graph of standard operators.

Every number is a float64, so each row takes the branches that it takes in cattree. A category is
carried as its cell: 0 if it is missing, else 1 plus its code.
"""

import json

import numpy as np

from cattree.errors import InputError
from cattree.export.plan import Plan, refuse_calendar
from cattree.tree.forest import LEAF

try:
    from onnx import TensorProto, helper
except ImportError as error:
    raise InputError(
        "not_exportable",
        "The format onnx needs the extra of that name. Install it where the model is exported: "
        "pip install '.[onnx]', in the repository.",
    ) from error

from cattree.export.onnx.features import features_of
from cattree.export.onnx.graph import DOUBLE, ML, Graph, declared, rows_of
from cattree.export.onnx.outputs import outputs_of
from cattree.export.onnx.trees import ensemble, walk

_OPSETS, _IR_VERSION = {"": 21, ML: 5}, 10  # the first with TreeEnsemble


def write(plan: Plan) -> bytes:
    refuse_calendar(plan)
    columns = {it.name: it for it in (*plan.columns, plan.exposure) if it}
    output_names = ["predictions"]
    output_names += ["probabilities"] * bool(plan.classes) + ["quantiles"] * bool(plan.quantiles)
    graph = Graph(list(columns), output_names)

    features = features_of(graph, plan)
    leaf_values = ensemble if plan.boosted else walk
    scores = leaf_values(graph, plan, features) if features else graph.column(rows_of(graph, 0.0))
    unsplit = [root for root in plan.forest.roots[:-1] if plan.forest.nodes["kind"][root] == LEAF]
    scores = graph.op("Add", scores, plan.base + plan.forest.values[unsplit].sum(axis=0))

    outputs = []
    for name, (value, dtype, shape) in zip(
        output_names, outputs_of(graph, plan, scores), strict=True
    ):
        graph.nodes.append(helper.make_node("Identity", [value], [name]))
        outputs.append(declared(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))
    inputs = [
        declared(graph.inputs[name], TensorProto.STRING if it.kind == "category" else DOUBLE)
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
