"""The report's form: its fields, and the explained answer for the row that it sends."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import numpy as np

from cattree.errors import CattreeError
from cattree.internal.pages import Column, Tags, class_text, label_text, number_text
from cattree.internal.serving import ServedModel
from cattree.params import Label
from cattree.results import Explanation
from cattree_service.problems import Problem
from cattree_service.serving.explaining import explain_within_limits
from cattree_service.serving.loaded import Loaded
from cattree_service.serving.scoring import PredictRequest
from cattree_service.settings import Settings

_MOST_FIELDS = 300
_MOST_CHOICES = 60  # a column with more categories is typed in, with this many suggestions
_MOST_CLASSES = 5
_INTERVAL = 0.9
_ROUNDING = 1e-9
_HINTS = {
    "categorical": "category",
    "numeric": "number",
    "datetime": "date or time",
    "duration": "such as 1:30:00 or PT90M",
    "text": "text",
}


class Field(NamedTuple):
    """It is named by its column's position, and a choice is sent as its category's code."""

    key: str
    column: Column
    value: str

    @property
    def is_choice(self) -> bool:
        return _is_choice(self.column)

    @property
    def choices(self) -> list[str]:
        if self.column.type != "categorical":
            return []
        return [label_text(label) for label in self.column.categories[:_MOST_CHOICES]]

    @property
    def hint(self) -> str:
        if isinstance(self.column, Tags):
            return f"one{self.column.separator or ', '}another, or [] for none"
        return _HINTS[self.column.type]


@dataclass(frozen=True)
class Trial:
    sent: dict[str, str] = field(default_factory=dict)
    explanation: Explanation | None = None
    error: str | None = None

    def fields(self, model: ServedModel) -> list[Field]:
        """The exposure, and the columns that some split reads, the most important first."""
        shares = list(model.importances.values())
        used = sorted(np.flatnonzero(shares), key=lambda at: -shares[at])
        columns = _columns(model)
        used = [*range(len(shares), len(columns)), *used][:_MOST_FIELDS]
        return [Field(f"c{at}", columns[at], self.sent.get(f"c{at}", "")) for at in used]

    def leaves(self) -> set[int]:
        paths = self.explanation and self.explanation.paths
        return {path["leaf"] for path in paths[0]} if paths else set()

    def answer(self, model: ServedModel) -> dict[str, Any] | None:
        return _answer(model, self.explanation) if self.explanation else None


def try_row(settings: Settings, loaded: Loaded, form: bytes) -> Trial:
    try:
        sent = dict(parse_qsl(form.decode(), errors="strict", max_num_fields=_MOST_FIELDS))
    except ValueError:
        return Trial(error=f"The form must be UTF-8, with at most {_MOST_FIELDS} fields.")
    columns = enumerate(_columns(loaded.model))
    try:
        row = {column.name: _value(column, sent.get(f"c{at}")) for at, column in columns}
        interval = _INTERVAL if loaded.model.has_interval(_INTERVAL) else None
        fields = {"model": loaded.name, "rows": [row], "interval": interval}
        request = PredictRequest.model_validate(fields)
        return Trial(sent, explain_within_limits(settings, loaded, [row], request))
    except (CattreeError, Problem) as refusal:
        return Trial(sent, error=refusal.detail)


def _columns(model: ServedModel) -> list[Column]:
    exposure = model.trained.target.exposure
    return [*model.trained.schema.columns, *([exposure] if exposure else [])]


def _is_choice(column: Column) -> bool:
    return column.type == "categorical" and 0 < len(column.categories) <= _MOST_CHOICES


def _value(column: Column, text: str | None) -> Any:
    if text and isinstance(column, Tags) and not column.separator and not text.startswith("["):
        return text.split(",")
    if text is None or not _is_choice(column):
        return text
    by_code = {str(code): label for code, label in enumerate(column.categories)}
    if text not in by_code:
        raise Problem("invalid_request", f"Pick one of the choices for {column.name}.")
    return by_code[text]


def _answer(model: ServedModel, found: Explanation) -> dict[str, Any]:
    """With two classes, the reasons speak of the positive one, and with more of the predicted."""
    (prediction,), output, chances = found.predictions, 0, []
    contributions, base = found.contributions[0], found.base_value
    if found.classes is None or found.probabilities is None:
        outcome = number_text(float(prediction))
        subject = "log of the prediction" if found.scale == "log" else "prediction"
    else:
        # By identity, as true and 1 may both be classes.
        predicted = next(at for at, label in enumerate(found.classes) if label is prediction)
        positive = model.trained.target.positive
        output = predicted if positive is None else positive
        if found.scale == "logit" and positive is not None:
            contributions, base = contributions - contributions[::-1], base - base[::-1]
        outcome, subject = (
            label_text(prediction),
            f"{found.scale} of {class_text(found.classes[output])}",
        )
        likeliest = np.argsort(-found.probabilities[0], kind="stable")[:_MOST_CLASSES]
        chances = [(label_text(found.classes[at]), found.probabilities[0, at]) for at in likeliest]

    moved = contributions[output].sum()
    reasons = [
        (reason["column"], _value_text(reason["value"]), reason["contribution"])
        for reason in found.reasons[0]
    ]
    listed = [amount for *_, amount in reasons]
    if abs(rest := moved - sum(listed)) > _ROUNDING * sum(map(abs, [base[output], *listed])):
        reasons.append(("Other columns", "", rest))
    quantiles = [] if found.quantiles is None else found.quantiles[0].tolist()
    return {
        "outcome": outcome,
        "interval": None if found.intervals is None else (_INTERVAL, *found.intervals[0]),
        "quantiles": list(zip(model.quantile_levels, quantiles, strict=True)),
        "chances": chances,
        "subject": subject,
        "base": base[output],
        "reasons": reasons,
        "largest": max((abs(amount) for *_, amount in reasons), default=1.0),
        "total": base[output] + moved,
        "words": {name: own for name, own in (found.words or [{}])[0].items() if own},
        "paths": found.paths[0] if found.paths else [],
        "warnings": found.warnings,
    }


def _value_text(value: Label | list[Label | None] | None) -> str:
    if isinstance(value, list):
        return label_text(", ".join(map(_value_text, value))) or "none"
    return "missing" if value is None else label_text(value)
