"""The column to predict: its task, its classes, and the column that weighs its rows."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from cattree.data.categories import class_labels, number_categories, similar_categories
from cattree.data.cells import Floats, Numbers
from cattree.data.column import Column
from cattree.data.inference import Inference, Reading
from cattree.data.report import notice
from cattree.data.spellings.numerals import NO_VALUE
from cattree.data.values import MISSING, UnusableValueError, key_of, quote, quote_all
from cattree.errors import InputError
from cattree.params import Label, Task, TrainOptions

_MOST_GUESSED_CLASSES = 20
_MOST_NUMBERED_CLASSES = 100


@dataclass(frozen=True)
class Target:
    column: Column
    positive: int | None = None
    """With two classes, the position of the one that precision, recall and threshold speak of."""
    weight: Column | None = None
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
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        weight = plain["weight"] and Column.from_plain(plain["weight"])
        return cls(Column.from_plain(plain["column"]), plain["positive"], weight)


def infer_target(evidence: Inference, declared: str | None, options: TrainOptions) -> Reading:
    """The target's rules, which settle the task, and each row's value or class position."""
    task = options.task
    if declared not in (None, "numeric") and (declared != "categorical" or task == "regression"):
        raise InputError(
            "invalid_params",
            f"types: the target {quote(evidence.name)} cannot be {quote(declared)}"
            + (" in a regression." if declared == "categorical" else "."),
        )
    if task == "regression":
        return evidence.as_declared("numeric")
    if declared == "categorical":
        return _as_classes(evidence, among_numbers=False)

    # Warnings about reading numbers matter only if the target ends up as numbers.
    trial = replace(evidence, notices=[])
    if task == "classification" and trial.decimal is None:
        trial.decimal = "."  # Labels are not quantities, so 1,200 needs no ruling.
    numeric = trial.as_declared(declared) if declared else trial.as_numeric()
    if task == "auto" and numeric is None:
        evidence.warn_if_mixed()
    elif task == "auto" and numeric is not None and _guess_regression(evidence, numeric[1]):
        evidence.notices += trial.notices
        return numeric
    return _as_classes(evidence, among_numbers=numeric is not None)


def _guess_regression(evidence: Inference, numbers: Floats) -> bool:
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


def _as_classes(evidence: Inference, *, among_numbers: bool) -> Reading:
    cells, keys, missing = evidence.distinct, evidence.keys, evidence.missing
    if among_numbers and not isinstance(evidence.cells, Numbers):
        missing |= {key for key in keys if key and key.lower() in NO_VALUE}
        keys = [MISSING if key in missing else key for key in keys]
    labels = class_labels(cells, keys, is_text=evidence.is_text)
    classes, positions = number_categories(cells, keys, labels)
    evidence.notices += similar_categories(evidence.name, cells, keys)
    return Column(evidence.name, "categorical", classes, missing), positions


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
