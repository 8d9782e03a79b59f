"""Which column of a training table plays which part."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import TypeVar

from cattree.data.names import (
    ROLES,
    NameIndex,
    closest,
    differs_in_case,
    loose_form,
    refuse_repeats,
    unknown_column,
)
from cattree.data.report import notice
from cattree.data.sources.nested import Flattened, enclosing, objects_around
from cattree.data.sources.table import Table
from cattree.data.values import MISSING, UnusableValueError, fold, key_of, quote
from cattree.errors import InputError, Notice
from cattree.limits import Limits
from cattree.params import Label, TrainOptions

Setting = TypeVar("Setting")


@dataclass(frozen=True)
class Selection:
    """The training options, with each column named as the table names it."""

    table: Table
    """The table with its objects flattened."""
    target: str
    weight: str | None
    exposure: str | None
    features: list[str]
    types: dict[str, str]
    missing: dict[str, frozenset[str]]
    time: str | None
    group: str | None
    objects: frozenset[str]
    """The objects inside which later rows may hold these columns."""


def select(data: Table, options: TrainOptions, limits: Limits, notices: list[Notice]) -> Selection:
    table = _flatten(data, options, limits)
    names = _Names(table)
    roles = _roles(names, options)
    column_of = {role: name for name, role in roles.items()}
    target, (weight, exposure, time, group) = column_of["target"], map(column_of.get, ROLES[1:])
    no_features = {name: f"is the {role}" for name, role in roles.items() if role != "time"}
    ignored = {name for wanted in options.ignore for name in names.columns("ignore", wanted)}
    if options.features is None:
        features = sorted(set(table.names) - ignored - no_features.keys())
    else:
        features = _listed_features(names, options.features, no_features, ignored)
    if not features:
        raise InputError(
            "invalid_data", f"There is no column to learn from, besides the target {quote(target)}."
        )
    refuse_repeats(map(fold, [target, *features]))

    types = {
        name: declared
        for wanted, declared in _outer_first(options.types)
        for name in names.columns("types", wanted)
    }
    if isinstance(options.missing_values, dict):
        missing = {
            name: _keys(values)
            for wanted, values in _outer_first(options.missing_values)
            for name in names.columns("missing_values", wanted)
        }
    else:
        missing = dict.fromkeys(
            [*features, *filter(None, (time, group))], _keys(options.missing_values)
        )
    notices += names.loose.values()
    objects = objects_around([*features, *roles]) - table.closed
    return Selection(
        table, target, weight, exposure, features, types, missing, time, group, objects
    )


def _roles(names: "_Names", options: TrainOptions) -> dict[str, str]:
    """By column."""
    roles: dict[str, str] = {}
    for role in ROLES:
        if (wanted := getattr(options, role)) is not None:
            if (name := names.column(role, wanted)) in roles:
                message = f"{quote(name)} cannot be both {roles[name]} and {role}."
                raise InputError("invalid_params", message)
            roles[name] = role
    return roles


def _flatten(table: Table, options: TrainOptions, limits: Limits) -> Flattened:
    """Open the objects that the options call for. The others may hold anything."""
    by_column = options.missing_values if isinstance(options.missing_values, dict) else {}
    single = [name for role in ROLES if (name := getattr(options, role)) is not None]
    named = [*single, *(options.features or []), *options.types, *by_column]
    inner = [name for name in named if not table.name_index.like(name)]
    needed = objects_around(map(loose_form, inner))
    ignored = NameIndex(options.ignore)
    inner += [name for name in options.ignore if not table.name_index.like(name)]
    features = set(map(loose_form, options.features or []))
    on_the_way = objects_around(map(loose_form, [*named, *inner]))

    def opens(name: str, beside: Container[str]) -> bool:
        form = loose_form(name)
        if form in needed:
            return True
        if any(wanted == name or wanted not in beside for wanted in ignored.like(name)):
            return False
        return not features or form in on_the_way or not features.isdisjoint(_and_outer(form))

    try:
        return Flattened(table, opens, limits)
    except InputError:
        # Options that name only plain top-level columns can do without the objects beside them.
        holders = map(loose_form, table.names_with_objects(()))
        if not features or inner or not features.isdisjoint(holders):
            raise
        return Flattened(table, lambda *_: False, limits)


def _and_outer(name: str) -> list[str]:
    return [name, *enclosing(name)]


def _outer_first(by_name: dict[str, Setting]) -> Iterable[tuple[str, Setting]]:
    """So that an entry for a column overrides one for the object around it."""
    return sorted(by_name.items(), key=lambda entry: entry[0].count("."))


class _Names:
    """Finds what a name in the options stands for, and notes where only its case differs."""

    def __init__(self, table: Flattened) -> None:
        self.loose: dict[str, Notice] = {}
        self._table = table
        self._members: dict[str, list[str]] = {name: [] for name in table.opened}
        for name in sorted(table.names):
            for outer in enclosing(name):
                self._members.setdefault(outer, []).append(name)
        self._objects = NameIndex(self._members)

    def column(self, option: str, wanted: str) -> str:
        name = self._resolve(option, wanted, self._table.name_index)
        if name is None:
            raise unknown_column(option, wanted, self._table.names)
        return name

    def columns(self, option: str, wanted: str) -> list[str]:
        """One column, or all those of an object, whether it is nested or spelt flat."""
        own = self._resolve(option, wanted, self._table.name_index)
        if own is not None:
            return [own, *self._members[own]] if own in self._table.opened else [own]
        outer = self._resolve(option, wanted, self._objects)
        if outer is None:
            raise unknown_column(option, wanted, self._table.names)
        return self._members[outer]

    def is_column(self, wanted: str) -> bool:
        return closest(wanted, self._table.name_index.like(wanted)) is not None

    def _resolve(self, option: str, wanted: str, index: NameIndex) -> str | None:
        name = closest(wanted, index.like(wanted))
        if name is not None and differs_in_case(name, wanted):
            message = f"{option} names {quote(wanted)}, which was taken for column {quote(name)}."
            self.loose.setdefault(name, notice("matched_loosely", name, message))
        return name


def _listed_features(
    names: _Names, listed: list[str], no_features: dict[str, str], ignored: set[str]
) -> list[str]:
    """An object stands for those of its columns that have no other part."""
    clashes = dict.fromkeys(ignored, "is also in ignore") | no_features
    features = []
    for wanted in listed:
        for name in names.columns("features", wanted):
            if name not in clashes:
                features.append(name)
                clashes[name] = "is listed twice"
            elif names.is_column(wanted):
                raise InputError("invalid_params", f"features: {quote(name)} {clashes[name]}.")
    return features


def _keys(values: list[Label]) -> frozenset[str]:
    try:
        return frozenset(map(key_of, values)) - {MISSING}
    except UnusableValueError as error:
        raise InputError("invalid_params", f"A value in missing_values {error}.") from None
