"""Translates between the protocol's messages and the handler that also answers /predict."""

from collections.abc import Iterable
from typing import Any

from cattree.internal.serving import outline_of
from cattree.internal.tables import as_table
from cattree.results import Prediction
from cattree_service.bodies.outline import CELLS_PER_CONTAINER
from cattree_service.bodies.parsing import parse
from cattree_service.bodies.sizes import SMALL_BODY, TableLimits
from cattree_service.bodies.writing import dumps
from cattree_service.logs import request_id
from cattree_service.oip import tensors
from cattree_service.oip.messages import (
    InferRequest,
    ModelMetadata,
    OutputName,
    TensorMetadata,
)
from cattree_service.problems import Problem, past_limit
from cattree_service.serving.loaded import Loaded
from cattree_service.serving.scoring import check_table, score
from cattree_service.settings import Settings

HEADER_LENGTH = "Inference-Header-Content-Length"
# More than an input's own fields, or the request's parameters, add to the counts of an outline.
_SLACK = 32


def describe(loaded: Loaded, versions: Iterable[int]) -> ModelMetadata:
    model = loaded.model
    others = [version for version in versions if version != loaded.version]
    inputs = model.columns
    if model.exposure is not None:
        inputs.append({"name": model.exposure, "type": "numeric"})
    return {
        "name": loaded.name,
        "versions": [str(version) for version in (loaded.version, *others)],
        "platform": "cattree",
        "inputs": [
            {
                "name": column["name"],
                "datatype": "FP64" if column["type"] == "numeric" else "BYTES",
                "shape": [-1],
            }
            for column in inputs
        ],
        "outputs": list(_outputs(loaded, -1).values()),
        "parameters": {
            "counter_mode": model.params["encoding"]["counter_mode"],
            "types": dumps({column["name"]: column["type"] for column in inputs}).decode(),
            **_how_to_read(loaded, loaded.threshold),
        },
    }


def read_request(settings: Settings, body: bytes, header_length: int | None) -> InferRequest:
    header = body[:header_length]
    if len(header) > SMALL_BODY:
        _check_outline(header, TableLimits.for_prediction(settings))
    return parse(header, InferRequest)


def infer(
    settings: Settings,
    loaded: Loaded,
    body: bytes,
    header_length: int | None,
    request: InferRequest | None = None,
) -> tuple[bytes, int | None]:
    """The answer, and the length of its JSON if binary tensors follow.

    `request` spares parsing the body, if that has been done.
    """
    request = request or read_request(settings, body, header_length)
    rows = request.inputs[0].rows
    if rows == 0:
        raise Problem("no_rows", "The inputs are empty. Send at least one row.")
    check_table(settings, loaded.model, rows, len(request.inputs))

    options = request.parameters
    threshold = loaded.threshold_for(options.threshold)
    after_header = memoryview(body)[len(body) if header_length is None else header_length :]
    columns = tensors.read_columns(request.inputs, after_header)
    if (missing := options.missing_value) is not None:
        columns = {name: _without(missing, values) for name, values in columns.items()}
    prediction = score(
        settings,
        loaded,
        as_table(columns),
        strict=options.strict,
        counter_mode=options.counter_mode,
        threshold=threshold,
        interval=options.interval,
    )

    offered = _outputs(loaded, rows)
    if options.interval:
        offered["intervals"] = {"name": "intervals", "datatype": "FP64", "shape": [rows, 2]}
    outputs, binary = _write_outputs(request, offered, prediction)
    warnings = [*loaded.warnings, *prediction.warnings]
    answer = {
        "model_name": loaded.name,
        "model_version": str(loaded.version),
        "id": (request_id.get() or "") if request.id is None else request.id,
        "parameters": {**_how_to_read(loaded, threshold), "warnings": dumps(warnings).decode()},
        "outputs": outputs,
    }
    header = dumps(answer)
    return (b"".join([header, *binary]), len(header)) if binary else (header, None)


def _check_outline(text: bytes, limits: TableLimits) -> None:
    """Refuse what is surely past a limit before parsing it. Here the outline's rows are inputs."""
    outline = outline_of(text)
    inputs = outline.rows
    cells = outline.values + outline.nested * CELLS_PER_CONTAINER - inputs * _SLACK
    # Values inside lists and objects, such as tags, say nothing of the number of rows.
    rows = outline.values // inputs - _SLACK if outline.nested <= inputs * _SLACK else 0
    for found, what, setting, limit in (
        (max(inputs, outline.cells // 5) - _SLACK, "columns", "MAX_COLUMNS", limits.max_columns),
        (rows, "rows", "MAX_PREDICTION_ROWS", limits.max_rows),
        (cells, "cells", limits.cells_setting, limits.max_cells),
    ):
        if limit is not None and found > limit:
            remedy = "Send smaller batches, with data as flat lists or in binary."
            raise past_limit(f"The request counts as over {found:,} {what}", setting, limit, remedy)


def _without(missing: Any, values: list[Any]) -> list[Any]:
    is_boolean = type(missing) is bool  # To Python, True equals 1.
    return [None if v == missing and (type(v) is bool) == is_boolean else v for v in values]


def _how_to_read(loaded: Loaded, threshold: float | None) -> dict[str, str]:
    """What the columns of `probabilities` or of `quantiles` stand for, and what chose the class."""
    fields = {
        "classes": loaded.model.classes or None,
        "quantile_levels": loaded.model.quantile_levels or None,
        "threshold": threshold,
    }
    return {name: dumps(own).decode() for name, own in fields.items() if own is not None}


def _outputs(loaded: Loaded, rows: int) -> dict[OutputName, TensorMetadata]:
    classes = loaded.model.classes
    datatype = tensors.label_datatype(classes)
    outputs: dict[OutputName, TensorMetadata] = {
        "predictions": {"name": "predictions", "datatype": datatype, "shape": [rows]}
    }
    if classes is not None:
        shape = [rows, len(classes)]
        outputs["probabilities"] = {"name": "probabilities", "datatype": "FP64", "shape": shape}
    if levels := loaded.model.quantile_levels:
        shape = [rows, len(levels)]
        outputs["quantiles"] = {"name": "quantiles", "datatype": "FP64", "shape": shape}
    return outputs


def _write_outputs(
    request: InferRequest, offered: dict[OutputName, TensorMetadata], prediction: Prediction
) -> tuple[list[dict[str, Any]], list[bytes]]:
    wanted = {output.name: output.parameters.binary_data for output in request.outputs or []}
    outputs: list[dict[str, Any]] = []
    binary = []
    for name, is_binary in (wanted or dict.fromkeys(offered)).items():
        if name == "intervals" and name not in offered:
            raise Problem("invalid_request", "The output 'intervals' needs the parameter interval.")
        if name == "quantiles" and name not in offered:
            raise Problem("invalid_request", "The model was trained without params.quantiles.")
        if name not in offered:
            raise Problem("invalid_request", f"A regression has no output {name!r}.")
        tensor, values = offered[name], getattr(prediction, name)
        if request.parameters.binary_data_output if is_binary is None else is_binary:
            binary.append(tensors.to_bytes(values, tensor["datatype"]))
            outputs.append({**tensor, "parameters": {"binary_data_size": len(binary[-1])}})
        else:
            outputs.append({**tensor, "data": tensors.to_json(values, tensor["datatype"])})
    return outputs, binary
