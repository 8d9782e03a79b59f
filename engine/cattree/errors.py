"""What the engine refuses, and what it warns of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

ErrorCode = Literal[
    "invalid_params",
    "invalid_data",
    "invalid_value",
    "ambiguous_value",
    "no_rows",
    "unknown_column",
    "limit_exceeded",
    "strict_violation",
    "unreadable_model",
    "not_exportable",
    "not_comparable",
    "no_profile",
]

WarningCode = Literal[
    "absent_column",
    "ambiguous_date",
    "ambiguous_decimal",
    "constant_columns",
    "guessed_unit",
    "list_of_objects",
    "matched_loosely",
    "maybe_categorical",
    "maybe_grouped",
    "maybe_identifier",
    "maybe_leak",
    "maybe_time_ordered",
    "missing_exposure",
    "missing_target",
    "mixed_column",
    "mostly_distinct",
    "no_better_than_constant",
    "numbers_as_text",
    "similar_categories",
    "single_class",
    "task_guessed",
    "text_cut",
    "total_row",
    "unlike_previous_version",
    "unreadable_value",
    "unseen_category",
    "unused_column",
    "version_not_loaded",
    "versions_differ",
]


@dataclass(frozen=True)
class Fault:
    """One place in the input that caused an error."""

    row: int | None
    column: str | None
    message: str


class CattreeError(Exception):
    """The root of every error that cattree raises. `code` is for programs, `detail` for people."""

    def __init__(self, code: ErrorCode, detail: str, errors: Sequence[Fault] = ()) -> None:
        super().__init__(code, detail, errors)
        self.code = code
        self.detail = detail
        self.errors = list(errors)

    def __str__(self) -> str:
        return self.detail


class InputError(CattreeError, ValueError):
    """The data or the options cannot be used as given."""


class ModelFileError(CattreeError):
    """A stored model is damaged, or comes from a later release."""

    def __init__(self, detail: str) -> None:
        super().__init__("unreadable_model", detail)
        self.args = (detail,)


@dataclass(frozen=True)
class Notice:
    """A warning about the data. `rows` lists the first 100 affected and `count` counts all."""

    code: WarningCode
    column: str | None
    rows: list[int]
    count: int
    message: str
