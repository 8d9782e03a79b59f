"""What a model computes, as plain tables, and the refusal of what no format can express.

Features are numbered as in the forest: columns, derived features, then encodings. A plan holds only
those that some split depends on.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from cattree.data.column import Column
from cattree.data.derived import Derived
from cattree.data.kinds.calendar import CalendarPart, Gap
from cattree.data.kinds.categorical import Categorical
from cattree.data.kinds.datetime import Datetime
from cattree.data.kinds.numeric import Numeric
from cattree.data.schema import Schema
from cattree.data.spellings.dates import is_time_of_day
from cattree.data.values import MISSING, all_keys, key_of, quote_all
from cattree.encoders.stored import Encoders
from cattree.errors import Fault, InputError
from cattree.params import Label
from cattree.runtime.jit import Array
from cattree.storage.trained import Trained
from cattree.tree.forest import LEAF, Forest

MISSING_CODE = -1
Kind = Literal["category", "number", "timestamp", "time_of_day"]


@dataclass(frozen=True)
class Input:
    """A column. A date's value is its seconds since 1970, and a duration is a number of seconds."""

    name: str
    kind: Kind
    missing_numbers: tuple[float, ...] = ()  # the values that stand for missing, besides NaN
    categories: tuple[str, ...] = ()  # by code
    codes: dict[str, int] = field(default_factory=dict)  # of each spelling, or MISSING_CODE
    other_code: int = 0  # of any other text: the first code that is unseen, as a rule
    # By casefolded text, for one that is not in `codes` but differs from a category only in case.
    loose_codes: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Encoding:
    """The encoded features of a column or a combination, looked up by its columns' cells.

    A cell is 0 for a missing value. Otherwise it is 1 plus the category's code or, for a feature in
    `Plan.edges`, 1 plus the number of its edges that are below the value.
    """

    columns: tuple[int, ...]  # features
    cells: Array  # uint32 [columns, categories]
    features: tuple[int, ...]
    values: Array  # float64 [categories, features]
    unseen: Array  # float64 [features], for cells that are not listed


@dataclass(frozen=True)
class Plan:
    """A row's scores are `base` plus its leaves' values. `link` turns them into its answers."""

    columns: list[Input]  # all of them, by name and kind alone
    inputs: dict[int, Input]  # by feature
    derived: dict[int, CalendarPart | Gap]
    edges: dict[int, Array]
    encodings: list[Encoding]
    forest: Forest  # `scoring.walk.branch_of` defines its splits
    base: Array  # float64 [outputs]
    link: int
    boosted: bool  # then every split has two branches, and none shares a row
    classes: list[Label]  # empty for a regression, whose prediction is its first answer
    # The positive class and the probability from which it is chosen. Else the likeliest is.
    cut_off: tuple[int, float] | None
    exposure: Input | None  # multiplies the answers. A missing one is 1
    # A level's quantile is the least of these answers if it is below 0.5, and else the greatest.
    quantiles: dict[float, tuple[int, ...]]


def plan_of(trained: Trained, threshold: float | None = None) -> Plan:
    schema, predictor, target = trained.schema, trained.predictor, trained.target
    nodes, encoders = predictor.forest.nodes, predictor.encoders
    split_on = np.unique(nodes["feature"][nodes["kind"] != LEAF]).tolist()
    encoded = [at for at in split_on if at >= encoders.n_columns]
    read = sorted({column for at in split_on for column in encoders.columns_of(at)})
    _refuse_counting(schema, encoders, encoded)
    _refuse_words(schema, read)
    derived = {at: it for at in read if isinstance(it := schema.features[at], CalendarPart | Gap)}
    columns = {*read, *(at for each in derived.values() for at in each.sources)} - derived.keys()
    encodings = list(_encodings(encoders, encoded))
    parts = {column for encoding in encodings for column in encoding.columns}
    return Plan(
        [Input(it.name, _kind(it)) for it in schema.columns],
        {at: _input(schema.columns[at]) for at in sorted(columns)},
        derived,
        {at: edges for at, edges in sorted(encoders.edges.items()) if at in parts},
        encodings,
        predictor.forest,
        predictor.base,
        predictor.link,
        predictor.boosted,
        list(target.classes or ()),
        None if threshold is None or target.positive is None else (target.positive, threshold),
        _input(target.exposure) if target.exposure else None,
        {level: target.loss.outputs_of(level) for level in target.loss.levels},
    )


def refusal(columns: list[str], reason: str, advice: str) -> InputError:
    """`reason` follows the columns' names, and `advice` says how to train without the cause."""
    named = f"{'Columns' if len(columns) > 1 else 'Column'} {quote_all(columns)}"
    faults = [Fault(None, column, reason) for column in columns]
    return InputError("not_exportable", f"{named} cannot be exported: {reason}. {advice}", faults)


def refuse_calendar(plan: Plan) -> None:
    if sources := sorted({at for feature in plan.derived.values() for at in feature.sources}):
        raise refusal(
            [plan.inputs[at].name for at in sources],
            "the model splits on a calendar part or a gap, and ONNX has no dates",
            "Train with params.derive set to false, or export to SQL.",
        )


def _refuse_counting(schema: Schema, encoders: Encoders, encoded: list[int]) -> None:
    counters = [at for at in encoded if encoders.describe(at)[1].type == "Counter"]
    if counters and encoders.rows_interact(None):
        columns = sorted({column for at in counters for column in encoders.columns_of(at)})
        raise refusal(
            [schema.features[at].name for at in columns],
            f"under {encoders.mode}, a row's counter depends on the other rows",
            'Train with params.encoding.counter_mode set to "SkipTest".',
        )


def _refuse_words(schema: Schema, read: list[int]) -> None:
    """Of what is derived, only the calendar can be written. No format takes a list."""
    features = [schema.features[at] for at in read]
    worded = [it for it in features if isinstance(it, Derived) and it.kind != "datetime"]
    columns = [schema.columns[at] for at in sorted({at for it in worded for at in it.sources})]
    if lists := sorted({it.name for it in (*features, *columns) if it.type == "tags"}):
        raise refusal(lists, "an export takes no tags", "Train with such columns in ignore.")
    if worded:
        raise refusal(
            [column.name for column in columns],
            f"the model splits on the {worded[0].name}, which only cattree can compute",
            'Train with params.derive set to ["datetime"] or false, or use ignore.',
        )


def _kind(column: Column) -> Kind:
    if isinstance(column, Datetime) and not column.unused:
        return "time_of_day" if is_time_of_day(column.spelling) else "timestamp"
    return "number" if isinstance(column, Numeric) and not column.unused else "category"


def _input(column: Column) -> Input:
    if column.unused:
        return Input(column.name, "category", other_code=MISSING_CODE)
    if isinstance(column, Numeric):
        return Input(column.name, "number", tuple(sorted(column.missing_numbers)))
    if isinstance(column, Datetime):
        return Input(column.name, _kind(column), tuple(sorted(column.missing_moments)))
    assert isinstance(column, Categorical)
    keys = all_keys(column.categories)
    texts = [
        it if isinstance(it, str) else key for it, key in zip(column.categories, keys, strict=True)
    ]
    by_key = {key: code for code, key in enumerate(keys)}
    by_key |= dict.fromkeys([MISSING, *sorted(column.missing)], MISSING_CODE)
    codes = {text: code for key, code in by_key.items() for text in _spellings(key)}
    codes |= {text: by_key[key] for text, key in zip(texts, keys, strict=True)}
    counts = Counter(map(str.casefold, keys))
    loose = {key.casefold(): code for code, key in enumerate(keys) if counts[key.casefold()] == 1}
    return Input(column.name, "category", (), tuple(texts), codes, len(keys), loose)


def _spellings(key: str) -> list[str]:
    """The texts that other programs print for the boolean or the whole number with this key."""
    others = [key.title(), key.upper()] if key in ("true", "false") else [f"{key}.0", f"-{key}.0"]
    return [key, *(text for text in others if key_of(text) == key)]


def _encodings(encoders: Encoders, encoded: list[int]) -> Iterator[Encoding]:
    width, wanted = len(encoders.statistics), set(encoded)
    for at, source in enumerate(encoders.sources):
        own = enumerate(encoders.statistics, encoders.n_columns + at * width)
        if statistics := {feature: each for feature, each in own if feature in wanted}:
            tallies = np.vstack([source.tallies, np.zeros_like(source.tallies[0])])
            values = np.column_stack([each.of_categories(tallies) for each in statistics.values()])
            yield Encoding(source.columns, source.cells, tuple(statistics), values[:-1], values[-1])
