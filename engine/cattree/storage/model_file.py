"""Model files: joblib pickles of plain containers and arrays, so that no class is ever stored."""

import io
import sys
import uuid
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import joblib
import numpy as np

from cattree.data.schema import Schema
from cattree.data.target import Target
from cattree.encoders.statistics import Statistic
from cattree.encoders.stored import EncodedSource, Encoders
from cattree.errors import ModelFileError, Notice
from cattree.runtime.jit import Array
from cattree.scoring.predictor import Predictor
from cattree.storage.integrity import check_indices
from cattree.storage.trained import Trained
from cattree.tree.forest import NODE, Forest

FORMAT = 1


def write(trained: Trained, file: str | PathLike[str] | BinaryIO) -> None:
    if not isinstance(file, str | PathLike):
        joblib.dump(_canonical(_to_plain(trained)), file, compress=("zlib", 1))
        return
    # A failed write must not harm a model that is already there.
    path = Path(file)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as stream:
            write(trained, stream)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read(file: str | PathLike[str] | BinaryIO) -> Trained:
    content = Path(file).read_bytes() if isinstance(file, str | PathLike) else file.read()
    try:
        plain = joblib.load(io.BytesIO(content))
        found = plain["format"]
    except Exception as error:  # unpickling damaged bytes can raise anything
        raise ModelFileError("The file is truncated, damaged, or not a cattree model.") from error
    check_format(found)
    try:
        trained = _from_plain(plain)
        check_indices(trained)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelFileError(f"The model file is damaged: {error}.") from error
    return trained


def check_format(found: object) -> None:
    if found != FORMAT:
        raise ModelFileError(
            f"The model file has format {found}, but this release reads up to format {FORMAT}. "
            "Upgrade cattree."
        )


def _canonical(plain: Any) -> Any:
    """Equal models give equal bytes only if they agree on which equal objects are the same one."""
    if isinstance(plain, dict):
        return {_canonical(key): _canonical(value) for key, value in plain.items()}
    if isinstance(plain, list | tuple):
        return [_canonical(item) for item in plain]
    if isinstance(plain, np.ndarray):
        return plain.view(plain.dtype.type)
    return sys.intern(plain) if type(plain) is str else plain


def _narrowed(counts: Array) -> Array:
    return counts.astype(np.min_scalar_type(int(counts.max(initial=0))))


def _to_plain(trained: Trained) -> dict[str, Any]:
    predictor = trained.predictor
    forest = predictor.forest
    return {
        "format": FORMAT,
        "schema": trained.schema.to_plain(),
        "target": trained.target.to_plain(),
        "params": trained.params,
        "metrics": trained.metrics,
        "diagnostics": trained.diagnostics,
        "warnings": [asdict(notice) for notice in trained.warnings],
        "data_sha256": trained.data_sha256,
        "time": trained.time,
        "group": trained.group,
        "recounted": trained.recounted,
        "base": predictor.base,
        "link": predictor.link,
        "forest": {
            **forest._asdict(),
            "nodes": {field: forest.nodes[field].copy() for field in NODE.names or ()},
        },
        "encoders": encoders_to_plain(predictor.encoders),
    }


def encoders_to_plain(encoders: Encoders) -> dict[str, Any]:
    return {
        "sources": [
            {"columns": list(columns), "cells": _narrowed(cells), "tallies": _narrowed(tallies)}
            for columns, cells, tallies in encoders.sources
        ],
        "statistics": [statistic._asdict() for statistic in encoders.statistics],
        "edges": encoders.edges,
        "mode": encoders.mode,
        "train_max": encoders.train_max,
    }


def _fresh(array: Array, dtype: type) -> Array:
    """The one layout that the kernels are compiled for."""
    return np.array(array, dtype, order="C")


def _from_plain(plain: dict[str, Any]) -> Trained:
    schema, trees = Schema.from_plain(plain["schema"]), plain["forest"]
    nodes = np.zeros(len(trees["values"]), NODE)
    for field in NODE.names or ():
        nodes[field] = trees["nodes"][field]
    forest = Forest(
        _fresh(trees["roots"], np.int32),
        nodes,
        _fresh(trees["listed"], np.int32),
        _fresh(trees["values"], float),
        _fresh(trees["counts"], float),
    )
    encoders = encoders_from_plain(plain["encoders"], len(schema.features))
    boosted = plain["params"]["algorithm"] == "boosting"
    return Trained(
        schema,
        Target.from_plain(plain["target"]),
        Predictor(encoders, forest, _fresh(plain["base"], float), int(plain["link"]), boosted),
        plain["params"],
        plain["metrics"],
        plain["diagnostics"],
        [Notice(**notice) for notice in plain["warnings"]],
        plain["data_sha256"],
        time=plain.get("time"),
        group=plain.get("group"),
        recounted=plain.get("recounted", False),
    )


def encoders_from_plain(stored: dict[str, Any], n_columns: int) -> Encoders:
    return Encoders(
        n_columns,
        [
            EncodedSource(
                tuple(s["columns"]), _fresh(s["cells"], np.uint32), _fresh(s["tallies"], float)
            )
            for s in stored["sources"]
        ],
        [Statistic(**statistic) for statistic in stored["statistics"]],
        {column: _fresh(edges, float) for column, edges in stored["edges"].items()},
        stored["mode"],
        stored["train_max"],
    )
