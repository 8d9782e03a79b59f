"""What a model answers."""

from dataclasses import dataclass
from typing import NotRequired

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypedDict

from cattree.errors import Notice
from cattree.params import EncoderType, Label


class ColumnInfo(TypedDict):
    name: str
    type: str


class Scores(TypedDict):
    """Classification has the keys up to `recall`, regression the rest. Undefined scores are null."""

    rows: int
    accuracy: NotRequired[float | None]
    log_loss: NotRequired[float | None]
    brier: NotRequired[float | None]
    auc: NotRequired[float | None]
    confusion: NotRequired[list[list[float]]]
    precision: NotRequired[float | None]
    recall: NotRequired[float | None]
    rmse: NotRequired[float | None]
    mae: NotRequired[float | None]
    r2: NotRequired[float | None]


class TrainingMetrics(TypedDict):
    held_out: Scores | None
    validation: Scores | None


class EncodedFeature(TypedDict):
    columns: list[str]
    type: EncoderType
    prior: float
    prior_weight: float
    index: int | None


@dataclass(slots=True)
class Prediction:
    """`classes` and `probabilities` (rows by classes) are None for regression."""

    predictions: list[Label]
    classes: list[Label] | None
    probabilities: NDArray[np.float64] | None
    warnings: list[Notice]


@dataclass(slots=True)
class Encoding:
    """`values` is rows by `features`."""

    features: list[EncodedFeature]
    values: NDArray[np.float64]
    warnings: list[Notice]
