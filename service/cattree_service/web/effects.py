"""A model's effects, as charts and as tables of bars."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cattree.internal.pages import (
    COLOURS,
    MIDNIGHT,
    CalendarPart,
    Trained,
    class_colour,
    class_text,
    label_text,
)
from cattree.results import Effect
from cattree_service.web.charts import Axis, Chart

_MINUTE, _HOUR, _DAY = 60, 3_600, 86_400
_DURATIONS = ((_DAY, "Days"), (_HOUR, "Hours"), (_MINUTE, "Minutes"))
_CLOCK_STEPS = (1, 10, _MINUTE, 10 * _MINUTE, _HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR)
_MOST_TIMES = 5
_MOST_DATES = {"Y": 5, "M": 4, "D": 3}  # that fit under a chart
_LARGEST = 1e300  # past this, the length of an axis may overflow


@dataclass(frozen=True)
class Bars:
    title: str
    caption: str
    rows: list[tuple[str, list[tuple[float, str, str]]]]  # each bar's half-width, colour and figure
    keys: list[tuple[str, str]]


def effect_figures(trained: Trained) -> list[Chart | Bars]:
    return [_figure(trained, effect) for effect in trained.effects or ()]


def _figure(trained: Trained, effect: Effect) -> Chart | Bars:
    changes = np.array(effect["changes"])
    if (classes := effect["classes"]) is None:
        keys, unit = [("", COLOURS[0])], "Change in " + _answer_name(trained)
    else:
        # By their text, as true and 1 are equal but may both be classes.
        positions = {repr(label): at for at, label in enumerate(trained.target.classes or ())}
        keys = [(class_text(label), class_colour(positions[repr(label)])) for label in classes]
        changes, unit = 100 * changes, "Change in percentage points"
    n_present = len(effect["values"]) - (effect["values"][-1] is None)
    if effect["kind"] in ("categorical", "words") or n_present < 2:
        return _bars(trained, effect, changes, keys, unit)

    x, across = _across(trained, effect, np.array(effect["values"][:n_present], float))
    lines = [
        (name, np.column_stack([across, own[:n_present]]).tolist())
        for (name, _), own in zip(keys, changes, strict=True)
    ]
    caption = ""
    if n_present < len(effect["values"]):
        figures = (_signed(own[-1], np.abs(changes).max()) for own in changes)
        caption = f"A missing value: {', '.join(figures)}."
    y, guide = Axis.around(unit, [0, *changes[:, :n_present].flat]), [(x.low, 0), (x.high, 0)]
    title, colours = label_text(effect["feature"]), [colour for _, colour in keys]
    return Chart(title, caption, x, y, lines, guide=guide, colours=colours)


def _answer_name(trained: Trained) -> str:
    target = trained.target
    if target.exposure:
        return "the rate"
    return "the median" if target.loss.average == "median" else "the prediction"


def _bars(
    trained: Trained, effect: Effect, changes: Any, keys: list[tuple[str, str]], unit: str
) -> Bars:
    largest, rows = float(np.abs(changes).max()), []
    order = np.argsort(-changes[0], kind="stable") if len(keys) == 1 else range(changes.shape[1])
    for at in order:
        bars = []
        for change, (_, colour) in zip(changes[:, at].tolist(), keys, strict=True):
            colour = colour if effect["classes"] else COLOURS[change > 0]
            bars.append((change / (largest or 1) / 2, colour, _signed(change, largest)))
        rows.append((_value_text(trained, effect, effect["values"][at]), bars))
    feature, caption = _feature(trained, effect), f"{unit}."
    if effect["kind"] == "words":
        noun = "tag" if feature.type == "tags" else "word"
        caption = (
            f"{unit}, roughly, when a row gains the {noun}. The strongest common ones are shown."
        )
    elif (n_shown := sum(it is not None for it in effect["values"])) < len(feature.categories):
        caption += f" The {n_shown} commonest of {len(feature.categories):,} categories."
    return Bars(label_text(effect["feature"]), caption, rows, keys if len(keys) > 1 else [])


def _feature(trained: Trained, effect: Effect) -> Any:
    """A column may have the name of another's derived feature."""
    schema = trained.schema
    among = schema.columns if effect["feature"] == effect["column"] else schema.derived
    return next(each for each in among if each.name == effect["feature"])


def _value_text(trained: Trained, effect: Effect, value: Any) -> str:
    if value is None:
        return "(missing)"
    if effect["kind"] in ("categorical", "words"):
        return label_text(value)
    return str(_feature(trained, effect).format_value(value))


def _signed(change: float, largest: float) -> str:
    """To the last of three digits of the largest, so that a column has one precision."""
    decimals = 2 - math.floor(math.log10(largest)) if largest else 0
    if not -12 <= decimals <= 6:
        return f"{change:+.2e}"
    text = f"{change:+,.{max(decimals, 0)}f}"
    return text if text.strip("+-0.") else text[1:]


def _across(trained: Trained, effect: Effect, values: Any) -> tuple[Axis, Any]:
    """A curve's axis, and its values in that axis's unit."""
    feature = _feature(trained, effect)
    part = feature.part if isinstance(feature, CalendarPart) else None
    if part in ("hour", "time_of_day"):
        values = MIDNIGHT + values * (_HOUR if part == "hour" else _MINUTE)
    elif effect["kind"] == "duration":
        longest = np.abs(values).max()
        unit, name = next((it for it in _DURATIONS if longest >= 3 * it[0]), (1, "Seconds"))
        return Axis.around(name, values / unit), values / unit
    elif effect["kind"] != "datetime":
        values = values.clip(-_LARGEST, _LARGEST)
        return Axis.around("", values), values
    margin = np.ptp(values) / 25
    axis = Axis("", values[0] - margin, values[-1] + margin)
    return _dated(axis) if axis.high - axis.low > 2 * _DAY else _timed(axis), values


def _dated(axis: Axis) -> Axis:
    """Marked in the largest unit of the calendar of which two start within it."""
    ends = np.array([axis.low, axis.high]).astype(np.int64).astype("M8[s]")
    for unit, most in _MOST_DATES.items():
        before, last = ends.astype(f"M8[{unit}]")
        if (count := int((last - before).astype(np.int64))) >= 2:
            dates = np.arange(before + 1, last + 1, math.ceil(count / most))
            seconds = dates.astype("M8[s]").astype(float).tolist()
            return replace(axis, marks=list(zip(seconds, map(str, dates), strict=True)))
    return axis


def _timed(axis: Axis) -> Axis:
    """Marked with times of day. Its title has the date, unless it is of no day."""
    step = next(it for it in _CLOCK_STEPS if axis.high - axis.low <= _MOST_TIMES * it)
    first = math.ceil(axis.low / step) * step
    times = np.arange(first, max(axis.high, first + 1), step).astype(np.int64)
    texts = [str(each) for each in times.astype("M8[s]")]
    marks = [
        (float(time), text[-8 : -3 if step >= _MINUTE else None])
        for time, text in zip(times, texts, strict=True)
    ]
    title = "" if abs(axis.low - MIDNIGHT) < _DAY else f"From {texts[0][:-9]}, UTC"
    return replace(axis, title=title, marks=marks)
