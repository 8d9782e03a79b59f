"""Which column of a training table plays which part."""

from dataclasses import dataclass

from cattree.data.names import closest, differs_in_case, refuse_repeats, unknown_column
from cattree.data.report import notice
from cattree.data.sources.table import Table
from cattree.data.values import MISSING, UnusableValueError, fold, key_of, quote
from cattree.errors import InputError, Notice
from cattree.limits import Limits
from cattree.params import Label, TrainOptions


@dataclass(frozen=True)
class Selection:
    """The training options, with each column named as the table names it."""

    target: str
    weight: str | None
    features: list[str]
    types: dict[str, str]
    missing: dict[str, frozenset[str]]
    time: str | None
    group: str | None


def check_size(n_rows: int, n_columns: int, limits: Limits) -> None:
    if n_columns > limits.max_columns:
        raise InputError(
            "limit_exceeded",
            f"The data has {n_columns:,} columns, but max_columns is {limits.max_columns:,}.",
        )
    if n_rows * n_columns > limits.max_training_cells:
        raise InputError(
            "limit_exceeded",
            f"The data has {n_rows:,} rows and {n_columns:,} columns, which is more cells than "
            f"max_training_cells, {limits.max_training_cells:,}.",
        )


def select(table: Table, options: TrainOptions, notices: list[Notice]) -> Selection:
    loose: dict[str, Notice] = {}

    def resolve(option: str, wanted: str) -> str:
        name = closest(wanted, table.name_index.like(wanted))
        if name is None:
            raise unknown_column(option, wanted, table.names)
        if differs_in_case(name, wanted):
            message = f"{option} names {quote(wanted)}, which was taken for column {quote(name)}."
            loose.setdefault(name, notice("matched_loosely", name, message))
        return name

    target = resolve("target", options.target)
    roles = {target: "target"}
    for role in ("weight", "time", "group"):
        if (wanted := getattr(options, role)) is not None:
            if (name := resolve(role, wanted)) in roles:
                message = f"{quote(name)} cannot be both {roles[name]} and {role}."
                raise InputError("invalid_params", message)
            roles[name] = role
    column_of = {role: name for name, role in roles.items()}
    no_features = {name: role for name, role in roles.items() if role != "time"}
    ignored = {resolve("ignore", name) for name in options.ignore}
    if options.features is None:
        features = sorted(set(table.names) - ignored - no_features.keys())
    else:
        features = [resolve("features", name) for name in options.features]
        _check_features(features, no_features, ignored)
    if not features:
        raise InputError(
            "invalid_data", f"There is no column to learn from, besides the target {quote(target)}."
        )
    refuse_repeats(map(fold, [target, *features]))

    types = {resolve("types", name): declared for name, declared in options.types.items()}
    weight, time, group = map(column_of.get, ("weight", "time", "group"))
    listed = options.missing_values
    if isinstance(listed, dict):
        missing = {resolve("missing_values", name): _keys(each) for name, each in listed.items()}
    else:
        missing = dict.fromkeys([*features, *filter(None, (time, group))], _keys(listed))
    notices += loose.values()
    return Selection(target, weight, features, types, missing, time, group)


def _check_features(features: list[str], roles: dict[str, str], ignored: set[str]) -> None:
    clashes = dict.fromkeys(ignored, "is also in ignore")
    clashes |= {name: f"is the {role}" for name, role in roles.items()}
    for name in features:
        if name in clashes:
            raise InputError("invalid_params", f"features: {quote(name)} {clashes[name]}.")
        clashes[name] = "is listed twice"


def _keys(values: list[Label]) -> frozenset[str]:
    try:
        return frozenset(map(key_of, values)) - {MISSING}
    except UnusableValueError as error:
        raise InputError("invalid_params", f"A value in missing_values {error}.") from None
