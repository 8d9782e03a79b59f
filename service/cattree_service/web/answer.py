"""What the report shows of one explained row."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cattree.internal.pages import class_colour, class_text, label_text
from cattree.internal.serving import ServedModel
from cattree.params import Label
from cattree.results import Explanation

INTERVAL = 0.9
_MOST_CLASSES = 5
_ROUNDING = 1e-9
_DIGITS, _MOST_DECIMALS, _LARGEST_PLAIN = 3, 10, 1e15

Writer = Callable[[float], str]


def answer_of(model: ServedModel, found: Explanation, threshold: float | None) -> dict[str, Any]:
    """With two classes, the reasons speak of the positive one, and with more of the predicted."""
    (prediction,), output = found.predictions, 0
    contributions, bases = found.contributions[0], found.base_value
    if found.classes is None:
        subject = "log of the prediction" if found.scale == "log" else "prediction"
    else:
        # By identity, as true and 1 may both be classes.
        predicted = next(at for at, label in enumerate(found.classes) if label is prediction)
        positive = model.trained.target.positive
        output = predicted if positive is None else positive
        if found.scale == "logit" and positive is not None:
            contributions, bases = contributions - contributions[::-1], bases - bases[::-1]
        subject = f"{found.scale} of {class_text(found.classes[output])}"

    base, moved = bases[output], contributions[output].sum()
    reasons = _reasons(found, base, moved)
    largest = max((abs(amount) for *_, amount in reasons), default=0.0)
    write = _percent if found.scale == "probability" else _writer(base, base + moved, largest)
    return {
        **(_estimates(model, found, write) if found.classes is None else _chances(found)),
        "threshold": threshold,
        "subject": subject,
        "base": write(base),
        "reasons": [
            (name, value, amount / largest, f"{'+' if amount > 0 else '-'}{write(abs(amount))}")
            for name, value, amount in reasons
        ],
        "total": write(base + moved),
        "words": {name: own for name, own in (found.words or [{}])[0].items() if own},
        "paths": found.paths[0] if found.paths else [],
        "warnings": found.warnings,
    }


def _reasons(found: Explanation, base: float, moved: float) -> list[tuple[str, str, float]]:
    """Each column's name, value and contribution. Together they come to `moved`."""
    reasons = [
        (reason["column"], _value_text(reason["value"]), reason["contribution"])
        for reason in found.reasons[0]
    ]
    listed = [amount for *_, amount in reasons]
    if abs(rest := moved - sum(listed)) > _ROUNDING * sum(map(abs, [base, *listed])):
        reasons.append(("Other columns", "", rest))
    return reasons


def _chances(found: Explanation) -> dict[str, Any]:
    assert found.classes is not None
    assert found.probabilities is not None
    (shares,) = found.probabilities
    likeliest = np.argsort(-shares, kind="stable")[:_MOST_CLASSES].tolist()
    chances = [(class_text(found.classes[at]), shares[at], class_colour(at)) for at in likeliest]
    return {"outcome": class_text(found.predictions[0]), "chances": chances, "estimates": []}


def _estimates(model: ServedModel, found: Explanation, write: Writer) -> dict[str, Any]:
    """The prediction, its quantiles and its interval, all to one precision."""
    prediction = float(found.predictions[0])
    if found.scale == "log":
        write = _writer(prediction)
    estimates = []
    if found.quantiles is not None:
        pairs = zip(model.quantile_levels, found.quantiles[0], strict=True)
        estimates += [(f"Quantile {level:g}", write(value)) for level, value in pairs]
    if found.intervals is not None:
        estimates.append((f"{INTERVAL:.0%} interval", " to ".join(map(write, found.intervals[0]))))
    return {"outcome": write(prediction), "chances": [], "estimates": estimates}


def _percent(share: float) -> str:
    return f"{share:z.1%}"


def _writer(*figures: float) -> Writer:
    """One precision for a column of numbers, at which the last that is not 0 has three digits."""
    sizes = [abs(figure) for figure in figures if figure] or [1.0]
    decimals = max(_DIGITS - 1 - math.floor(math.log10(sizes[-1])), 0)
    is_plain = decimals <= _MOST_DECIMALS and max(sizes) < _LARGEST_PLAIN
    form = f"z,.{decimals}f" if is_plain else f"z.{_DIGITS}e"
    return lambda number: format(number, form)


def _value_text(value: Label | list[Label | None] | None) -> str:
    if isinstance(value, list):
        return label_text(", ".join(map(_value_text, value))) or "none"
    return "missing" if value is None else label_text(value)
