"""The column to predict: its task, its classes, its loss, and the columns that weigh its rows."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from cattree.data.categories import class_labels, number_categories, similar_categories
from cattree.data.cells import Floats, Numbers
from cattree.data.column import Column, Reading, Settled
from cattree.data.evidence import Evidence
from cattree.data.inference import settle
from cattree.data.kinds import column_from_plain
from cattree.data.kinds.categorical import Categorical
from cattree.data.kinds.duration import Duration
from cattree.data.kinds.numeric import Numeric
from cattree.data.misread import warn_if_misread
from cattree.data.missing import is_no_value
from cattree.data.report import notice
from cattree.data.values import MISSING, UnusableValueError, key_of, quote, quote_all
from cattree.errors import InputError
from cattree.losses import loss_for
from cattree.losses.loss import Loss
from cattree.params import Label, Params, Task, TrainOptions, task_conflict

_MOST_GUESSED_CLASSES = 20
_MOST_NUMBERED_CLASSES = 100


@dataclass(frozen=True)
class Target:
    column: Column
    loss: Loss = field(compare=False)
    positive: int | None = None
    """With two classes, the position of the one that precision, recall and threshold speak of."""
    weight: Column | None = None
    exposure: Column | None = None
    classes: list[Label] | None = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        is_classes = self.column.type == "categorical"
        object.__setattr__(self, "classes", list(self.column.categories) if is_classes else None)

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "classification"

    def to_plain(self) -> dict[str, Any]:
        return {
            "column": self.column.to_plain(),
            "positive": self.positive,
            "weight": self.weight and self.weight.to_plain(),
            "exposure": self.exposure and self.exposure.to_plain(),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], params: dict[str, Any]) -> Self:
        column = column_from_plain(plain["column"])
        weight, exposure = (
            plain[r] and column_from_plain(plain[r]) for r in ("weight", "exposure")
        )
        loss = loss_for(Params.model_construct(**params), len(column.categories))
        return cls(column, loss, plain["positive"], weight, exposure)


def infer_target(evidence: Evidence, declared: str | None, options: TrainOptions) -> Settled:
    """The target's rules, which settle the task, and each row's value or class position."""
    task = "regression" if options.implies_regression() else options.task
    if declared not in (None, "numeric", "duration") and (
        declared != "categorical" or task == "regression"
    ):
        raise InputError(
            "invalid_params",
            f"types: the target {quote(evidence.name)} cannot be {quote(declared)}"
            + (" in a regression." if declared == "categorical" else "."),
        )
    if task == "regression":
        duration = None if declared else Duration.recognise(evidence)
        return duration or settle(evidence, declared or "numeric")
    if declared == "categorical":
        return _as_classes(evidence, among_numbers=False)

    # Warnings about reading numbers matter only if the target ends up as numbers.
    trial = replace(evidence, notices=[])
    if task == "classification" and trial.decimal is None:
        trial.decimal = "."  # Labels are not quantities, so 1,200 needs no ruling.
    if declared:
        numeric: Settled | None = settle(trial, declared)
    else:
        numeric = Duration.recognise(trial) or Numeric.recognise(trial)
    if numeric and numeric.column.lenient and _needs_classes(options):
        numeric = None
    elif task == "auto" and numeric is None:
        evidence.notices += trial.notices
        warn_if_misread(evidence, trial.notices)
    elif task == "auto" and numeric and _guess_regression(evidence, numeric.reading.codes):
        evidence.notices += trial.notices
        return numeric
    return _as_classes(evidence, among_numbers=numeric is not None)


def _needs_classes(options: TrainOptions) -> bool:
    """True if an option rules out regression, so that amounts such as 5% and 10% are labels."""
    return options.positive_class is not None or bool(task_conflict(options.params, "regression"))


def _guess_regression(evidence: Evidence, numbers: Floats) -> bool:
    present = numbers[~np.isnan(numbers)]
    if (present != np.floor(present)).any():
        return True
    distinct = np.unique(present)
    is_regression = len(distinct) > _MOST_GUESSED_CLASSES
    if is_regression:
        is_numbering = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
        in_doubt = is_numbering and len(distinct) <= min(_MOST_NUMBERED_CLASSES, len(present) / 2)
    else:
        in_doubt = len(distinct) > 2
    if in_doubt:
        taken, other = ("classification", "regression")[:: -1 if is_regression else 1]
        message = (
            f"The target {quote(evidence.name)} has {len(distinct)} distinct whole numbers, "
            f'so the task was taken to be {taken}. Set "task": "{other}" if that is wrong.'
        )
        evidence.notices.append(notice("task_guessed", evidence.name, message))
    return is_regression


def _as_classes(evidence: Evidence, *, among_numbers: bool) -> Settled:
    cells, keys, missing = evidence.distinct, evidence.keys, evidence.missing
    if among_numbers and not isinstance(evidence.cells, Numbers):
        missing |= {key for key in keys if key and is_no_value(key)}
        keys = [MISSING if key in missing else key for key in keys]
    labels = class_labels(cells, keys, is_text=evidence.is_text)
    classes, positions = number_categories(cells, keys, labels)
    evidence.notices += similar_categories(evidence.name, cells, keys)
    return Settled(Categorical(evidence.name, missing, classes), Reading(positions))


def find_positive(column: Column, wanted: Label | None) -> int | None:
    """The position of the positive class. By default it is the later of two."""
    classes = list(column.categories)
    if wanted is None or len(classes) == 1:
        return 1 if len(classes) == 2 else None
    if len(classes) != 2:
        found = f"{len(classes):,} classes" if classes else "numbers, for regression"
        raise InputError(
            "invalid_params",
            f"positive_class needs two classes, but the target {quote(column.name)} has {found}.",
        )
    try:
        return list(map(key_of, classes)).index(key_of(wanted))
    except (ValueError, UnusableValueError):
        raise InputError(
            "invalid_params",
            f"positive_class is {quote(wanted)}, but the classes are {quote_all(classes)}.",
        ) from None
