"""What a model answers."""

from dataclasses import dataclass, field
from typing import Literal, NotRequired

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypedDict

from cattree.errors import Notice
from cattree.params import EncoderType, Label

EffectKind = Literal["numeric", "datetime", "duration", "categorical", "words"]
Scale = Literal["probability", "target", "logit", "log"]
SplitKind = Literal[
    "numeric", "datetime", "duration", "categorical", "encoded", "derived", "presence"
]
Stage = Literal["reading", "measuring", "fitting"]
SplitMethod = Literal["random", "time", "group", "time_and_group"]
TreeFormat = Literal["json", "text", "dot", "svg"]


class ColumnInfo(TypedDict):
    name: str
    type: str


class Scores(TypedDict):
    """Regression has `rmse`, `mae` and `r2`, and classification the rest. Null means undefined.

    Every loss other than `squared` adds `deviance`. Quantiles add `pinball`, and in
    `coverage` the share of the targets that are at most each level's quantile.
    """

    rows: int
    accuracy: NotRequired[float | None]
    log_loss: NotRequired[float | None]
    brier: NotRequired[float | None]
    auc: NotRequired[float | None]
    confusion: NotRequired[list[list[float]]]
    precision: NotRequired[float | None]
    recall: NotRequired[float | None]
    average_precision: NotRequired[float | None]
    deviance: NotRequired[float | None]
    pinball: NotRequired[float | None]
    coverage: NotRequired[list[float]]
    rmse: NotRequired[float | None]
    mae: NotRequired[float | None]
    r2: NotRequired[float | None]


class AtThreshold(TypedDict):
    threshold: float
    precision: float | None
    recall: float | None


class EvaluationScores(Scores):
    """With two classes, `by_threshold` has the thresholds 0, 0.01, ... 1."""

    by_threshold: NotRequired[list[AtThreshold]]


class HeldOutScores(Scores):
    """`intervals` has each metric's 95% interval, and `baseline` the best constant's scores.

    A model that release 0.1.0 trained has neither of them, nor `split`.
    """

    split: NotRequired[SplitMethod]
    intervals: NotRequired[dict[str, list[float] | None]]
    baseline: NotRequired[Scores]


class LossDifference(TypedDict):
    """The second version's `metric` less the first's, so below 0 the second is ahead.

    `interval` is its 95% interval, or null with too few rows or groups. It came from leaving out
    `blocks` of random rows, of whole groups, or of stretches of time.
    """

    metric: str
    value: float
    interval: list[float] | None
    blocks: SplitMethod


class TrainingMetrics(TypedDict):
    held_out: HeldOutScores | None
    validation: Scores | None


class Effect(TypedDict):
    """The mean change in the answer of so many `rows` when a feature takes each of its `values`.

    `feature` is the `column`, or is derived from it. Dates and durations are in seconds, and null
    stands for a missing value. `changes` has a list for each of the `classes`, in probability, or
    one list for a regression.
    """

    column: str
    feature: str
    kind: EffectKind
    values: list[Label | None]
    classes: list[Label] | None
    changes: list[list[float]]
    rows: int


class EncodedFeature(TypedDict):
    columns: list[str]
    type: EncoderType
    prior: float
    prior_weight: float
    index: int | None


@dataclass(slots=True)
class Prediction:
    """`classes` and `probabilities` (rows by classes) are None for regression.

    `intervals` has each row's low and high end, if an `interval` was asked for. A model of
    quantiles has `quantiles`, rows by `quantile_levels`, and its `predictions` are the medians.
    """

    predictions: list[Label]
    classes: list[Label] | None
    probabilities: NDArray[np.float64] | None
    warnings: list[Notice]
    intervals: NDArray[np.float64] | None = field(default=None, kw_only=True)
    quantile_levels: list[float] | None = field(default=None, kw_only=True)
    quantiles: NDArray[np.float64] | None = field(default=None, kw_only=True)


@dataclass(slots=True)
class Encoding:
    """`values` is rows by `features`."""

    features: list[EncodedFeature]
    values: NDArray[np.float64]
    warnings: list[Notice]


class Path(TypedDict):
    """A leaf that a row reaches, how much of the row does, and what leads there."""

    leaf: int
    weight: float
    conditions: list[str]


class Reason(TypedDict):
    """A column, the row's value as it was sent, and how far that moved the answer."""

    column: str
    value: Label | list[Label | None] | None
    contribution: float


class Word(TypedDict):
    """A word or tag of a row, which way it moved the answer, and about how far."""

    word: str
    direction: Literal["up", "down"]
    weight: float


@dataclass(slots=True)
class Explanation(Prediction):
    """`base_value` plus `contributions` (rows by outputs by `columns`) is the answer on `scale`.

    `columns` ends with the names of the `combinations`. `paths` is None for boosted trees.
    Each row's `reasons` and `words` speak of the positive class, or else of the predicted one.
    `words` are by column, and None for a model without text or tags.
    """

    scale: Scale
    columns: list[str]
    combinations: list[list[str]]
    base_value: NDArray[np.float64]
    contributions: NDArray[np.float64]
    paths: list[list[Path]] | None
    reasons: list[list[Reason]]
    words: list[dict[str, list[Word]]] | None


@dataclass(slots=True)
class Evaluation:
    """`classes` orders the confusion matrix, whose rows are the true classes."""

    metrics: EvaluationScores
    classes: list[Label] | None
    warnings: list[Notice]


class ThenAndNow(TypedDict):
    """A share of the training rows, and of the new rows if there are any."""

    then: float
    now: float | None


class ColumnDrift(TypedDict):
    """`score` is the population stability index. With too few rows, `drifted` is null.

    Only categories can be `unseen`. Its `then` is the share to expect of rows like the training's.
    """

    name: str
    score: float | None
    drifted: bool | None
    missing: ThenAndNow
    unseen: ThenAndNow | None
    message: str


@dataclass(slots=True)
class Drift:
    """`columns` has each input column, the worst first. `prediction` is named after the target."""

    rows: int
    columns: list[ColumnDrift]
    prediction: ColumnDrift
    warnings: list[Notice]


class Range(TypedDict):
    """How a column of numbers or dates takes part in a combination. An open end is null."""

    above: float | None
    up_to: float | None


class Branch(TypedDict):
    """`categories` go this way and can reach the split. A combination's are lists of its parts."""

    node: int
    share: float
    condition: str
    categories: NotRequired[list[Label | list[Label | Range | None]]]


class Split(TypedDict):
    """`missing` and `unseen` are the node that such values go to, or all nodes by their shares.

    If the `feature` is derived, `columns` are those that it is derived from.
    """

    kind: SplitKind
    feature: str
    columns: NotRequired[list[str]]
    gain: float
    threshold: float | None
    encoding: EncodedFeature | None
    missing: int | Literal["shared"]
    unseen: int | Literal["shared"] | None
    branches: list[Branch]


class TreeNode(TypedDict):
    """`weight`, `counts` and `mean` are those of the training rows that reach the node.

    A boosted tree has no `counts` or `prediction`, and a regression tree has `mean` for `counts`.
    `guarded` marks a `value` that is held back from those figures, against overfitting.
    """

    id: int
    weight: float
    counts: list[float] | None
    mean: NotRequired[float | None]
    value: list[float]
    guarded: NotRequired[bool]
    prediction: Label | None
    split: Split | None


class Tree(TypedDict):
    """`offset` plus each tree's leaf `value` is the model's answer on `scale`.

    Without `exact_counts`, the nodes' figures date from the tree's growth, and may be off.
    """

    index: int
    n_trees: int
    classes: list[Label] | None
    scale: Scale
    offset: list[float]
    exact_counts: bool
    nodes: list[TreeNode]
