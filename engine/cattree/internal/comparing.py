"""Comparing two versions of a model, which may differ in anything but their target and task."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cattree.data.cells import Mask, to_cells
from cattree.data.evidence import Evidence
from cattree.data.inference import settle
from cattree.data.reading import Examples, read_examples, read_labels
from cattree.data.report import notice
from cattree.data.schema import Schema, refuse_if_strict
from cattree.data.sources.table import Table
from cattree.data.target import Target
from cattree.data.time_and_group import TIME_TYPES
from cattree.data.values import key_of, quote, quote_all
from cattree.errors import InputError, Notice
from cattree.evaluation.comparison import (
    Answered,
    Comparison,
    compare_answers,
    is_same_loss,
    judging_metric,
)
from cattree.evaluation.metrics import chosen_classes
from cattree.internal.served_model import ServedModel
from cattree.params import CounterMode, Label
from cattree.runtime.jit import Array


class Contender(NamedTuple):
    version: int
    model: ServedModel
    threshold: float | None = None

    @property
    def target(self) -> Target:
        return self.model.trained.target


class Compared(NamedTuple):
    comparison: Comparison
    classes: list[Label] | None  # of either version
    warnings: list[Notice]


def check_comparable(first: Contender, second: Contender) -> None:
    old, new = first.target, second.target
    if (old.name, old.column.type) != (new.name, new.column.type):
        raise InputError(
            "not_comparable",
            f"Version {first.version} {_purpose(old)}, and version {second.version} "
            f"{_purpose(new)}. Only versions with the same target and task can be compared.",
        )


def compare(
    first: Contender,
    second: Contender,
    rows: Any,
    *,
    counter_mode: CounterMode | None = None,
    strict: bool = False,
) -> Compared:
    """Each version reads its own columns. The target and the weights are read once, for both."""
    check_comparable(first, second)
    pair = (first, second)
    for each in pair:
        each.model._check(counter_mode, each.threshold, None)
    schemas = [each.model.trained.schema for each in pair]
    table = Schema((), (), schemas[0].objects | schemas[1].objects).open(rows)
    shared = _shared_target(first.target, second.target)
    labels = read_labels(table, schemas[0].names | schemas[1].names, shared)

    sides, own_notices = [], []
    for each, schema in zip(pair, schemas, strict=True):
        try:
            examples, notices = read_examples(
                rows, schema, each.target, strict=strict, labels=labels
            )
        except InputError as error:
            detail = f"{error.detail} It was version {each.version} that read this."
            raise InputError(error.code, detail, error.errors) from None
        answers = each.model.trained.predictor.predict(examples.codes, counter_mode, None)
        sides.append(_in_shared_classes(each, examples.as_totals(answers)[1], shared))
        own_notices.append(notices)

    keep, lacking = labels.keep, list[Notice]()
    groups = _read_groups(table, second.model.group or first.model.group, keep, lacking)
    times = _read_times(table, second if second.model.time else first, keep, lacking)
    if strict:
        refuse_if_strict(lacking)
    scored = Examples(examples.codes, labels.y[keep], labels.weights[keep], times, groups)
    warnings = [*_differences(first, second), *_by_version(pair, own_notices), *lacking]
    return Compared(compare_answers(scored, *sides), shared.classes, warnings)


def _purpose(target: Target) -> str:
    kind = "durations" if target.column.type == "duration" else "numbers"
    task = "classification" if target.classes else f"regression on {kind}"
    return f"predicts {quote(target.name)} by {task}"


def _shared_target(first: Target, second: Target) -> Target:
    """The second version's, with the classes and the weight that only the first has."""
    column = replace(second.column, missing=first.column.missing | second.column.missing)
    if first.classes and second.classes:
        classes = (*second.classes, *_classes_unknown_to(second, first))
        missing = column.missing - set(map(key_of, classes))
        column = replace(column, categories=classes, missing=missing)
    return Target(column, second.loss, None, second.weight or first.weight)


def _in_shared_classes(contender: Contender, answers: Array, shared: Target) -> Answered:
    """A class that the version never saw gets a probability of 0."""
    own = contender.target
    if own.classes is None or shared.classes is None:
        return Answered(own, answers, None)
    places = shared.column.read(own.classes, []).astype(np.int64)
    probabilities = np.zeros((len(answers), len(shared.classes)))
    for at, place in enumerate(places):
        probabilities[:, place] += answers[:, at]
    positive = None
    if len(shared.classes) == 2:
        positive = 1 if own.positive is None else int(places[own.positive])
    chosen = places[chosen_classes(answers, own.positive, contender.threshold)]
    return Answered(replace(shared, positive=positive), probabilities, chosen)


def _evidence(table: Table, name: str) -> Evidence:
    cells = to_cells(table.find(name, ()).column)
    return Evidence(name, cells, frozenset(), None, table.is_text, [], ())


def _read_groups(table: Table, name: str | None, keep: Mask, notices: list[Notice]) -> Array | None:
    if name is None:
        return None
    groups = settle(_evidence(table, name), "categorical").reading.codes
    if len(lacking := np.flatnonzero(keep & np.isnan(groups))):
        message = (
            f"Rows have no group in column {quote(name)}, so each counts as a group of its own. "
            "If some belong together, the interval is too narrow."
        )
        notices.append(notice("absent_column", name, message, lacking))
    if len(lacking) == np.count_nonzero(keep):
        return None
    return np.where(np.isnan(groups), -1 - np.arange(len(groups)), groups)[keep].astype(np.intp)


def _read_times(
    table: Table, contender: Contender, keep: Mask, notices: list[Notice]
) -> Array | None:
    """None also for rows that are all of one time, which are compared as of that time."""
    if (name := contender.model.time) is None:
        return None
    times = np.full(table.n_rows, np.nan)
    column = next((c for c in contender.model.trained.schema.columns if c.name == name), None)
    with suppress(InputError):
        column = column or settle(_evidence(table, name), None).column
        if column.type in TIME_TYPES:
            times = column.read(table.find(name, ()).column, [])
    if len(lacking := np.flatnonzero(keep & np.isnan(times))):
        message = (
            f"Rows have no time in column {quote(name)}, so the interval does not allow for "
            "errors that are alike within a stretch of time."
        )
        notices.append(notice("absent_column", name, message, lacking))
        return None
    return times[keep] if np.ptp(times[keep]) else None


def _by_version(pair: Sequence[Contender], notices: list[list[Notice]]) -> Iterator[Notice]:
    """What both versions say, once, and then what only one says, under its number."""
    common = [found for found in notices[0] if found in notices[1]]
    yield from common
    for each, own in zip(pair, notices, strict=True):
        for found in own:
            if found not in common:
                yield replace(found, message=f"Version {each.version}: {found.message}")


def _differences(first: Contender, second: Contender) -> Iterator[Notice]:
    """Whatever makes the two versions' metrics mean other than they do in an evaluation."""
    old, new = first.target, second.target
    if old.classes and new.classes:
        for one, other in ((first, second), (second, first)):
            if unknown := _classes_unknown_to(other.target, one.target):
                message = (
                    f"Version {other.version} lacks classes that version {one.version} has: "
                    f"{quote_all(unknown)}. It is scored as giving them a probability of 0."
                )
                yield notice("versions_differ", new.name, message)
        positives = first.model.positive_class, second.model.positive_class
        if None not in positives and new.column.read([positives[0]], [])[0] != new.positive:
            message = (
                f"The positive class is {quote(positives[0])} in version {first.version}, and "
                f"{quote(positives[1])} in version {second.version}. Each version's threshold, "
                "precision and recall speak of its own."
            )
            yield notice("versions_differ", new.name, message)
    elif not is_same_loss(old.loss, new.loss):
        message = (
            "The versions were trained for different losses or quantiles, so their predictions "
            f"are judged by {judging_metric(old, new)}."
        )
        if old.loss.average != new.loss.average:
            of_mean = first if old.loss.average == "mean" else second
            message += f" That favours version {of_mean.version}, which predicts the mean."
        yield notice("versions_differ", None, message)
    if (old.weight and old.weight.name) != (new.weight and new.weight.name):
        weight = new.weight or old.weight
        assert weight is not None
        message = (
            "The versions were trained with different weights. Both are scored with those in "
            f"column {quote(weight.name)}, if the rows have it."
        )
        yield notice("versions_differ", weight.name, message)


def _classes_unknown_to(target: Target, other: Target) -> list[Label]:
    """Labels match as they do in rows, so that "Yes" is "yes"."""
    classes = other.classes or []
    is_known = target.column.read(classes, []) < len(target.column.categories)
    return [label for label, flag in zip(classes, is_known, strict=True) if not flag]
