"""pydantic's errors in plain words, with a suggestion for each unknown name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from cattree.params import TrainOptions

P = ParamSpec("P")
T = TypeVar("T")

_LONGEST_PLACE = 200
_LEAST_SIMILARITY = 0.7

# Our options, and their names in scikit-learn, LightGBM, XGBoost and CatBoost.
_PEERS_NAMES = {
    "params.n_trees": "n_estimators iterations num_iterations num_boost_round num_trees max_iter",
    "params.max_leaves": "num_leaves max_leaf_nodes",
    "params.max_depth": "depth",
    "params.max_bins": "max_bin border_count",
    "params.min_samples_leaf": "min_data_in_leaf min_child_samples",
    "params.min_gain": "min_impurity_decrease min_split_gain min_gain_to_split gamma",
    "params.learning_rate": "eta",
    "params.l2": "reg_lambda lambda lambda_l2 l2_leaf_reg l2_regularization",
    "params.subsample": "bagging_fraction",
    "params.colsample": "colsample_bytree feature_fraction max_features rsm",
    "params.early_stopping_rounds": "early_stopping n_iter_no_change od_wait",
    "params.class_weight": "auto_class_weights is_unbalance",
    "params.loss": "objective loss_function",
    "params.monotone": "monotone_constraints monotonic_cst",
    "params.seed": "random_state random_seed",
    "params.threads": "n_jobs nthread num_threads thread_count",
    "weight": "sample_weight",
    "ignore": "ignored_features",
    "validation_rows": "eval_set",
    'types, as {"zip": "categorical"}': "cat_features categorical_feature categorical_features",
    'types, as {"note": "text"}': "text_features",
}


def describe_errors(error: ValidationError, shape: type[BaseModel]) -> str:
    return "; ".join(describe_error(each, shape) for each in error.errors()) + "."


def describe_error(error: Mapping[str, Any], shape: type[BaseModel] | None) -> str:
    """One of the errors from validating `shape`, as "place: what is wrong"."""
    parts = error["loc"]
    if error["type"] == "extra_forbidden":
        message = f"there is no such field or option; {_advice(parts, shape)}"
    else:
        parts = [part for part in parts if not _is_union_member(part)]
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] == "model_type":
            message = "Input should be an object"
    place = ".".join(map(str, parts))[:_LONGEST_PLACE]
    return f"{place}: {message}" if place else message


def suggests_options(train: Callable[P, T]) -> Callable[P, T]:
    """Add advice to the TypeError for an unknown keyword. `**options` would hide it from mypy."""
    keywords = signature(train).parameters

    @wraps(train)
    def checked(*arguments: P.args, **options: P.kwargs) -> T:
        for name in options:
            if name not in keywords:
                advice = _advice([name], TrainOptions)
                raise TypeError(f"{train.__name__}() has no keyword {name!r}; {advice}.")
        return train(*arguments, **options)

    return checked


def _advice(parts: Sequence[str | int], shape: type[BaseModel] | None) -> str:
    name = str(parts[-1])[:_LONGEST_PLACE].lower()
    holder = shape
    for part in parts[:-1]:
        if holder and part in holder.model_fields:
            holder = _model_in(holder.model_fields[str(part)].annotation) or holder
    siblings = {field: field for field in (holder.model_fields if holder else ())}
    is_training = shape is not None and issubclass(shape, TrainOptions)
    known = (_training_names() if is_training else {}) | siblings
    if name in known:
        return f"use {known[name]}"
    if nearest := get_close_matches(name, known, 1, _LEAST_SIMILARITY):
        return f"the nearest is {known[nearest[0]]}"
    if name in (training := _training_names()):
        return f"in training, use {training[name]}"
    return f"the known ones are {', '.join(siblings)}" if siblings else "none is taken here"


def _training_names() -> dict[str, str]:
    """Each name of an option, ours or a peer's, and where the option goes in a request."""
    peers = {name: ours for ours, names in _PEERS_NAMES.items() for name in names.split()}
    return peers | dict(_places(TrainOptions, ""))


def _places(shape: type[BaseModel], prefix: str) -> Iterator[tuple[str, str]]:
    for name, field in shape.model_fields.items():
        yield name, prefix + name
        if isinstance(field.annotation, type) and (inner := _model_in(field.annotation)):
            yield from _places(inner, f"{prefix}{name}.")


def _model_in(annotation: Any) -> type[BaseModel] | None:
    """The model within a type such as `list[Encoder] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _is_union_member(part: object) -> bool:
    """pydantic puts names such as `list[str]` in the path of a field that has several types."""
    return isinstance(part, str) and ("[" in part or part.startswith("constrained-"))
