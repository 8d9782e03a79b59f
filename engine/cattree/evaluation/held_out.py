"""What held-out rows say of a fit: its scores, their 95% intervals, and a constant's scores."""

import math
from typing import NamedTuple, cast

import numpy as np

from cattree.data.reading import Examples
from cattree.data.target import Target
from cattree.evaluation import jackknife
from cattree.evaluation.metrics import (
    ClassificationErrors,
    Errors,
    Metrics,
    errors_of,
    scores_from,
    weighted_means,
)
from cattree.losses.links import answers_of
from cattree.results import HeldOutScores
from cattree.runtime.jit import Array

_LOSSES = ("log_loss", "brier", "deviance", "pinball", "rmse", "mae")
_LARGEST_BRIER = 2.0
_LARGEST_LOG_FACTOR = 30.0  # against overflow
_ROUNDING = 1e-9  # a fit that is itself the constant may differ from it by this share
_GAIN = "gain"  # how much lower the judged error is than the baseline's


class HeldOut(NamedTuple):
    """Rows, perhaps of several folds, with the answers of fits that never saw them."""

    examples: Examples
    answers: Array  # [rows, outputs]
    constants: Array  # [rows, outputs]: the best constant for the rows that each fit did see


class Measurement(NamedTuple):
    scores: HeldOutScores
    explained: float  # the share of the baseline's judged error that the fit removes
    beats_baseline: bool  # by more than chance would


def best_constant(target: Target, fitted: Examples, n_rows: int) -> Array:
    """The classes' shares, or the loss's best constant, as the answers to `n_rows` rows."""
    if target.classes:
        totals = np.bincount(fitted.y.astype(np.int64), fitted.weights, len(target.classes))
        return np.tile(totals / fitted.weights.sum(), (n_rows, 1))
    scores = np.tile(target.loss.start(fitted.y, fitted.weights), (n_rows, 1))
    return answers_of(scores, target.loss.link)


def measure(
    target: Target, held_out: HeldOut, n_table_rows: int, random: np.random.Generator
) -> Measurement:
    rows, answers = held_out.examples.as_totals(held_out.answers)
    constants = held_out.examples.as_totals(held_out.constants)[1]
    errors = errors_of(target, rows, answers)
    baseline_errors = errors_of(target, rows, constants)
    scores, baseline = (scores_from(target, rows, each) for each in (errors, baseline_errors))
    baseline.pop("confusion", None)
    baseline.pop("coverage", None)
    # Constants that differ between folds would seem to rank the rows.
    if baseline.get("auc") is not None:
        baseline["auc"] = 0.5
    if baseline.get("average_precision") is not None:
        is_positive = rows.y == target.positive
        baseline["average_precision"] = float(np.average(is_positive, weights=rows.weights))
    gains = baseline_errors.judged - errors.judged

    def metrics_and_gain(weights: Array) -> Metrics:
        return errors.metrics(weights) | {_GAIN: weighted_means(weights, gains)[0]}

    values = cast(dict[str, float | None], {n: scores.get(n) for n in baseline if n != "rows"})
    found: dict[str, list[list[float] | None]] = {name: [] for name in values}
    gain_margin = 0.0
    share = len(rows.y) / n_table_rows if target.classes else None
    for resampling in jackknife.of_table(rows, random, share):
        spread = resampling.standard_errors(metrics_and_gain)
        gain_margin = max(gain_margin, resampling.t * spread[_GAIN])
        for name, value in values.items():
            found[name].append(_interval(name, value, spread[name], resampling, errors))
    intervals = {name: _widest(each) for name, each in found.items()}
    extras = {"split": jackknife.split_method(rows), "intervals": intervals, "baseline": baseline}
    gain, of_baseline = (
        float(np.average(by_row, weights=rows.weights))
        for by_row in (gains, baseline_errors.judged)
    )
    return Measurement(
        cast(HeldOutScores, {**scores, **extras}),
        gain / of_baseline if of_baseline else 0.0,
        gain > gain_margin + _ROUNDING * of_baseline,
    )


def _widest(intervals: list[list[float] | None]) -> list[float] | None:
    defined = [interval for interval in intervals if interval]
    if not defined or len(defined) < len(intervals):
        return None
    return [min(low for low, _ in defined), max(high for _, high in defined)]


def _interval(
    name: str, value: float | None, error: float, resampling: jackknife.Jackknife, errors: Errors
) -> list[float] | None:
    if value is None or not math.isfinite(error):
        return None
    margin = resampling.t * error
    if name == "r2":
        low, high = _around_loss(1 - value, margin)
        return [min(1 - high, value), max(1 - low, value)]
    if name in _LOSSES:
        low, high = _around_loss(value, margin)
        return [low, min(high, _LARGEST_BRIER) if name == "brier" else high]
    variance = value * (1 - value)
    if variance > 0:
        return _wilson(value, margin**2 / variance)
    # No resample of a perfect score differs, so its interval comes from the number of trials.
    assert isinstance(errors, ClassificationErrors)
    n_trials = len(np.unique(resampling.units[errors.rows_behind(name)]))
    return _wilson(value, 1.96**2 / n_trials)


def _around_loss(loss: float, margin: float) -> tuple[float, float]:
    """On a log scale: a loss is positive, and a sample more often lacks its large errors."""
    factor = math.exp(min(margin / loss, _LARGEST_LOG_FACTOR)) if loss else 1.0
    return loss / factor, loss * factor


def _wilson(share: float, z_squared_over_n: float) -> list[float]:
    """Wilson's score interval, which stays within 0 and 1."""
    k = z_squared_over_n
    centre, margin = share + k / 2, math.sqrt(k * share * (1 - share) + k**2 / 4)
    low, high = (centre - margin) / (1 + k), (centre + margin) / (1 + k)
    return [min(max(low, 0.0), share), max(min(high, 1.0), share)]
