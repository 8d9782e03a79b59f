"""The report's charts, as coordinates that a template draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cattree.internal.pages import COLOURS, Trained, class_colour, class_text, number_text

# The plot's edges in the template's view box.
LEFT, RIGHT, TOP, BOTTOM = 54, 306, 8, 218
NEUTRAL = "#7d8796"  # for what is of no one class, among charts whose colours are classes
_CURVE_POINTS = 200
_LEAST_MARGIN = 1e-305  # below it, the step between ticks may underflow
_SUFFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"))

Points = Sequence[Sequence[float]]


@dataclass(frozen=True)
class Axis:
    title: str
    low: float = 0.0
    high: float = 1.0
    marks: Sequence[tuple[float, str]] = ()  # in place of round values

    @classmethod
    def around(cls, title: str, values: Any) -> "Axis":
        low, high = float(np.min(values)), float(np.max(values))
        # A spread past the ninth digit is rounding error, and is drawn as none.
        margin = (high - low) / 25 if high - low > 1e-9 * abs(high) else abs(high) / 10
        margin = margin if margin > _LEAST_MARGIN else 1.0
        return cls(title, low - margin, high + margin)

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        """Round values and their labels."""
        if self.marks:
            return list(self.marks)
        rough = (self.high - self.low) / 5
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * each for each in (1, 2, 5, 10) if power * each >= rough)
        unit, suffix = next((pair for pair in _SUFFIXES if 1e12 > step >= pair[0]), (1.0, ""))
        steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(n * step, f"{n * step / unit:.10g}{suffix}" if n else "0") for n in steps]


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x: Axis
    y: Axis
    lines: list[tuple[str, Points]] = field(default_factory=list)  # with their names, if several
    dots: Points = ()
    guide: Points = ()
    colours: Sequence[str] = COLOURS

    def across(self, value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * self.x.share(value), 1)

    def up(self, value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * self.y.share(value), 1)

    def trace(self, points: Points) -> str:
        return " ".join(f"{self.across(x)},{self.up(y)}" for x, y in points)


def charts_of(trained: Trained) -> list[Chart]:
    found, charts = trained.diagnostics, []
    if found.get("roc"):
        charts.append(_roc(trained, found["roc"]))
    if found.get("calibration"):
        charts.append(_calibration(trained, found["calibration"]))
    if found.get("tenths"):
        charts.append(_tenths(trained, found["tenths"]))
    if found.get("predicted"):
        charts += _residuals(np.array(found["predicted"]), np.array(found["actual"]))
    if found.get("curve"):
        charts.append(_learning(trained, np.array(found["curve"])))
    return charts


def _roc(trained: Trained, curves: list[dict[str, Any]]) -> Chart:
    classes = trained.target.classes or []
    lines = [(class_text(classes[curve["class"]]), curve["points"]) for curve in curves]
    caption = f"For {lines[0][0]}. The dashed line is chance."
    if len(classes) > 2:
        which = (
            "Each class"
            if len(lines) == len(classes)
            else f"Each of the {len(lines)} commonest classes"
        )
        caption = f"{which} against the rest."
    axes = Axis("False positive rate"), Axis("True positive rate")
    colours = [class_colour(curve["class"]) for curve in curves]
    return Chart("ROC curve", caption, *axes, lines, guide=[(0, 0), (1, 1)], colours=colours)


def _calibration(trained: Trained, bins: Points) -> Chart:
    classes, positive = trained.target.classes or [], trained.target.positive
    subject = "the predicted class" if positive is None else class_text(classes[positive])
    caption = f"For {subject}. On the dashed line, a probability means what it says."
    points = [point[:2] for point in bins]
    axes = Axis("Predicted probability"), Axis("Share that came true")
    colours = [NEUTRAL if positive is None else class_colour(positive)]
    return Chart("Calibration", caption, *axes, [("", points)], points, [(0, 0), (1, 1)], colours)


def _tenths(trained: Trained, bins: Points) -> Chart:
    points = [point[:2] for point in bins]
    figure: str = trained.target.loss.average
    if trained.target.exposure:
        figure += " rate"
    x, y = Axis.around(f"Predicted {figure}", points), Axis.around(f"Actual {figure}", points)
    caption = "The rows, grouped by their prediction. Above the dashed line, it was too low."
    guide = [(x.low, x.low), (x.high, x.high)]
    return Chart("Calibration by tenths", caption, x, y, [("", points)], points, guide)


def _residuals(predicted: Any, actual: Any) -> list[Chart]:
    errors, both = actual - predicted, np.concatenate([predicted, actual])
    x, y = Axis.around("Predicted", both), Axis.around("Actual", both)
    across = Axis.around("Predicted", predicted)
    return [
        Chart(
            "Actual against predicted",
            f"{len(actual):,} rows. The dashed line is a perfect answer.",
            x,
            y,
            dots=np.column_stack([predicted, actual]).tolist(),
            guide=[(x.low, x.low), (x.high, x.high)],
        ),
        Chart(
            "Residuals",
            "Above the dashed line, the prediction was too low.",
            across,
            Axis.around("Actual − predicted", [0, *errors]),
            dots=np.column_stack([predicted, errors]).tolist(),
            guide=[(across.low, 0), (across.high, 0)],
        ),
    ]


def _learning(trained: Trained, losses: Any) -> Chart:
    best = int(losses.argmin())
    drawn = np.union1d(np.linspace(0, len(losses) - 1, _CURVE_POINTS).astype(int), [best])
    y = Axis.around(trained.target.loss.curve_name, losses)
    caption = (
        f"The validation loss is least, {number_text(losses[best])}, at tree {best + 1:,} of the "
        "fit that chose the number of trees."
    )
    if trained.target.exposure:
        caption += " It compares rates, while the metrics above compare totals."
    return Chart(
        "Learning curve",
        caption,
        Axis("Trees", 0, max(len(losses), 5)),
        y,
        [("", np.column_stack([drawn + 1, losses[drawn]]).tolist())],
        guide=[(best + 1, y.low), (best + 1, y.high)],
        colours=[NEUTRAL] if trained.target.classes else COLOURS,
    )
