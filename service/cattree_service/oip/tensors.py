"""Tensors of the Open Inference Protocol, as JSON lists or as the binary extension's bytes."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cattree.errors import Fault
from cattree.internal.tables import widen
from cattree.params import Label
from cattree_service.oip.messages import Datatype, InputTensor
from cattree_service.problems import Problem

_DTYPES: dict[Datatype, str] = {
    "BOOL": "?",
    "UINT8": "u1",
    "UINT16": "<u2",
    "UINT32": "<u4",
    "UINT64": "<u8",
    "INT8": "i1",
    "INT16": "<i2",
    "INT32": "<i4",
    "INT64": "<i8",
    "FP16": "<f2",
    "FP32": "<f4",
    "FP64": "<f8",
}
_TEXT_LENGTH = struct.Struct("<I")


def read_columns(inputs: Sequence[InputTensor], binary: memoryview) -> dict[str, list[Any]]:
    """Each input's values. `binary` holds the bytes of the binary inputs, one after another."""
    declared = sum(tensor.parameters.binary_data_size or 0 for tensor in inputs)
    if declared != len(binary):
        raise Problem(
            "invalid_request",
            f"The inputs' binary_data_size adds up to {declared} bytes, and {len(binary)} follow "
            "the JSON header. Check Inference-Header-Content-Length.",
        )
    columns = {}
    for tensor in inputs:
        size = tensor.parameters.binary_data_size
        if size is None:
            columns[tensor.name] = _from_json(tensor)
        else:
            columns[tensor.name] = _from_bytes(tensor, binary[:size])
            binary = binary[size:]
    return columns


def label_datatype(classes: Sequence[Label] | None) -> Datatype:
    """The one type that holds every label unchanged. Failing that, labels travel as text."""
    kinds = {type(label) for label in classes or [0.0]}
    largest = max((abs(label) for label in classes or [] if type(label) is int), default=0)
    if kinds == {bool}:
        return "BOOL"
    if kinds == {int} and largest < 2**63:
        return "INT64"
    return "FP64" if kinds <= {int, float} and largest <= 2**53 else "BYTES"


def to_json(values: Sequence[Label] | NDArray[np.float64], datatype: Datatype) -> Any:
    if datatype == "BYTES":
        return [_text(value) for value in values]
    return np.asarray(values, _DTYPES[datatype]).ravel()


def to_bytes(values: Sequence[Label] | NDArray[np.float64], datatype: Datatype) -> bytes:
    if datatype == "BYTES":
        texts = (_text(value).encode() for value in values)
        return b"".join(_TEXT_LENGTH.pack(len(text)) + text for text in texts)
    return np.asarray(values, _DTYPES[datatype]).tobytes()


def _text(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def _from_json(tensor: InputTensor) -> list[Any]:
    values = tensor.data or []
    if len(tensor.shape) == 2 and all(type(row) is list and len(row) == 1 for row in values):
        values = [row[0] for row in values]
    if len(values) != tensor.rows:
        raise _malformed(tensor, f"has {len(values)} values")
    if tensor.datatype in ("FP16", "FP32"):
        # Clients widen such numbers before they write them, so 0.1 comes as 0.10000000149011612.
        numbers = [value for value in values if type(value) is float]
        with np.errstate(over="ignore"):
            narrowed = iter(_as_written(np.array(numbers, _DTYPES[tensor.datatype])))
        values = [next(narrowed) if type(value) is float else value for value in values]
    return values


def _from_bytes(tensor: InputTensor, data: memoryview) -> list[Any]:
    if tensor.datatype == "BYTES":
        return _texts(tensor, data)
    dtype = np.dtype(_DTYPES[tensor.datatype])
    if len(data) != tensor.rows * dtype.itemsize:
        raise _malformed(tensor, f"has {len(data)} bytes")
    return _as_written(np.frombuffer(data, dtype))


def _as_written(numbers: NDArray[Any]) -> list[Any]:
    values: list[Any] = (widen(numbers) if numbers.dtype.kind == "f" else numbers).tolist()
    return values


def _texts(tensor: InputTensor, data: memoryview) -> list[str]:
    texts = []
    end = 0
    try:
        for _ in range(tensor.rows):
            start = end + _TEXT_LENGTH.size
            end = start + _TEXT_LENGTH.unpack_from(data, end)[0]
            texts.append(str(data[start:end], "utf-8"))
    except struct.error:
        raise _malformed(tensor, "has too few bytes") from None
    except UnicodeDecodeError:
        message = f"Row {len(texts)} of input {tensor.name!r} is not UTF-8 text."
        raise Problem("invalid_value", message, [Fault(len(texts), tensor.name, message)]) from None
    if end != len(data):
        raise _malformed(tensor, f"has {len(data)} bytes")
    return texts


def _malformed(tensor: InputTensor, found: str) -> Problem:
    return Problem(
        "invalid_request",
        f"Input {tensor.name!r} {found}, which does not fit {tensor.datatype} {tensor.shape}.",
    )
