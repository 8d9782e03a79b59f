"""The options of training, declared once for Python, HTTP and the command line.

An option that is left out takes a default chosen from the table's shape, and for some options
that differs from null. So serialise these models with `exclude_unset=True`.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Label = bool | int | float | str
Task = Literal["classification", "regression"]
CounterMode = Literal["SkipTest", "PrefixTest", "FullTest"]
EncoderType = Literal[
    "Borders", "Buckets", "BinarizedTargetMeanValue", "FloatTargetMeanValue", "Counter"
]
LossName = Literal["squared", "absolute", "poisson", "gamma", "tweedie"]
Criterion = Literal["gini", "entropy", "gain_ratio", "mse"]
Pruning = Literal["none", "pre", "post", "pessimistic", "cost_complexity"]
Trend = Literal["increasing", "decreasing"]
ExportFormat = Literal["sql", "onnx"]
SqlDialect = Literal["duckdb", "postgres", "sqlite", "spark"]
ColumnType = Annotated[
    str, Field(pattern=r"^(categorical|numeric|duration|text|datetime(:.+)?|tags(:[\s\S]+)?)$")
]
DerivedKind = Literal["datetime", "text", "categorical", "tags"]
DERIVED_KINDS: tuple[DerivedKind, ...] = get_args(DerivedKind)
TWEEDIE_POWER = 1.5

TREE_OPTIONS = (
    "criterion",
    "split",
    "pruning",
    "prune_on_tie",
    "confidence",
    "ccp_alpha",
    "missing",
    "smoothing",
)
_TREE_LOSSES = (None, "squared", "poisson")
BOOSTING_OPTIONS = (
    "n_trees",
    "learning_rate",
    "l2",
    "subsample",
    "colsample",
    "early_stopping_rounds",
)


def _whole(value: Any) -> Any:
    """JSON does not tell 6 from 6.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


WHOLE = BeforeValidator(_whole)
_LARGEST = 2**31 - 1
Count = Annotated[int, Field(ge=0, le=_LARGEST), WHOLE]
PositiveCount = Annotated[int, Field(ge=1, le=_LARGEST), WHOLE]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(gt=0, le=1)]
Levels = Annotated[list[Annotated[float, Field(gt=0, lt=1)]], Field(min_length=1, max_length=99)]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)


class Encoder(Options):
    """One statistic of a category: (count + prior * prior_weight) / (total + prior_weight)."""

    type: EncoderType
    prior: Annotated[float, Field(ge=-1e150, le=1e150)] = 0.5
    prior_weight: Annotated[float, Field(ge=1e-150, le=1e150)] = Field(
        1.0, description="How many rows, or how much exposure, the prior counts for."
    )


class EncodingParams(Options):
    """Which categorical columns become statistics of the target, and how."""

    columns: Literal["auto"] | list[str] = Field(
        "auto", description="Categorical columns that are replaced by their encodings."
    )
    encoders: Annotated[list[Encoder], Field(min_length=1, max_length=32)] | None = None
    combinations: Literal["auto"] | list[Annotated[list[str], Field(min_length=2)]] = Field(
        "auto", description="Lists of columns whose categories are encoded together."
    )
    max_combination: Annotated[int, Field(ge=1, le=16), WHOLE] = Field(
        4, description="Most columns in an automatic combination."
    )
    target_borders: Annotated[int, Field(ge=1, le=255), WHOLE] | None = Field(
        None, description="Regression: how many borders cut the target into classes."
    )
    permutations: Annotated[int, Field(ge=1, le=32), WHOLE] | None = None
    shuffle: bool = Field(
        True, description="False keeps the rows' order and holds out the last rows."
    )
    counter_mode: CounterMode = "SkipTest"
    full_test_max: Literal["all", "train"] = "all"

    @model_validator(mode="after")
    def _one_order_without_shuffling(self) -> Self:
        if not self.shuffle and (self.permutations or 1) > 1:
            raise ValueError("shuffle: false keeps the one given order, so permutations must be 1")
        return self

    def has(self, kind: EncoderType) -> bool:
        return any(encoder.type == kind for encoder in self.encoders or ())

    def named_columns(self) -> set[str]:
        combined = [] if self.combinations == "auto" else self.combinations
        return set([] if self.columns == "auto" else self.columns).union(*combined)


class Params(Options):
    """How the model is fitted. Options that are left out are chosen from the table's shape."""

    algorithm: Literal["tree", "boosting"] = "tree"
    seed: Annotated[int, Field(ge=0, le=2**63 - 1), WHOLE] = 0
    threads: Annotated[int, Field(ge=1, le=1024), WHOLE] | None = Field(
        None, description="Null: every core. It changes nothing in the model."
    )
    loss: LossName | None = Field(
        None, description="For regression. Null: squared, or poisson if there is an exposure."
    )
    quantiles: Levels | None = Field(
        None, description="For regression, in place of `loss`: levels such as [0.1, 0.5, 0.9]."
    )
    tweedie_power: Annotated[float, Field(gt=1, lt=2)] | None = Field(
        None, description="The variance grows as the mean to this power. Null: 1.5."
    )
    max_depth: Count | None = Field(None, description="Null: no limit.")
    max_leaves: PositiveCount | None = Field(None, description="Null: no limit.")
    min_samples_leaf: Amount | None = Field(None, description="A weight. 0: no limit.")
    min_gain: Amount = 0.0
    max_bins: Annotated[int, Field(ge=2, le=_LARGEST), WHOLE] | None = None
    validation_fraction: Annotated[float, Field(ge=0, lt=1)] | None = None
    class_weight: Literal["balanced"] | None = None
    encoding: EncodingParams = Field(default_factory=lambda: EncodingParams.model_validate({}))
    derive: Literal["auto", False] | list[DerivedKind] = Field(
        "auto", description="The kinds of column that features are derived from."
    )
    monotone: dict[str, Trend] = Field(
        default_factory=dict,
        description="Numbers, dates or durations with which the prediction, or the positive "
        "class's probability, may only rise or only fall.",
    )

    criterion: Criterion | None = None
    split: Literal["binary", "multiway"] = "binary"
    pruning: Pruning | None = None
    prune_on_tie: bool = True
    confidence: Annotated[float, Field(gt=0, le=0.5)] = 0.25
    ccp_alpha: Amount | None = Field(None, description="Null: cross-validate.")
    missing: Literal["auto", "weighted"] = "auto"
    smoothing: Amount | None = Field(None, description="0: raw leaf values. Null: cross-validate.")

    n_trees: Annotated[int, Field(ge=1, le=100_000), WHOLE] | None = None
    learning_rate: Share | None = None
    l2: Amount | None = None
    subsample: Share | None = None
    colsample: Share | None = None
    early_stopping_rounds: Count | None = Field(None, description="0: off.")

    @model_validator(mode="after")
    def _options_fit_together(self) -> Self:
        foreign = BOOSTING_OPTIONS if self.algorithm == "tree" else TREE_OPTIONS
        if given := [name for name in foreign if name in self.model_fields_set]:
            other = "boosting" if self.algorithm == "tree" else "tree"
            fault = f"not an option of algorithm '{self.algorithm}', but of '{other}'"
            raise ValueError(f"{', '.join(given)}: {fault}")
        if self.ccp_alpha is not None and self.pruning not in (None, "cost_complexity"):
            raise ValueError(f"ccp_alpha needs pruning 'cost_complexity', not '{self.pruning}'")
        if encoded := sorted(self.encoding.named_columns() & self.monotone.keys()):
            raise ValueError(
                f"'{encoded[0]}' is in both monotone and encoding. An encoding follows the target "
                "up and down, so remove the column from one of them"
            )
        if self.pruning == "pessimistic" and self.criterion == "mse":
            raise ValueError("pessimistic pruning is for classification, and mse for regression")
        return self

    @model_validator(mode="after")
    def _loss_fits(self) -> Self:
        if self.algorithm == "tree" and self.loss not in _TREE_LOSSES:
            raise ValueError(
                f"loss '{self.loss}' needs algorithm 'boosting'. A single tree has only 'squared' "
                "and 'poisson'"
            )
        if self.quantiles:
            if self.algorithm == "tree":
                raise ValueError("quantiles need algorithm 'boosting'. A single tree has none")
            if self.loss is not None:
                raise ValueError(f"quantiles use the pinball loss, so remove loss '{self.loss}'")
            if len(set(self.quantiles)) < len(self.quantiles):
                raise ValueError("quantiles repeats a level")
        if self.tweedie_power is not None and self.loss != "tweedie":
            raise ValueError("tweedie_power needs loss 'tweedie', with algorithm 'boosting'")
        return self

    def derived_kinds(self) -> Sequence[DerivedKind]:
        """`encoding.columns: []` asks for the columns as they are, so `auto` derives nothing."""
        if self.derive == "auto":
            return () if self.encoding.columns == [] else DERIVED_KINDS
        return self.derive or ()

    def validation_need(self) -> str | None:
        """The option that cannot work without validation rows, if one was asked for."""
        if self.pruning in ("pre", "post"):
            return f"pruning '{self.pruning}'"
        return "early_stopping_rounds" if self.early_stopping_rounds else None


class TrainOptions(Options):
    """Everything that a training request says, apart from its rows."""

    target: str = Field(description="The column to predict.")
    task: Literal["auto", "classification", "regression"] = "auto"
    positive_class: Label | None = Field(
        None, description="Two classes: the one that precision, recall and threshold speak of."
    )
    features: Annotated[list[str], Field(min_length=1)] | None = Field(
        None, description="Columns to use, in tie-break order."
    )
    ignore: list[str] = Field(default_factory=list, description="Columns to leave out.")
    weight: str | None = Field(None, description="A column of row weights.")
    exposure: str | None = Field(
        None, description="A column such as years insured. The model learns the target's rate."
    )
    time: str | None = Field(
        None, description="A column of dates or numbers. The model will predict later rows."
    )
    group: str | None = Field(
        None, description="A column such as a customer's id. The model will predict new groups."
    )
    types: dict[str, ColumnType] = Field(default_factory=dict)
    missing_values: list[Label] | dict[str, list[Label]] = Field(default_factory=list)
    decimal: Literal[".", ","] | None = None
    params: Params = Field(default_factory=lambda: Params.model_validate({}))

    def implies_regression(self) -> bool:
        """Then a target of a few whole numbers is a count, and not a set of classes."""
        return self.exposure is not None or bool(self.params.loss or self.params.quantiles)

    def regression_params(self) -> Params:
        """`params`, with the loss that a regression takes by default."""
        if self.params.quantiles:
            return self.params.model_copy(update={"quantiles": sorted(self.params.quantiles)})
        loss = self.params.loss or ("squared" if self.exposure is None else "poisson")
        power = (self.params.tweedie_power or TWEEDIE_POWER) if loss == "tweedie" else None
        return self.params.model_copy(update={"loss": loss, "tweedie_power": power})

    def conflict(self, *, has_validation_rows: bool) -> str | None:
        """Why these options cannot work on any table, or None if they can."""
        params = self.params
        need = params.validation_need()
        if need and not has_validation_rows and params.validation_fraction == 0:
            return (
                f"{need} needs validation rows: send validation_rows, "
                "or set validation_fraction above 0."
            )
        if self.time is not None and (params.encoding.permutations or 1) > 1:
            return "time gives the rows one order, so encoding.permutations must be 1."
        if self.exposure is not None and self.task == "classification":
            return "exposure does not apply to classification. Remove it, or set task."
        if params.criterion == "mse" and self.regression_params().loss == "poisson":
            return "criterion 'mse' needs loss 'squared'. Loss 'poisson' splits by its deviance."
        if self.task == "auto":
            return task_conflict(params, "regression") if self.implies_regression() else None
        return task_conflict(params, self.task)


def task_conflict(params: Params, task: Task) -> str | None:
    """Why `params` do not suit the task, or None if they do."""
    if task == "classification":
        unfit = {
            f"loss '{params.loss}'": params.loss is not None,
            "quantiles": params.quantiles is not None,
            "criterion 'mse'": params.criterion == "mse",
            "encoder 'FloatTargetMeanValue'": params.encoding.has("FloatTargetMeanValue"),
            "encoding.target_borders": params.encoding.target_borders is not None,
        }
    else:
        unfit = {
            f"criterion '{params.criterion}'": params.criterion not in (None, "mse"),
            "pruning 'pessimistic'": params.pruning == "pessimistic",
            "class_weight": params.class_weight is not None,
        }
    for option, is_unfit in unfit.items():
        if is_unfit:
            return f"{option} does not apply to {task}. Remove it, or set task."
    return None
