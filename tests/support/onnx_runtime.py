"""Running an exported graph over a table, in onnxruntime."""

import json

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa

from cattree.data.values import fold


def open_session(graph):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _tensor(column, kind):
    if kind == "tensor(string)":
        # Tidied as the manual asks.
        return np.array([fold(it or "") for it in column.cast("string").to_pylist()], object)
    if pa.types.is_timestamp(column.type):
        column = column.cast("timestamp[s]").cast("int64")
    return column.cast("float64", safe=False).to_numpy()


def run(graph, rows):
    """The outputs, by name."""
    onnx.checker.check_model(graph, full_check=True)
    session, rows = open_session(graph), pa.table(rows)
    columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
    inputs = zip(session.get_inputs(), columns, strict=True)
    results = session.run(None, {it.name: _tensor(rows[name], it.type) for it, name in inputs})
    return {it.name: result for it, result in zip(session.get_outputs(), results, strict=True)}


def largest_difference(outputs, expected):
    """From a `Prediction`, relative for numbers above 1. The classes must be the same."""
    wanted = {"predictions": expected.predictions}
    if expected.classes:
        wanted["probabilities"] = expected.probabilities
    elif expected.quantile_levels:
        wanted["quantiles"] = expected.quantiles
    assert list(outputs) == list(wanted)
    if expected.classes:
        assert outputs["predictions"].tolist() == wanted.pop("predictions")
    assert all(outputs[name].shape == np.shape(it) for name, it in wanted.items())
    given, wanted = (np.column_stack([it[name] for name in wanted]) for it in (outputs, wanted))
    return float(np.max(np.abs(given - wanted) / np.maximum(np.abs(wanted), 1)))
