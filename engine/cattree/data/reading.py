"""Rows with a target: read to train on, or later to validate and evaluate on."""

import hashlib
import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from cattree.data.cells import Floats, Indices, Mask, Numbers, RawColumn, to_cells
from cattree.data.code_table import CodeTable
from cattree.data.column import Column, Reading, Settled
from cattree.data.derived import Derived
from cattree.data.evidence import Evidence
from cattree.data.exposure import ExposureReader, check_exposure
from cattree.data.heap import LONG_TABLE
from cattree.data.hints import maybe_categorical, total_row
from cattree.data.inference import derive, settle
from cattree.data.names import unknown_column
from cattree.data.narrow import ColumnStore, blocks
from cattree.data.report import notice, refusal, refuse_numbers
from cattree.data.schema import Schema, read_column, refuse_if_strict
from cattree.data.selection import Selection, select
from cattree.data.sources.table import Table, as_table, check_size
from cattree.data.target import Target, find_positive, infer_target
from cattree.data.time_and_group import read_groups, read_times
from cattree.data.values import quote, quote_all
from cattree.errors import InputError, Notice
from cattree.limits import Limits
from cattree.losses import loss_for
from cattree.params import TrainOptions
from cattree.runtime.threads import map_ahead, threads_for

_LARGEST_SUMMAND = 1e100
"""Past this, weighted sums of squares overflow."""
_FEWEST_DERIVED = 64
_DERIVED_CELLS = 50_000_000
"""Past the fewest, derived features are added only while they stay within this many cells."""


@dataclass(frozen=True)
class Examples:
    codes: CodeTable
    y: Floats
    """The target's value, or its position in the classes."""
    weights: Floats
    """All above zero."""
    times: Floats | None = None
    """When each row was, if the model is to predict later rows."""
    groups: Indices | None = None
    """Each row's group, if the model is to predict new groups."""
    rows: Indices | None = None
    """Each row's position in `TrainingSet.texts`, if there are any."""
    exposure: Floats | None = None
    """With it, `y` is the rate, and `weights` have been multiplied by it."""

    def per(self, exposure: Floats | None) -> "Examples":
        """These rows, whose targets are totals, as rates."""
        if exposure is None:
            return self
        return replace(
            self, y=self.y / exposure, weights=self.weights * exposure, exposure=exposure
        )

    def as_totals(self, answers: Floats) -> tuple["Examples", Floats]:
        """These rows as they were given, and predicted rates [rows, outputs] as totals too."""
        if (exposure := self.exposure) is None:
            return self, answers
        rows = replace(self, y=self.y * exposure, weights=self.weights / exposure, exposure=None)
        return rows, answers * exposure[:, None]

    def take(self, rows: Indices) -> "Examples":
        are_alike = len(rows) <= len(self.weights) and not np.ptp(self.weights)
        return Examples(
            self.codes.take(rows),
            self.y[rows],
            self.weights[: len(rows)] if are_alike else self.weights[rows],
            None if self.times is None else self.times[rows],
            None if self.groups is None else self.groups[rows],
            None if self.rows is None else self.rows[rows],
            None if self.exposure is None else self.exposure[rows],
        )

    def without(self, features: Collection[int]) -> "Examples":
        kept = (at for at in range(len(self.codes)) if at not in features)
        return replace(self, codes=self.codes.select(kept))


@dataclass(frozen=True)
class TrainingSet:
    schema: Schema
    target: Target
    examples: Examples
    warnings: list[Notice]
    time: str | None = None
    group: str | None = None
    texts: dict[int, Reading] = field(default_factory=dict)
    """By position, the columns whose words or tags may be learned from, with the same rows."""
    offsets: tuple[Floats, ...] = ()
    """`Reading.offsets` of each column that has any."""

    @cached_property
    def sha256(self) -> str:
        """A fingerprint of the table as it was read, and not of the way in which it arrived."""
        columns = (*self.schema.columns, self.target.column)
        outline = [(column.name, column.type, column.categories) for column in columns]
        digest = hashlib.sha256(json.dumps(outline).encode())
        examples = self.examples
        own = islice(examples.codes, len(self.schema.columns))
        arrays = chain(own, [examples.y, examples.weights])
        kinds = [*(column.categories for column in columns), ()]
        for array, categories in zip(arrays, kinds, strict=True):
            _add_canonical(digest.update, array, len(categories))
        for position, reading in self.texts.items():
            if reading.content is not None and not columns[position].categories:
                values = [*reading.content.values, None]
                rows = list(map(values.__getitem__, reading.content.index.tolist()))
                digest.update(json.dumps(rows).encode())
        for by_row in (examples.times, examples.groups, examples.exposure, *self.offsets):
            if by_row is not None:
                _add_canonical(digest.update, by_row.astype(float), 0)
        return digest.hexdigest()


def _add_canonical(update: Callable[[bytes], None], array: Floats, n_categories: int) -> None:
    """Add bytes that equal arrays share, by blocks. Hashing is slow, so values are narrowed."""
    parts = [array[rows] for rows in blocks(len(array))]
    if n_categories:
        narrow = np.min_scalar_type(n_categories).newbyteorder("<")
        for part in parts:
            update(np.fmin(part, n_categories).astype(narrow).tobytes())
        return
    with np.errstate(invalid="ignore"):
        is_short = all(np.array_equal(part.astype("<i2"), part) for part in parts)
    update(b"short" if is_short else b"float")
    for part in parts:
        # Neither NaN nor zero has just one bit pattern, and no value is infinite.
        canonical = part if is_short else np.fmin(part, np.inf) + 0.0
        update(canonical.astype("<i2" if is_short else "<f8", copy=False).tobytes())


def read_training(data: Any, options: TrainOptions, limits: Limits) -> TrainingSet:
    """Settle the schema and the target from a table, and read its rows by them."""
    table = as_table(data)
    if table.n_rows == 0:
        raise InputError("no_rows", "There are no rows to train on.")
    check_size(table.n_rows, len(table.names), limits)
    notices: list[Notice] = []
    selection = select(table, options, limits, notices)
    table = selection.table
    table.expect([*selection.features, selection.target])
    kinds, encoded = options.params.derived_kinds(), options.params.encoding.named_columns()

    def evidence(name: str, raw: RawColumn, keep: Mask) -> Evidence:
        # Dropped rows are blanked rather than removed, so that errors name the user's row numbers.
        cells = to_cells(raw)
        cells = cells if keep.all() else cells.only(keep)
        missing = selection.missing.get(name, frozenset())
        return Evidence(name, cells, missing, options.decimal, table.is_text, notices, kinds)

    keep = np.ones(table.n_rows, dtype=bool)
    weight_column, weights = None, np.ones(table.n_rows)
    if selection.weight is not None:
        raw = table.column(selection.weight)
        weight_column, reading = settle(evidence(selection.weight, raw, keep), "numeric")
        weights = reading.codes
        keep = weights != 0
        _check_some_weight(selection.weight, keep)
    declared, raw = selection.types.get(selection.target), table.column(selection.target)
    column, reading = infer_target(evidence(selection.target, raw, keep), declared, options)
    y = reading.codes
    keep = _usable_rows(column, y, weight_column, weights, notices)
    _check_classes(column, limits, notices)
    exposure_column = exposure = None
    if (name := selection.exposure) is not None:
        exposure_column, reading = settle(evidence(name, table.column(name), keep), "numeric")
        check_exposure(name, reading.codes, keep)
        exposure = reading.codes[keep]
    loss = loss_for(options.regression_params(), len(column.categories))
    positive = find_positive(column, options.positive_class)
    target = Target(column, loss, positive, weight_column, exposure_column)
    _check_range(target, y, keep)
    if not (y[keep] > loss.lowest + 1 / _LARGEST_SUMMAND).any():
        nothing = "at most 1e-100" if y[keep].any() else "0"
        message = f"The target {quote(target.name)} is {nothing} in every row, so it has no rate "
        message += "to learn."
        raise InputError("invalid_data", message)

    kept = None if keep.all() else np.flatnonzero(keep)
    n_rows = int(np.count_nonzero(keep))
    store = ColumnStore(len(selection.features), n_rows)
    columns, narrow, sources, offsets = [], [], {}, []
    # Reading ahead holds a second column, and memory that its thread frees is not soon reused.
    threads = threads_for(options.params.threads) if n_rows < LONG_TABLE else 1
    fetched = map_ahead(table.column, selection.features, threads)
    for position, (name, raw) in enumerate(zip(selection.features, fetched, strict=True)):
        declared = selection.types.get(name)
        column, reading = settle(evidence(name, raw, keep), declared, may_guess=name not in encoded)
        reading = reading if kept is None else reading.take(kept)
        narrow.append(store.put(reading.codes, raw.source if isinstance(raw, Numbers) else None))
        columns.append(column := _review(column, reading.codes, selection, notices))
        if (east := reading.offsets()) is not None:
            offsets.append(east)
        if column.type in kinds and column.is_source and not column.unused:
            sources[position] = Settled(column, reading)
    derived, codes = _add_derived(CodeTable.of_columns(store, n_rows, narrow), sources, limits)
    texts = {at: reading for at, (column, reading) in sources.items() if column.lends_words}
    if all(map(_is_constant, codes)) and not any(map(_has_several_texts, texts.values())):
        message = "No column varies, so the model gives every row the same answer."
        notices.append(notice("constant_columns", None, message))
    times = groups = None
    if (time := selection.time) is not None:
        quiet = replace(evidence(time, table.column(time), keep), notices=[])
        times = read_times(quiet, selection.types.get(time), keep)
    if (group := selection.group) is not None:
        groups = read_groups(replace(evidence(group, table.column(group), keep), notices=[]), keep)
    rows = np.arange(n_rows) if texts else None
    examples = Examples(codes, y[keep], weights[keep], times, groups, rows)
    if target.classes is None:
        notices += total_row(target.name, examples.y, len(keep) - 1 - int(keep[::-1].argmax()))
    schema = Schema(columns, derived, selection.objects)
    return TrainingSet(
        schema, target, examples.per(exposure), notices, time, group, texts, tuple(offsets)
    )


def _add_derived(
    codes: CodeTable, sources: dict[int, Settled], limits: Limits
) -> tuple[list[Derived], CodeTable]:
    """The derived features that there is room for, and the codes with their values appended."""
    n_columns, n_rows = codes.shape
    room = min(limits.max_columns, limits.max_training_cells // n_rows - n_columns)
    room = min(max(room, 0), max(_DERIVED_CELLS // n_rows, _FEWEST_DERIVED))
    derived = []
    for feature, values in islice(derive(sources), room):
        derived.append(feature)
        codes = codes.extended([values])
    return derived, codes


def _has_several_texts(reading: Reading) -> bool:
    return reading.content is not None and len(set(reading.content.values)) > 1


def _review(column: Column, values: Floats, selection: Selection, notices: list[Notice]) -> Column:
    if np.isnan(values[0]) and np.isnan(values).all():
        message = f"Column {quote(column.name)} has no values, so the model does not use it."
        notices.append(notice("unused_column", column.name, message))
        return replace(column, unused=True)
    if column.type == "numeric" and column.name not in selection.types:
        notices += maybe_categorical(column.name, values)
    return column


def _is_constant(values: Floats) -> bool:
    return bool(np.isnan(values).all() or (values == values[0]).all())


def _check_classes(column: Column, limits: Limits, notices: list[Notice]) -> None:
    classes = column.categories
    if len(classes) > limits.max_classes:
        mixed = [found.message for found in notices if found.code == "mixed_column"]
        advice = mixed[0] if mixed else "For a quantity, set task to regression."
        raise InputError(
            "limit_exceeded",
            f"The target {quote(column.name)} has {len(classes):,} classes, but max_classes is "
            f"{limits.max_classes:,}. {advice}",
        )
    if len(classes) == 1:
        message = (
            f"The target {quote(column.name)} has only the class {quote(classes[0])}, "
            "so the model always predicts it."
        )
        notices.append(notice("single_class", column.name, message))


def _check_some_weight(name: str, weighed: Mask) -> None:
    if not weighed.any():
        raise InputError("invalid_data", f"Every weight in column {quote(name)} is zero.")


def _usable_rows(
    target: Column, y: Floats, weight: Column | None, weights: Floats, notices: list[Notice]
) -> Mask:
    """The rows that have a target and some weight."""
    weighed, labelled = weights != 0, ~np.isnan(y)
    if weight is not None:
        _check_some_weight(weight.name, weighed)
        in_range = (weights >= 0) & (weights <= _LARGEST_SUMMAND)
        reason = "cannot be a weight, which is a number from 0 to 1e100"
        refuse_numbers(weight.name, weights, labelled & ~in_range, reason)
    keep: Mask = weighed & labelled
    if not keep.any():
        rows = "No row" if weight is None else "No row with a weight above zero"
        raise InputError("no_rows", f"{rows} has a value for the target {quote(target.name)}.")
    refuse_numbers(target.name, y, keep & (np.abs(y) > _LARGEST_SUMMAND), "is beyond ±1e100")
    if len(dropped := np.flatnonzero(weighed & ~labelled)):
        message = f"Rows with no value for the target {quote(target.name)} were left out."
        notices.append(notice("missing_target", target.name, message, dropped))
    return keep


def _check_range(target: Target, y: Floats, keep: Mask) -> None:
    reason = f"is outside the range of the loss, which is {target.loss.target_range}"
    refuse_numbers(target.name, y, keep & target.loss.out_of_range(y), reason)


class Labels(NamedTuple):
    """The target and the weight of every row of a table."""

    y: Floats
    weights: Floats
    keep: Mask  # the rows that have a target and some weight
    notices: list[Notice]


def read_labels(table: Table, features: frozenset[str], target: Target) -> Labels:
    """The weight column is optional."""
    if table.n_rows == 0:
        raise InputError("no_rows", "There are no rows to score.")
    notices: list[Notice] = []
    y = _read_target(table, target, features, notices)
    weight, weights = target.weight, np.ones(table.n_rows)
    if weight is not None:
        found = table.find(weight.name, features | {target.name})
        if len(found.absent) < table.n_rows:
            weights = weight.read(found.column, notices)
    return Labels(y, weights, _usable_rows(target.column, y, weight, weights, notices), notices)


def read_examples(
    data: Any,
    schema: Schema,
    target: Target,
    *,
    strict: bool = False,
    needs_exposure: bool = False,
    labels: Labels | None = None,
) -> tuple[Examples, list[Notice]]:
    """Read validation or evaluation rows by a model's rules, with any `labels` read before."""
    table = schema.open(data)
    y, weights, keep, of_labels = labels or read_labels(table, schema.names, target)
    notices = list(of_labels)
    _check_range(target, y, keep)
    exposure = None
    if target.exposure is not None:
        reader, needed = ExposureReader(target.exposure, schema), keep & needs_exposure
        exposure, of_exposure = reader.read(table, strict=strict, needed=needed)
        exposure, notices = exposure[keep], notices + of_exposure
    codes, of_features = schema.read(table)
    notices += of_features
    if strict:
        refuse_if_strict(notices)
    codes = codes if keep.all() else codes[:, keep]
    return Examples(CodeTable.of(codes), y[keep], weights[keep]).per(exposure), notices


def _read_target(
    table: Table, target: Target, features: frozenset[str], notices: list[Notice]
) -> Floats:
    own: list[Notice] = []
    y = read_column(target.column, table, features, own).codes
    for found in own:
        if found.code == "absent_column" and found.count == table.n_rows:
            raise unknown_column("The model's target", target.name, table.names)
        if found.code == "unseen_category" and target.classes is not None:
            cells = to_cells(table.find(target.name, features).column).distinct()
            unknown = np.unique(cells.index[y >= len(target.classes)])
            advice = f"The classes are {quote_all(target.classes, 20)}."
            raise refusal(target.name, cells, unknown, "is no class of the training rows", advice)
    notices += [found for found in own if found.code in ("matched_loosely", "unreadable_value")]
    return y
