"""A fitted linear score of a text or a set of tags, which trees see as one more column."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np

from cattree.data.cells import Distinct, Floats
from cattree.data.column import Cell, Column, Reading
from cattree.data.derived import Derived, bounds_in_words
from cattree.params import DerivedKind
from cattree.runtime.binding import bind
from cattree.runtime.intrinsics import prefetch
from cattree.runtime.jit import Array, allocating_kernel, inlined, kernel
from cattree.text.terms import (
    CLASSES,
    MOST_GRAMS,
    NO_TERM,
    Content,
    code_points,
    fill_grams,
    first_slot_of,
    joined,
    normal_form,
    slot_of,
    split,
    split_texts,
)

_TEXTS_AT_ONCE = 4096  # bounds the memory of a large request
_LOOK_AHEAD = 16  # words whose terms are prefetched


class _Vocabulary(NamedTuple):
    table: Array  # uint64: the terms' hashes, in an open-addressing table
    weights: Array  # float32: beside them
    classes: Array  # `CLASSES`


@dataclass(frozen=True)
class TextScore(Derived):
    """The intercept, plus the weights of a text's different terms times `length_scale`.

    A word without a weight has the sum of those of its n-grams. The texts of several sources are
    read as one.
    """

    stored_as = "text_score"

    source_type: DerivedKind
    output: int  # the class whose probability it follows, or 0 for a quantity
    intercept: float
    hashes: Array = field(compare=False)  # uint64 [terms]
    weights: Array = field(compare=False)  # float32 [terms]

    @property
    def kind(self) -> DerivedKind:
        return self.source_type

    def compute(self, readings: Mapping[int, Reading]) -> Floats:
        content = content_of([readings[source] for source in self.sources])
        scores = np.empty(len(content.values))
        for start in range(0, len(scores), _TEXTS_AT_ONCE):
            text, ends = joined(content.values[start : start + _TEXTS_AT_ONCE])
            scores[start : start + _TEXTS_AT_ONCE] = self._sum_terms(text, ends)
        return content.spread(scores + self.intercept)

    def compute_row(self, cells: Mapping[int, Cell]) -> float:
        content = cells[self.sources[0]][1]
        if len(self.sources) > 1:
            content = _together([cells[source][1] for source in self.sources])
        if content is None:
            return math.nan
        text = code_points(normal_form(content))
        return float(self._sum_terms(text, np.array([len(text)])).item() + self.intercept)

    def words(self, cells: Mapping[int, Cell]) -> dict[int, list[tuple[str, float]]]:
        """Each different word or tag of a row, with its part of the score. Pairs are halved."""
        own = {source: cells[source][1] for source in self.sources if cells[source][1] is not None}
        if (content := _together(list(own.values()))) is None:
            return {}
        text, terms = split([content])
        weights = np.empty((len(terms.spans), 2))
        _fill_weights(*self._vocabulary, self._are_tags, text, *terms[:2], weights)
        halves = weights[:, 1] / 2
        scale = length_scale(np.count_nonzero(terms.hashes[:, 0]))
        parts = (weights[:, 0] + halves + np.roll(halves, -1)) * scale
        form, by_column = normal_form(content), [defaultdict[str, float](float) for _ in own]
        ends = list(accumulate(len(normal_form(each)) + 1 for each in own.values()))
        for (start, stop), part in zip(terms.spans.tolist(), parts.tolist(), strict=True):
            by_column[bisect(ends, start)][form[start:stop]] += part
        return {source: list(words.items()) for source, words in zip(own, by_column, strict=True)}

    def condition(self, columns: Sequence[Column], low: float, high: float) -> str:
        return f"{self.name} is {bounds_in_words(low, high, self.format_value) or 'present'}"

    def format_value(self, number: float) -> str:
        return f"{number:.4g}"

    @classmethod
    def from_plain(cls, stored: dict[str, Any]) -> Self:
        hashes, weights = np.array(stored["hashes"], "u8"), np.array(stored["weights"], "f4")
        if hashes.ndim != 1 or hashes.shape != weights.shape:
            raise ValueError("the weights of the words cannot be right")
        return super().from_plain(stored | {"hashes": hashes, "weights": weights})

    @property
    def _are_tags(self) -> bool:
        return self.source_type == "tags"

    @cached_property
    def _vocabulary(self) -> _Vocabulary:
        size = 2 << len(self.hashes).bit_length()
        table = np.zeros(size, np.uint64), np.zeros(size, np.float32)
        _store(self.hashes, self.weights, *table)
        return _Vocabulary(*table, CLASSES)

    @cached_property
    def _sum_terms(self) -> Callable[[Array, Array], Array]:
        summing = bind(_sum_terms, self._vocabulary, self._are_tags, *joined([]))
        return partial(summing, self._are_tags)


def content_of(readings: Sequence[Reading]) -> Distinct:
    """One column's texts or tags, or each row's texts of several columns as one."""
    contents = [reading.content for reading in readings if reading.content is not None]
    if len(contents) == 1:
        return contents[0]
    indices, index = np.unique([each.index for each in contents], axis=1, return_inverse=True)
    columns = [
        map([*each.values, None].__getitem__, own.tolist())
        for each, own in zip(contents, indices, strict=True)
    ]
    texts = [_together(row) or "" for row in zip(*columns, strict=True)]
    return Distinct(texts, np.where(indices.max(axis=0)[index] >= 0, index, -1))


def _together(contents: Sequence[Any]) -> Content | None:
    present = [content for content in contents if content is not None]
    return "\n".join(present) if len(present) > 1 else present[0] if present else None


def length_scale(n_words: Any) -> Any:
    """What the terms of a text with so many different words are multiplied by."""
    return 1 / np.sqrt(n_words + 1)


_length_scale = inlined(length_scale)


@kernel
def _store(hashes: Array, weights: Array, table: Array, table_weights: Array) -> None:
    for term in range(len(hashes)):
        at = slot_of(table, hashes[term])
        table[at], table_weights[at] = hashes[term], weights[term]


@inlined
def _prefetch_terms(table: Array, table_weights: Array, terms: Array) -> None:
    for term in terms:
        prefetch(table, first_slot_of(table, term))
        prefetch(table_weights, first_slot_of(table, term))


@allocating_kernel
def _fill_weights(
    table: Array,
    table_weights: Array,
    classes: Array,
    are_tags: bool,
    text: Array,
    hashes: Array,
    spans: Array,
    weights: Array,  # float64, as `hashes`: filled here
) -> None:
    grams = np.empty(MOST_GRAMS, np.uint64)
    for word in range(min(_LOOK_AHEAD, len(hashes))):
        _prefetch_terms(table, table_weights, hashes[word])
    for word in range(len(hashes)):
        _prefetch_terms(table, table_weights, hashes[min(word + _LOOK_AHEAD, len(hashes) - 1)])
        for which in range(2):
            term = hashes[word, which]
            weights[word, which] = 0.0 if term == NO_TERM else table_weights[slot_of(table, term)]
        term = hashes[word, 0]
        if not are_tags and term != NO_TERM and table[slot_of(table, term)] == NO_TERM:
            n_grams = fill_grams(classes, text, spans[word, 0], spans[word, 1], grams)
            _prefetch_terms(table, table_weights, grams[:n_grams])
            for at in range(n_grams):
                weights[word, 0] += table_weights[slot_of(table, grams[at])]


@allocating_kernel
def _sum_terms(vocabulary: _Vocabulary, are_tags: bool, text: Array, ends: Array) -> Array:
    table, table_weights, classes = vocabulary.table, vocabulary.weights, vocabulary.classes
    hashes, spans, text_ends = split_texts(classes, text, ends, are_tags)
    weights, sums = np.empty(hashes.shape), np.empty(len(ends))
    _fill_weights(table, table_weights, classes, are_tags, text, hashes, spans, weights)
    for number in range(len(ends)):
        total, n_words = 0.0, 0
        for word in range(text_ends[number - 1] if number else 0, text_ends[number]):
            total += weights[word, 0] + weights[word, 1]
            n_words += hashes[word, 0] != NO_TERM
        sums[number] = total * _length_scale(n_words)
    return sums
