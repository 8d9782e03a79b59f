"""Warnings about a column: a leak, a row id, an entity with several rows, or an order in time."""

import json
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cattree.data.cells import unique_numbers
from cattree.data.code_table import CodeTable
from cattree.data.column import Column
from cattree.data.kinds.datetime import Datetime
from cattree.data.kinds.tags import HasTag
from cattree.data.names import loose_form
from cattree.data.reading import TrainingSet
from cattree.data.report import notice
from cattree.data.spellings.dates import is_time_of_day
from cattree.data.spellings.durations import DAY, HOUR
from cattree.data.values import quote
from cattree.errors import Notice
from cattree.evaluation import keys
from cattree.evaluation.association import Association, TargetSample
from cattree.params import TrainOptions
from cattree.runtime.jit import Array

_MOST_CHECKED = 30  # of the columns, by importance
# Shares of the model's importance.
_USED, _LEANED_ON = 0.01, 0.1
# Shares of the target's variance. One measurement often explains most of another.
_LEAKED_CLASSES, _LEAKED_QUANTITY = 0.9, 0.97
_ALIKE_IN_TIME = 0.1
_RUN_LENGTHS = (3, 20)
_FEWEST_PERIODS = 4
_WEEK, _YEAR = 7 * DAY, 365.25 * DAY
# Effective numbers of values, with a further sign that they are entities, and without.
_FEWEST_ENTITIES, _SURELY_ENTITIES = 15, 60
_ROWS_AN_ENTITY = 2
_LOSS_RISE = 0.05  # of the squared error, were the entities new
_FINE_SHARE = 0.25  # values of an attribute for each entity, if it is to tell them apart


class _Candidate(NamedTuple):
    column: Column
    importance: float
    codes: CodeTable
    position: int

    def values(self, rows: Array | None = None) -> Array:
        return self.codes[self.position] if rows is None else self.codes.at(self.position, rows)


class _Entity(NamedTuple):
    explained: float
    importance: float  # with that of its attributes
    candidate: _Candidate
    sizes: Array  # rows of each value


class ColumnChecks:
    def __init__(
        self,
        table: TrainingSet,
        options: TrainOptions,
        importances: dict[str, float],
        sample: TargetSample,
    ) -> None:
        self._options, self._sample, self._groups = options, sample, table.examples.groups
        self._target = quote(table.target.name)
        self._leaked = _LEAKED_QUANTITY if table.target.classes is None else _LEAKED_CLASSES
        self._features = table.schema.features
        candidates = [
            _Candidate(column, importances[column.name], table.examples.codes, position)
            for position, column in enumerate(table.schema.columns)
            if column.name != table.time
        ]
        self._candidates = sorted(candidates, key=lambda each: -each.importance)
        self._foremost = self._candidates[:_MOST_CHECKED]
        self._counts: dict[int, float] = {}

    def warnings(self, explained_by_model: float | None) -> list[Notice]:
        """`explained_by_model` is the share of the baseline's squared error that it removes."""
        possible_keys = [
            c for c in self._foremost if keys.could_be_key(c.column, c.codes, c.position)
        ]
        identifiers = [found for c in possible_keys for found in self._identifier(c)]
        row_ids = {found.column for found in identifiers}
        others = [c for c in self._foremost if c.column.name not in row_ids]
        leaks = [found for c in others for found in self._leak(c)]
        warnings, groups = leaks + identifiers, self._groups
        if groups is None and (entity := self._likeliest_entity(possible_keys, explained_by_model)):
            warnings.append(self._grouped(entity))
            groups = entity.candidate.values()
        if self._options.time is None and self._options.params.encoding.shuffle:
            warnings += self._time_ordered(groups, {found.column for found in leaks})
        return warnings

    def _leak(self, candidate: _Candidate) -> list[Notice]:
        if candidate.importance < _LEANED_ON:
            return []
        for seen, found in self._possible_leaks(candidate):
            if self._is_leak(found):
                message = (
                    f"{seen} explains {found.explained:.0%} of the variation in {self._target}. If "
                    "it is not known at the time of a prediction, "
                    f"{self._leave_out(candidate.column)}."
                )
                return [notice("maybe_leak", candidate.column.name, message)]
        return []

    def _possible_leaks(self, candidate: _Candidate) -> Iterator[tuple[str, Association]]:
        """Each way in which a column may give the target away, in words, and how far it does."""
        sample, column = self._sample, candidate.column
        values, name = candidate.values(sample.rows), quote(column.name)
        is_missing = np.isnan(values).astype(np.int64)
        yield f"Whether column {name} is missing", sample.by_cells(is_missing)
        if column.categories:
            yield f"Column {name} alone", sample.by_values(values)
        elif column.type != "datetime":  # A date that explains as much is an order in time.
            yield f"Column {name} alone", sample.by_neighbours(values, 2)
        for position, feature in enumerate(self._features):
            if isinstance(feature, HasTag) and feature.sources[0] == candidate.position:
                seen = f"Whether column {name} has the tag {quote(feature.tag)}"
                yield seen, sample.by_values(candidate.codes.at(position, sample.rows))

    def _is_leak(self, found: Association) -> bool:
        """A small table needs more, as a good honest column may come near by chance."""
        margin = math.sqrt(2 * max(1 - found.explained, 0) / self._sample.n_unusual)
        return found.reaches(self._leaked + margin)

    def _identifier(self, candidate: _Candidate) -> list[Notice]:
        column, importance = candidate.column, candidate.importance
        if importance < _USED or not keys.looks_like_row_id(column, values := candidate.values()):
            return []
        in_its_order = self._sample.by_neighbours(values[self._sample.rows], *_RUN_LENGTHS)
        if importance < _LEANED_ON and not in_its_order.is_clear:
            return []
        message = (
            f"Column {quote(column.name)} looks like a row number or id, as its values do not "
            f"repeat, yet it has {importance:.0%} of the model's importance. New rows will have "
            f"other ids, so {self._leave_out(column)}."
        )
        if column.type == "numeric" and self._options.time is None:
            message += f" If it counts time, set {_field('time', column.name)} instead."
        return [notice("maybe_identifier", column.name, message)]

    def _likeliest_entity(
        self, candidates: list[_Candidate], explained_by_model: float | None
    ) -> _Entity | None:
        found = filter(None, (self._entity(each, explained_by_model) for each in candidates))
        return max(found, key=lambda each: each.explained * each.importance, default=None)

    def _entity(self, candidate: _Candidate, explained_by_model: float | None) -> _Entity | None:
        column, importance = candidate.column, candidate.importance
        if 0 < len(column.categories) < _FEWEST_ENTITIES:
            return None
        if not (sample := self._rows_with(candidate)):
            return None
        cells = unique_numbers(candidate.values(sample.rows))[1]
        explained, is_clear = sample.by_cells(cells)
        by_model = explained if explained_by_model is None else explained_by_model
        least_at_stake = _LOSS_RISE * (1 - by_model)
        if not is_clear or explained < least_at_stake:
            return None
        # Unlike those of a measurement, neighbouring ids have unrelated targets.
        if column.type == "numeric" and sample.by_cells(cells // 4).explained > explained / 2:
            return None
        sizes = keys.sizes_of(candidate.values())
        n_entities = keys.effective_count(sizes)
        if n_entities < _FEWEST_ENTITIES or sizes.mean() < _ROWS_AN_ENTITY:
            return None
        # The model can also recognise an entity by its attributes, such as a patient's age.
        others = [c for c in self._foremost if c is not candidate]
        if importance < _LEANED_ON:  # Then they must do so unaided, which coarse ones cannot.
            others = [c for c in others if c.importance >= _USED]
            others = [c for c in others if self._count(c) >= _FINE_SHARE * n_entities]
        order = np.argsort(cells)
        entities, rows = cells[order], sample.rows[order]
        attributes = [c for c in others if keys.is_attribute(entities, c.values(rows))]
        importance += sum(each.importance for each in attributes)
        if importance < _LEANED_ON or importance * by_model < least_at_stake:
            return None
        has_signs = bool(attributes) or keys.is_named_as_id(column)
        if not has_signs and n_entities < _SURELY_ENTITIES:
            return None
        return _Entity(explained, importance, candidate, sizes)

    def _rows_with(self, candidate: _Candidate) -> TargetSample | None:
        """The sampled rows that have a value, unless most have none."""
        is_present = ~np.isnan(candidate.values(self._sample.rows))
        return self._sample.only(is_present) if is_present.mean() >= 0.5 else None

    def _count(self, candidate: _Candidate) -> float:
        if candidate.position not in self._counts:
            sizes = keys.sizes_of(candidate.values(self._sample.rows))
            self._counts[candidate.position] = keys.effective_count(sizes)
        return self._counts[candidate.position]

    def _grouped(self, entity: _Entity) -> Notice:
        column, sizes = entity.candidate.column, entity.sizes
        message = (
            f"Column {quote(column.name)} has {len(sizes):,} values, with about "
            f"{sizes.mean():,.0f} rows each, and explains {entity.explained:.0%} of the "
            f"variation in {self._target}. The model leans on it, so its score holds only for "
            f"values that it has seen. To predict for new ones, set {_field('group', column.name)}."
        )
        if self._is_listed(column):
            message += ' Then remove it from "features".'
        return notice("maybe_grouped", column.name, message)

    def _time_ordered(self, groups: Array | None, leaks: set[str | None]) -> list[Notice]:
        found = []
        for candidate in self._candidates:
            column, importance = candidate.column, candidate.importance
            is_date = isinstance(column, Datetime) and not is_time_of_day(column.spelling)
            if not is_date or column.name in leaks or not (sample := self._rows_with(candidate)):
                continue
            dates = candidate.values(sample.rows)
            alike = sample.by_neighbours(dates, *_RUN_LENGTHS)
            if not alike.reaches(_ALIKE_IN_TIME if importance < _LEANED_ON else _ALIKE_IN_TIME / 4):
                continue
            # The rows of one customer share a date of birth, which is no order in time.
            if groups is not None:
                order = np.argsort(entities := groups[sample.rows])
                if keys.is_attribute(entities[order], dates[order]):
                    continue
            if not _is_periodic(sample, dates, alike.explained):
                found.append((alike.explained, column.name))
        if not found:
            return []
        explained, name = max(found)
        message = (
            f"Rows that are close in {quote(name)} have alike targets: that explains "
            f"{explained:.0%} of the variation in {self._target}. A score on shuffled rows "
            f"therefore flatters a forecast. To predict later rows, set {_field('time', name)}."
        )
        return [notice("maybe_time_ordered", name, message)]

    def _leave_out(self, column: Column) -> str:
        """The field replaces the one that was sent, so it keeps what that one had."""
        if self._is_listed(column):
            return f'remove {quote(column.name)} from "features"'
        return f"set {_field('ignore', [*self._options.ignore, column.name])}"

    def _is_listed(self, column: Column) -> bool:
        """Whether `features` names the column itself, rather than an object around it."""
        return loose_form(column.name) in map(loose_form, self._options.features or ())


def _is_periodic(sample: TargetSample, dates: Array, explained: float) -> bool:
    """Whether a day's, week's or year's pattern explains about as much, as it will later too."""
    for period, step in ((_WEEK, HOUR), (DAY, HOUR), (_YEAR, _WEEK)):
        if np.ptp(dates) < _FEWEST_PERIODS * period:
            continue
        # The sample is in random order, so this shuffles the dates among rows of the same phase.
        phases, shuffled = dates % period // step, np.empty_like(dates)
        shuffled[np.argsort(phases, kind="stable")] = dates[np.lexsort((dates, phases))]
        by_period = sample.by_neighbours(shuffled, *_RUN_LENGTHS).explained
        if by_period >= explained / 2 and 1 - explained >= 0.75 * (1 - by_period):
            return True
    return False


def _field(name: str, value: object) -> str:
    """A field that can be pasted into a request."""
    return f'"{name}": {json.dumps(value, ensure_ascii=False)}'
