"""`params.monotone`, as a trend for each feature: 1 to rise with it, -1 to fall, 0 for either."""

from collections.abc import Mapping, Sequence

import numpy as np

from cattree.data.derived import Derived, Feature
from cattree.data.reading import TrainingSet
from cattree.data.values import quote, quote_all
from cattree.errors import InputError
from cattree.params import Params, Trend
from cattree.runtime.jit import Array

_SIGNS: dict[Trend | None, int] = {"increasing": 1, "decreasing": -1, None: 0}
_ORDERED_TYPES = ("numeric", "datetime", "duration")


def check_monotone(table: TrainingSet, params: Params) -> None:
    by_name, target = {column.name: column for column in table.schema.columns}, table.target
    if params.monotone and len(target.classes or ()) > 2:
        raise InputError(
            "invalid_params",
            f"monotone needs a regression or two classes, but the target {quote(target.name)} has "
            f"{len(target.classes or ()):,} classes. For a quantity, set task to regression.",
        )
    for name in params.monotone:
        if name not in by_name:
            raise InputError(
                "unknown_column",
                f"monotone names {quote(name)}, which is not a feature. "
                f"The features are {quote_all(list(by_name))}.",
            )
        if by_name[name].type not in _ORDERED_TYPES and not by_name[name].unused:
            raise InputError(
                "invalid_params",
                f"monotone names {quote(name)}, which is {by_name[name].type}. Only numbers, "
                "dates and durations have an order: if it holds those, declare it so in types.",
            )


def trends_of(features: Sequence[Feature], monotone: Mapping[str, Trend]) -> Array:
    """int64 [features]. None of them may be in `unordered_features`."""
    return np.array([sum(each) for each in _needs(features, monotone)], np.int64)


def unordered_features(features: Sequence[Feature], monotone: Mapping[str, Trend]) -> set[int]:
    """The derived features, such as a constrained date's weekday, on which no split is safe."""
    return {at for at, each in enumerate(_needs(features, monotone)) if len(each) > 1}


def _needs(features: Sequence[Feature], monotone: Mapping[str, Trend]) -> list[set[int]]:
    """The trends that each feature must have. The user's columns come first."""
    needs: list[set[int]] = []
    for feature in features:
        if not isinstance(feature, Derived):
            needs.append({_SIGNS[monotone.get(feature.name)]} - {0})
            continue
        own: set[int] = set()
        for source, slope in zip(feature.sources, feature.slopes, strict=True):
            for trend in needs[source]:
                own |= {trend * slope} if slope else {-1, 1}
        needs.append(own)
    return needs
