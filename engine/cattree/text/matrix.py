"""A column's different texts as a sparse matrix of their terms. It knows nothing of the target.

A word's n-grams are the same in every text, so the matrix is kept as two factors, [texts, words and
pairs] and [words, n-grams]. Together they have about a seventh of the entries of their product.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cattree.encoders.category_ids import CategoryIds, combine
from cattree.runtime.intrinsics import LANES, add_lanes
from cattree.runtime.jit import Array, kernel
from cattree.text.score import length_scale
from cattree.text.terms import CLASSES, HASH_BITS, NO_TERM, Content, grams_of, split

N_FITS = 2 * LANES
"""How many vectors are multiplied at once: one for each of as many regressions."""

_FEWEST_TEXTS = 2  # a rarer term has no weight of its own
_IDF_POWER = 2.4  # of a weight's prior variance. Plain TF-IDF amounts to 2.
_GRAM_VARIANCE = 0.12  # beside that of a word, which has about a dozen n-grams


class _Incidence(NamedTuple):
    """A matrix of zeros and ones."""

    row_ends: Array  # int64 [rows]: where each row's entries stop
    columns: Array  # uint32 [entries]

    def only(self, is_kept: Array) -> "_Incidence":
        """The flagged columns, numbered anew."""
        stays, numbers = is_kept[self.columns], np.cumsum(is_kept, dtype=np.uint32) - 1
        return _Incidence(_ends_among(stays, self.row_ends), numbers[self.columns[stays]])

    def column_sums(self, by_row: Array, n_columns: int) -> Array:
        by_entry = np.repeat(by_row, np.diff(self.row_ends, prepend=0))
        return np.bincount(self.columns, by_entry, n_columns)


class TermMatrix:
    """Its columns are the words and pairs, and then the n-grams.

    An entry is how often a text's different words and pairs have that term, times the text's scale.
    """

    def __init__(self, contents: Sequence[Content], frequency: Array, most_terms: int) -> None:
        """`frequency` is how many texts each of `contents` counts as."""
        are_tags = isinstance(contents[0], tuple)
        text, terms = split(contents)
        is_term = terms.hashes != NO_TERM
        n_words = np.diff(_ends_among(is_term[:, 0], terms.text_ends), prepend=0)
        self.scales = length_scale(n_words)[:, None]
        entries = np.flatnonzero(is_term)
        ids, an_entry = _numbered(terms.hashes.ravel()[entries])
        by_text = _Incidence(_ends_among(is_term.ravel(), 2 * terms.text_ends), ids)
        word, is_pair = np.divmod(entries[an_entry], 2)
        counts = by_text.column_sums(frequency, len(word))
        is_known = _commonest(counts, most_terms)
        has_grams = (is_pair == 0) & (not are_tags)
        # A rare word stays, for the sake of its n-grams.
        kept = is_known | has_grams
        self._by_text = by_text.only(kept)
        word, is_pair, counts = word[kept], is_pair[kept], counts[kept]

        grams, gram_ends = grams_of(CLASSES, text, terms.spans[word] * has_grams[kept, None])
        ids, an_entry = _numbered(grams)
        by_word = _Incidence(gram_ends, ids)
        gram_counts = by_word.column_sums(counts, len(an_entry))
        is_gram = _commonest(gram_counts, most_terms // 2)
        self._by_word = by_word.only(is_gram)

        self._n_whole = len(word)
        self.hashes = np.concatenate([terms.hashes[word, is_pair], grams[an_entry[is_gram]]])
        shares = (1 + np.concatenate([counts, gram_counts[is_gram]])) / (1 + frequency.sum())
        self.variances = (1 - np.log(np.minimum(shares, 1))) ** _IDF_POWER
        """Of each term's weight, before any target is seen. It is 0 for a rare word."""
        self.variances[: self._n_whole] *= is_known[kept]
        self.variances[self._n_whole :] *= _GRAM_VARIANCE

    def with_grams(self, weights: Array) -> Array:
        """Add to each word's weights those of its n-grams, in place. float64 [terms, N_FITS]"""
        _add_columns_to_rows(*self._by_word, weights[self._n_whole :], weights)
        return weights

    def times(self, weights: Array) -> Array:
        """The product with `weights` [terms, N_FITS], which it overwrites."""
        product = np.zeros((len(self.scales), N_FITS))
        _add_columns_to_rows(*self._by_text, self.with_grams(weights), product)
        return np.asarray(product * self.scales)

    def transposed_times(self, by_text: Array) -> Array:
        product = np.zeros((len(self.hashes), N_FITS))
        _add_rows_to_columns(*self._by_text, by_text * self.scales, product)
        _add_rows_to_columns(*self._by_word, product, product[self._n_whole :])
        return product


def _ends_among(flags: Array, ends: Array) -> Array:
    """Where the same stretches stop, once all that is not flagged is left out."""
    return np.searchsorted(np.flatnonzero(flags), ends)


def _numbered(hashes: Array) -> tuple[Array, Array]:
    """A number for each different hash, and the position of one hash with each number."""
    size = 1 << HASH_BITS // 2
    halves = (hashes >> HASH_BITS // 2, hashes & size - 1)
    ids, count = combine(*(CategoryIds(half.astype(np.uint32), size) for half in halves))
    positions = np.empty(count, np.int64)
    positions[ids] = np.arange(len(ids))
    return ids, positions


def _commonest(counts: Array, most: int) -> Array:
    flags = np.zeros(len(counts), bool)
    common = np.flatnonzero(counts >= _FEWEST_TEXTS)
    flags[common[np.argsort(-counts[common], kind="stable")[:most]]] = True
    return flags


@kernel
def _add_columns_to_rows(row_ends: Array, columns: Array, by_column: Array, by_row: Array) -> None:
    for row in range(len(row_ends)):
        for column in columns[row_ends[row - 1] if row else 0 : row_ends[row]]:
            add_lanes(by_row, row, by_column, column, 0)
            add_lanes(by_row, row, by_column, column, LANES)


@kernel
def _add_rows_to_columns(row_ends: Array, columns: Array, by_row: Array, by_column: Array) -> None:
    for row in range(len(row_ends)):
        for column in columns[row_ends[row - 1] if row else 0 : row_ends[row]]:
            add_lanes(by_column, column, by_row, row, 0)
            add_lanes(by_column, column, by_row, row, LANES)
