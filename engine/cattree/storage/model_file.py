"""Model files: joblib pickles of plain containers and arrays, so that no class is ever stored."""

import io
import operator
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import joblib
import numpy as np

from cattree.data.column import plain_fields
from cattree.data.schema import Schema
from cattree.data.target import Target
from cattree.encoders.statistics import Statistic
from cattree.encoders.stored import EncodedSource, Encoders
from cattree.errors import ModelFileError, Notice
from cattree.replacing import replacing
from cattree.runtime.jit import Array
from cattree.scoring.intervals import Calibration
from cattree.scoring.predictor import Predictor
from cattree.scoring.profile import Histogram, Profile
from cattree.scoring.spread import Factor, Spread
from cattree.storage.formats import FORMAT, upgraded
from cattree.storage.integrity import check_encoders, check_model
from cattree.storage.trained import Trained
from cattree.text.score import TextScore
from cattree.tree.forest import NODE, Forest


def write(trained: Trained, file: str | PathLike[str] | BinaryIO) -> None:
    if isinstance(file, str | PathLike):
        with replacing(Path(file)) as partial, partial.open("wb") as stream:
            write(trained, stream)
    else:
        joblib.dump(_canonical(_to_plain(trained)), file, compress=("zlib", 1))


def read(file: str | PathLike[str] | BinaryIO) -> Trained:
    content = Path(file).read_bytes() if isinstance(file, str | PathLike) else file.read()
    try:
        plain = joblib.load(io.BytesIO(content))
        operator.index(plain["format"])
    except Exception as error:  # unpickling damaged bytes can raise anything
        raise ModelFileError("The file is truncated, damaged, or not a cattree model.") from error
    with _refusing_damage():
        trained = _from_plain(upgraded(plain))
        check_model(trained)
    return trained


def encoder_to_plain(schema: Schema, encoders: Encoders) -> dict[str, Any]:
    """The part of a model that a pickled CatTreeEncoder holds."""
    return {"format": FORMAT, "schema": schema.to_plain(), "encoders": _encoders_to_plain(encoders)}


def encoder_from_plain(plain: dict[str, Any]) -> tuple[Schema, Encoders]:
    with _refusing_damage():
        schema, encoders = _schema_and_encoders(upgraded(plain))
        check_encoders(encoders)
    return schema, encoders


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except ModelFileError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        message = f"The model is damaged, or is from a later release of cattree: {error}."
        raise ModelFileError(message) from error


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
    """Sums of exposures and amounts stay as they are."""
    if (counts % 1).any() or counts.min(initial=0) < 0 or counts.max(initial=0) > 2**53:
        return counts
    return counts.astype(np.min_scalar_type(int(counts.max(initial=0))))


def _to_plain(trained: Trained) -> dict[str, Any]:
    predictor = trained.predictor
    forest = predictor.forest
    return {
        **encoder_to_plain(trained.schema, predictor.encoders),
        "target": trained.target.to_plain(),
        "params": trained.params,
        "metrics": trained.metrics,
        "diagnostics": trained.diagnostics,
        "warnings": [asdict(notice) for notice in trained.warnings],
        "data_sha256": trained.data_sha256,
        "time": trained.time,
        "group": trained.group,
        "recounted": trained.recounted,
        "calibration": trained.calibration and _calibration_to_plain(trained.calibration),
        "profile": trained.profile and _profile_to_plain(trained.profile),
        "effects": trained.effects,
        "base": predictor.base,
        "link": predictor.link,
        "boosted": predictor.boosted,
        "forest": {
            **forest._asdict(),
            "nodes": {field: forest.nodes[field].copy() for field in NODE.names or ()},
        },
    }


def _encoders_to_plain(encoders: Encoders) -> dict[str, Any]:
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


def _calibration_to_plain(calibration: Calibration) -> dict[str, Any]:
    plain = {field.name: getattr(calibration, field.name) for field in fields(calibration)}
    factors = [factor._asdict() for factor in calibration.spread.factors]
    return plain | {"spread": calibration.spread._asdict() | {"factors": factors}}


def _calibration_from_plain(plain: dict[str, Any]) -> Calibration:
    factors = [Factor(**factor) for factor in plain["spread"]["factors"]]
    plain = plain | {"spread": Spread(**plain["spread"] | {"factors": factors})}
    return Calibration(**plain)


def _profile_to_plain(profile: Profile) -> dict[str, Any]:
    def plain(histogram: Histogram) -> dict[str, Any]:
        # As text, since joblib is slow over thousands of small arrays.
        return plain_fields(histogram) | {"category_bins": histogram.category_bins.hex()}

    parts = {"features": profile.features, "answers": profile.answers}
    return {name: list(map(plain, histograms)) for name, histograms in parts.items()}


def _profile_from_plain(plain: dict[str, Any]) -> Profile:
    def histogram(stored: dict[str, Any]) -> Histogram:
        stored = stored | {name: tuple(stored[name]) for name in ("edges", "shares")}
        stored["category_bins"] = bytes.fromhex(stored["category_bins"])
        return Histogram(**stored)

    return Profile(**{name: tuple(map(histogram, stored)) for name, stored in plain.items()})


def _fresh(array: Array, dtype: type) -> Array:
    """The one layout that the kernels are compiled for."""
    return np.array(array, dtype, order="C")


def _from_plain(plain: dict[str, Any]) -> Trained:
    (schema, encoders), trees = _schema_and_encoders(plain), plain["forest"]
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
    return Trained(
        schema,
        Target.from_plain(plain["target"], plain["params"]),
        Predictor(encoders, forest, _fresh(plain["base"], float), plain["link"], plain["boosted"]),
        plain["params"],
        plain["metrics"],
        plain["diagnostics"],
        [Notice(**notice) for notice in plain["warnings"]],
        plain["data_sha256"],
        time=plain["time"],
        group=plain["group"],
        recounted=plain["recounted"],
        effects=plain["effects"],
        calibration=plain["calibration"] and _calibration_from_plain(plain["calibration"]),
        profile=plain["profile"] and _profile_from_plain(plain["profile"]),
    )


def _schema_and_encoders(plain: dict[str, Any]) -> tuple[Schema, Encoders]:
    schema, stored = Schema.from_plain(plain["schema"], more=(TextScore,)), plain["encoders"]
    return schema, Encoders(
        len(schema.features),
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
