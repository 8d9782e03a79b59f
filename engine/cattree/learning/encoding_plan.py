"""Filling in `params.encoding`: which columns are encoded, with what, and in which combinations."""

from typing import NamedTuple

import numpy as np

from cattree.data.reading import Examples
from cattree.data.values import quote, quote_all
from cattree.encoders.category_ids import CategoryNumbering
from cattree.encoders.combinations import find_combinations
from cattree.errors import InputError
from cattree.learning.problem import Problem, commonest_classes
from cattree.losses.links import LOG
from cattree.params import Encoder, EncodingParams, Params

_MOST_BUCKETS = 32  # each class is a feature of every encoded column
_BUCKETS_PER_SIZE = 16  # so the more classes, the fewer combinations
_SEARCHED_ROWS = 200_000
_SEARCHED_CLASSES = 6
_BORDERS_FOR_A_MEAN = 63
_BORDERS_AS_FEATURES = 3
_RATE_PRIOR = 3.0


class EncodingDefaults(NamedTuple):
    """What an algorithm takes for the options of `params.encoding` that are left out."""

    encode_above: int  # a column with more categories is encoded
    prior_weights: tuple[float, ...]
    counter: bool
    permutations: int
    combinations_per_size: int


def check_names(problem: Problem) -> None:
    encoding = problem.params.encoding
    by_name = {column.name: column for column in problem.own_columns}
    columns = [] if encoding.columns == "auto" else encoding.columns
    combinations = [] if encoding.combinations == "auto" else encoding.combinations
    for option, names in [("columns", columns), *(("combinations", c) for c in combinations)]:
        for name in names:
            if name not in by_name:
                raise InputError(
                    "unknown_column",
                    f"encoding.{option} names {quote(name)}, which is not a feature. "
                    f"The features are {quote_all(list(by_name))}.",
                )
            if names.count(name) > 1:
                raise InputError("invalid_params", f"encoding.{option} repeats {quote(name)}.")
            if option == "columns" and not by_name[name].is_categorical:
                raise InputError(
                    "invalid_params",
                    f"encoding.columns names {quote(name)}, which is {by_name[name].type}. "
                    "Only a categorical column can be encoded: declare it so in types, or remove "
                    "it from encoding.columns.",
                )


def plan_encoding(
    problem: Problem, examples: Examples, defaults: EncodingDefaults
) -> EncodingParams:
    """Everything but the combinations, which `with_combinations` finds."""
    asked = problem.params.encoding
    columns = asked.columns
    if columns == "auto":
        above = defaults.encode_above if problem.n_classes <= _MOST_BUCKETS else np.inf
        columns = [c.name for c in problem.own_columns if len(c.categories) > above]
    encoders = asked.encoders or _default_encoders(problem, examples, defaults)
    borders = asked.target_borders
    if borders is None and not problem.n_classes:
        by_level = any(encoder.type in ("Borders", "Buckets") for encoder in encoders)
        borders = _BORDERS_AS_FEATURES if by_level else _BORDERS_FOR_A_MEAN
    permutations = asked.permutations or (defaults.permutations if examples.times is None else 1)
    chosen = {"columns": columns, "encoders": encoders, "permutations": permutations}
    return asked.model_copy(update={**chosen, "target_borders": borders})


def _default_encoders(
    problem: Problem, examples: Examples, defaults: EncodingDefaults
) -> list[Encoder]:
    if problem.n_classes > 2:
        # Borders would depend on the order of the classes.
        weight = defaults.prior_weights[-1]
        buckets = Encoder(type="Buckets", prior=1 / problem.n_classes, prior_weight=weight)
        encoders = [buckets] if problem.n_classes <= _MOST_BUCKETS else []
    elif problem.loss.link == LOG or (
        examples.exposure is not None and problem.loss.average == "mean"
    ):
        encoders = _rate_encoders(examples, defaults)
    else:
        prior = round(float(examples.y.mean()), 3) if problem.n_classes else 0.5
        encoders = [
            Encoder(type="BinarizedTargetMeanValue", prior=prior, prior_weight=weight)
            for weight in defaults.prior_weights
        ]
    # Counter counts later rows and a row's own group, which new rows will not have.
    is_shuffled = examples.times is None and examples.groups is None
    if (defaults.counter and is_shuffled) or not encoders:
        encoders.append(Encoder(type="Counter", prior=0.0, prior_weight=1.0))
    return encoders


def _rate_encoders(examples: Examples, defaults: EncodingDefaults) -> list[Encoder]:
    """A category's total over its exposure. The noisier the target, the heavier the prior."""
    y, weights = examples.y, examples.weights
    mean, size = np.average(y, weights=weights), np.average(np.abs(y), weights=weights)
    # The exposure that holds one case, and that at which a rate's error is as large as the rate.
    # The second is too much for a target that is skewed but predictable, so both are offered.
    of_a_case = weights.sum() / max(np.count_nonzero(y), 1)
    of_noise = max(np.mean(weights * ((y - mean) / (size or 1.0)) ** 2), of_a_case)
    units = _RATE_PRIOR * np.geomspace(of_a_case, of_noise, len(defaults.prior_weights))
    return [
        Encoder(
            type="FloatTargetMeanValue",
            prior=float(f"{mean:.4g}"),
            prior_weight=float(f"{weight * unit:.3g}"),
        )
        for weight, unit in zip(defaults.prior_weights, units, strict=True)
    ]


def without_combinations(params: Params) -> Params:
    """Leave out the automatic ones."""
    return _combining(params, []) if params.encoding.combinations == "auto" else params


def seeks_combinations(problem: Problem) -> bool:
    """`columns: []` asks for native splits alone."""
    encoding = problem.params.encoding
    is_wanted = encoding.combinations == "auto" and encoding.columns != []
    has_categories = any(column.categories for column in problem.own_columns)
    return is_wanted and has_categories and problem.n_classes <= _MOST_BUCKETS


def with_combinations(
    problem: Problem, examples: Examples, params: Params, defaults: EncodingDefaults
) -> Params:
    """Find the automatic ones in these rows."""
    encoding, n_rows = params.encoding, len(examples.y)
    if not seeks_combinations(problem):
        return without_combinations(params)
    order = problem.random("combinations").permutation(n_rows)
    rows = (order if examples.times is None else np.arange(n_rows))[-_SEARCHED_ROWS:]
    targets = problem.loss.working_target(examples.y[rows], examples.weights[rows])[None]
    if examples.exposure is not None:  # The rate of a short exposure says little.
        exposure = examples.exposure[rows]
        targets = (targets - np.average(targets[0], weights=exposure)) * exposure
    if problem.outputs > 1:
        targets = (targets == commonest_classes(examples)[:_SEARCHED_CLASSES, None]).astype(float)
    own = problem.own_columns
    numbering = CategoryNumbering(own, examples.codes.select(range(len(own))).take(rows))
    most = min(defaults.combinations_per_size, max(_BUCKETS_PER_SIZE // problem.outputs, 1))
    # An encoding follows the target up and down, which a constrained column must not.
    barred = {at for at, column in enumerate(own) if column.name in params.monotone}
    found = find_combinations(numbering, targets, encoding.max_combination, most, barred)
    return combining(problem, params, found)


def combining(problem: Problem, params: Params, combinations: list[tuple[int, ...]]) -> Params:
    names = [[problem.columns[at].name for at in columns] for columns in combinations]
    return _combining(params, names)


def _combining(params: Params, combinations: list[list[str]]) -> Params:
    encoding = params.encoding.model_copy(update={"combinations": combinations})
    return params.model_copy(update={"encoding": encoding})
