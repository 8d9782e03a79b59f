"""Checks of a loaded model: its constants are known, and its indices stay within its arrays.

The kernels check neither.
"""

import math
import operator
from typing import Any, get_args

import numpy as np

from cattree.encoders.stored import Encoders
from cattree.losses.links import IDENTITY, LOG, SIGMOID, SOFTMAX
from cattree.params import CounterMode, EncoderType
from cattree.results import Effect, EffectKind
from cattree.scoring.intervals import Calibration
from cattree.scoring.profile import MOST_EDGES, UNSEEN, WIDTH, Histogram, Profile
from cattree.scoring.spread import PREDICTION
from cattree.storage.trained import Trained
from cattree.tree.forest import CATEGORICAL, LEAF, MULTIWAY, PRESENCE, SHARED, Forest, spans


def check_model(trained: Trained) -> None:
    """Raise ValueError, naming the part that is wrong."""
    predictor, classes = trained.predictor, trained.target.classes
    _require_known("link", predictor.link, (IDENTITY, SIGMOID, SOFTMAX, LOG))
    _require_known("algorithm", trained.params["algorithm"], ("tree", "boosting"))
    _require("the algorithm", predictor.boosted is (trained.params["algorithm"] == "boosting"))
    has_shares = classes is not None and not predictor.boosted
    _require("the link", predictor.link == (IDENTITY if has_shares else trained.target.loss.link))
    if exposure := trained.target.exposure:
        _require("the exposure", exposure.type == "numeric", classes is None)
    _require("the target", trained.target.column.type in ("categorical", "numeric", "duration"))
    outputs = len(classes or ()) if has_shares else trained.target.loss.outputs
    _require("the levels", *(0 < level < 1 for level in trained.target.loss.levels))
    _require("the outputs", predictor.base.shape == predictor.forest.values.shape[1:] == (outputs,))
    _check_shape(predictor.forest)
    _check_splits(trained)
    check_encoders(predictor.encoders)
    for effect in trained.effects or ():
        _check_effect(effect, trained)
    if trained.calibration is not None:
        _require("the intervals", classes is None)
        _check_calibration(trained.calibration, len(trained.schema.features))
    if trained.profile is not None:
        _check_profile(trained.profile, trained)


def _require(part: str, *conditions: Any) -> None:
    if not all(np.all(condition) for condition in conditions):
        raise ValueError(f"{part} cannot be right")


def _require_known(what: str, found: object, known: tuple[object, ...]) -> None:
    if found not in known:
        raise ValueError(f"unknown {what} {found!r}")


def _within(values: Any, start: Any, stop: Any) -> Any:
    return (np.asarray(values) >= start) & (np.asarray(values) < stop)


def _check_shape(forest: Forest) -> None:
    """Every node but a root has one parent, earlier in the same tree."""
    nodes, roots = forest.nodes, forest.roots
    _require("the trees' bounds", len(roots) > 1, roots[0] == 0, roots[-1] == len(nodes))
    _require("the trees' sizes", np.diff(roots) > 0, len(forest.counts) == len(nodes))
    sizes = nodes["n_children"].astype(np.int64)
    _require("the branches", sizes >= 0, sizes.sum() == len(nodes) - forest.n_trees)
    children, parents = spans(nodes["first_child"], sizes), np.repeat(np.arange(len(nodes)), sizes)
    tree_ends = np.repeat(roots[1:], np.diff(roots))
    _require("the children", _within(children, parents + 1, tree_ends[parents]))
    _require("the parents", np.bincount(children) <= 1)


def _check_splits(trained: Trained) -> None:
    forest, columns = trained.predictor.forest, trained.schema.features
    nodes, kind = forest.nodes, forest.nodes["kind"]
    branches = np.where(kind == MULTIWAY, nodes["threshold"], 2 * (kind != LEAF))
    _require("the splits", _within(kind, LEAF, PRESENCE + 1), nodes["n_children"] == branches)
    _require("the features", _within(nodes["feature"], 0, trained.predictor.encoders.n_features))
    is_boosted = trained.predictor.boosted
    _require("the number of trees", is_boosted or forest.n_trees == 1)
    _require("the directions", _within(nodes["missing"], 0 if is_boosted else SHARED, 2))
    _require("the directions", _within(nodes["default"], 0, 2), not is_boosted or kind != MULTIWAY)

    on_categories = nodes[(kind == CATEGORICAL) | (kind == MULTIWAY)]
    n_categories = np.array([len(column.categories) for column in columns])
    known = n_categories[on_categories["feature"]]
    _require("the categories", known > 0, on_categories["threshold"] == known)
    first, size = nodes[kind == CATEGORICAL]["first_listed"], nodes[kind == CATEGORICAL]["n_listed"]
    _require("the lists", first >= 0, _within(size, 1, len(forest.listed) - first + 1))
    _require("the listed categories", _within(forest.listed, 0, n_categories.max()))


def _check_calibration(calibration: Calibration, n_features: int) -> None:
    predictions, errors, weights = calibration.predictions, calibration.errors, calibration.weights
    _require("the intervals' rows", predictions.shape == errors.shape == weights.shape)
    _require("the intervals' rows", errors.ndim == 1, ~np.isnan(errors), _is_positive(weights))
    _require("the intervals' order", np.isfinite(predictions), np.diff(predictions) >= 0)
    _require("the targets' range", -np.inf < calibration.least <= calibration.greatest < np.inf)
    power, least, factors = calibration.spread
    _require("the spread", 0 <= power <= 1, _is_positive(least))
    for feature, edges, values in factors:
        _require("the spread's features", operator.index(feature) in range(PREDICTION, n_features))
        _require("the spread's steps", edges.ndim == 1, edges[:-1] <= edges[1:])
        _require("the spread's factors", values.shape == (len(edges) + 2,), _is_positive(values))


def _check_profile(profile: Profile, trained: Trained) -> None:
    schema, target = trained.schema, trained.target
    n_columns, covered = len(schema.columns), set()
    for histogram in profile.features:
        at = operator.index(histogram.source)
        _require("the profile's features", at in range(len(schema.features)))
        _check_histogram(histogram, len(schema.features[at].categories))
        covered.add(at if at < n_columns else schema.derived[at - n_columns].sources[0])
    _require("the profile's columns", len(covered) == n_columns)
    n_classes = len(target.classes or ()) if target.positive is None else 0
    sources = [operator.index(histogram.source) for histogram in profile.answers]
    _require("the profile's answers", set(sources) == {target.positive or 0})
    _require("the profile's answers", sources[0] in range(len(target.classes or [None])))
    for histogram in profile.answers:
        _check_histogram(histogram, n_classes)


def _check_histogram(histogram: Histogram, n_categories: int) -> None:
    """In plain Python, which is quicker for so few numbers. A model may have thousands."""
    edges, bins, shares = histogram.edges, histogram.category_bins, histogram.shares
    used = set(bins) or set(range(len(edges) + 1))
    are_right = {
        "edges": len(edges) <= MOST_EDGES
        and all(map(math.isfinite, edges))
        and list(edges) == sorted(edges),
        "categories": len(bins) == n_categories and max(used) < UNSEEN,
        "shares": len(shares) == WIDTH
        and min(shares) >= 0
        and math.isclose(sum(shares), 1)
        and not any(shares[at] for at in range(UNSEEN) if at not in used),
        "sizes": 0 < histogram.size < math.inf and 1 <= histogram.design_effect < math.inf,
    }
    for part, is_right in are_right.items():
        if not is_right:
            raise ValueError(f"the profile's {part} cannot be right")


def _check_effect(effect: Effect, trained: Trained) -> None:
    schema, values, classes = trained.schema, effect["values"], effect["classes"]
    _require("the effects' fields", effect.keys() == Effect.__required_keys__)
    _require_known("kind of effect", effect["kind"], get_args(EffectKind))
    names = [effect["column"], *(feature.name for feature in schema.derived)]
    _require("the effects' columns", effect["column"] in schema.names, effect["feature"] in names)
    known = set(map(repr, trained.target.classes or ()))
    _require("the effects' classes", bool(classes) == bool(known))
    _require("the effects' classes", known.issuperset(map(repr, classes or ())))
    changes, shape = np.array(effect["changes"], float), (len(classes or [0]), len(values))
    _require("the effects' changes", len(values), changes.shape == shape, np.isfinite(changes))
    _require("the effects' rows", operator.index(effect["rows"]) > 0)
    if effect["kind"] not in ("categorical", "words"):
        numbers = np.array(values[:-1] if values[-1] is None else values, float)
        _require("the effects' values", np.isfinite(numbers), numbers[:-1] < numbers[1:])


def _is_positive(values: Any) -> Any:
    return np.isfinite(values) & (values > 0)


def check_encoders(encoders: Encoders) -> None:
    _require_known("counter mode", encoders.mode, get_args(CounterMode))
    for statistic in encoders.statistics:
        _require_known("encoder", statistic.type, get_args(EncoderType))
    for columns, cells, tallies in encoders.sources:
        _require("the encoded columns", _within(columns, 0, encoders.n_columns))
        _require(
            "the encoded categories", cells.shape == (len(columns), len(tallies)), len(tallies)
        )
        used = [(statistic.tally, statistic.total) for statistic in encoders.statistics]
        _require("the encoders' counts", tallies.ndim == 2, _within(used, 0, tallies.shape[1]))
    _require("the ranges", _within(list(encoders.edges), 0, encoders.n_columns))
