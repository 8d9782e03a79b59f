"""Which effects a model gets, and which of its features each one moves."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from cattree.data.kinds.calendar import CalendarPart, Gap
from cattree.data.kinds.tags import HasTag
from cattree.data.kinds.text import Length
from cattree.data.schema import Schema
from cattree.data.spellings.durations import DAY
from cattree.explain.contributions import feature_gains
from cattree.results import EffectKind
from cattree.runtime.jit import Array
from cattree.storage.trained import Trained
from cattree.text.score import TextScore

_MOST_FURTHER = 3  # effects of those columns beside their first, as a date's hour and weekday are
_FURTHER_SHARE = 0.02  # of all the gain
_MOST_WORD_FEATURES = 32
_SEASONS_REPEAT = 2 * 366 * DAY


class Subject(NamedTuple):
    column: int
    kind: EffectKind
    features: list[int]  # Unless they are words, the first has the values and the others follow it


def subjects_of(
    trained: Trained, importances: list[float], n_columns: int, codes: Array
) -> list[Subject]:
    """By their columns' importance. `codes` are a sample of the training rows."""
    schema, encoders = trained.schema, trained.predictor.encoders
    gains = [0.0] * len(schema.features)
    for feature, gain in enumerate(feature_gains(trained).tolist()):
        for at in (columns := encoders.columns_of(feature)) if gain else ():
            gains[at] += gain / len(columns)
    ranked = sorted(range(len(importances)), key=lambda at: -importances[at])[:n_columns]

    firsts, further = [], []
    for column in (at for at in ranked if importances[at] > 0):
        own = [(sum(gains[at] for at in it.features), it) for it in _of(schema, column, codes)]
        own = sorted((each for each in own if each[0] > 0), key=lambda each: -each[0])
        firsts += [subject for _, subject in own[:1]]
        further += [each for each in own[1:] if each[0] >= _FURTHER_SHARE * sum(gains)]
    further.sort(key=lambda each: -each[0])
    chosen = firsts + [subject for _, subject in further[:_MOST_FURTHER]]
    for subject in chosen:
        if subject.kind == "words":
            subject.features.sort(key=lambda at: -gains[at])
            del subject.features[_MOST_WORD_FEATURES:]
    return sorted(chosen, key=lambda subject: ranked.index(subject.column))


def _of(schema: Schema, column: int, codes: Array) -> list[Subject]:
    """A column and its derived features, in groups that cannot change without each other."""
    own = schema.columns[column]
    groups: dict[tuple[EffectKind, str], list[int]] = defaultdict(list)
    value_kind: EffectKind = "categorical"
    if own.type in ("numeric", "datetime", "duration"):
        value_kind = own.type
    value = groups[value_kind, ""] = [column]
    for at, feature in enumerate(schema.derived, len(schema.columns)):
        if column not in feature.sources:
            continue
        if isinstance(feature, HasTag | TextScore):
            (value if own.type == "categorical" else groups["words", ""]).append(at)
        elif isinstance(feature, Length):
            groups["numeric", "length"].append(at)
        elif isinstance(feature, Gap) and feature.sources[1] == column:
            groups["duration", feature.name].append(at)
        elif isinstance(feature, CalendarPart):
            if feature.part in ("hour", "time_of_day"):
                is_own = not _spans(codes[column], DAY)
                (value if is_own else groups["numeric", "clock"]).insert(int(is_own), at)
            elif feature.part in ("month", "day_of_year"):
                # Within a year or two, the month is only a coarser date.
                is_own = not _spans(codes[column], _SEASONS_REPEAT)
                (value if is_own else groups["numeric", "season"]).append(at)
            else:
                groups[feature.type, feature.part].append(at)
    return [Subject(column, kind, features) for (kind, _), features in groups.items()]


def _spans(seconds: Array, length: float) -> bool:
    return bool(np.fmax.reduce(seconds) - np.fmin.reduce(seconds) > length)
