"""A column's different texts as a sparse matrix of their terms. It knows nothing of the target.

A word's n-grams are the same in every text, so the matrix is kept as two factors, [texts, words and
pairs] and [words, n-grams]. Together they have about a seventh of the entries of their product.
"""

from collections.abc import Sequence

import numpy as np

from cattree.runtime.intrinsics import prefetch
from cattree.runtime.jit import Array, allocating_kernel
from cattree.text.incidence import N_VECTORS, Incidence, ends_among, zero_vectors
from cattree.text.score import length_scale
from cattree.text.terms import (
    CLASSES,
    NO_TERM,
    Content,
    grams_of,
    is_tags,
    is_unspaced,
    split,
)

N_FITS = N_VECTORS
"""How many regressions are solved at once."""

_FEWEST_TEXTS = 2  # a rarer term has no weight of its own
_IDF_POWER = 2.4  # of a weight's prior variance. Plain TF-IDF amounts to 2.
_GRAM_VARIANCE = 0.12  # beside that of a word, which has about a dozen n-grams
_LOOK_AHEAD = 16  # hashes whose places are prefetched
_ONE = np.uint64(1)


class TermMatrix:
    """Its columns are the words and pairs, and then the n-grams.

    An entry is how often a text's different words and pairs have that term, times the text's scale.
    """

    def __init__(self, contents: Sequence[Content], frequency: Array, most_terms: int) -> None:
        """`frequency` is how many texts each of `contents` counts as."""
        text, terms = split(contents)
        is_term = terms.hashes != NO_TERM
        n_words = np.diff(ends_among(is_term[:, 0], terms.text_ends), prepend=0)
        self.scales = length_scale(n_words)
        ids, an_entry = _numbered(terms.hashes.ravel())
        by_text = Incidence(ends_among(is_term.ravel(), 2 * terms.text_ends), ids)
        word, is_pair = np.divmod(an_entry, 2)
        counts = by_text.column_sums(frequency, len(word))
        is_known = _commonest(counts, most_terms)
        has_grams = (is_pair == 0) & (not is_tags(contents))
        # A rare word stays, for the sake of its n-grams.
        kept = is_known | has_grams
        self._by_text = by_text.only(kept)
        word, is_pair, counts = word[kept], is_pair[kept], counts[kept]

        grams, gram_ends = grams_of(CLASSES, text, terms.spans[word] * has_grams[kept, None])
        ids, an_entry = _numbered(grams)
        by_word = Incidence(gram_ends, ids)
        gram_counts = by_word.column_sums(counts, len(an_entry))
        is_gram = _commonest(gram_counts, most_terms // 2)
        self._by_word = by_word.only(is_gram)

        self._n_whole = len(word)
        self._by_term = self._by_text.transposed(len(word))
        self._by_gram = self._by_word.transposed(int(is_gram.sum()))
        self.hashes = np.concatenate([terms.hashes[word, is_pair], grams[an_entry[is_gram]]])
        shares = (1 + np.concatenate([counts, gram_counts[is_gram]])) / (1 + frequency.sum())
        self.variances = (1 - np.log(np.minimum(shares, 1))) ** _IDF_POWER
        """Of each term's weight, before any target is seen. It is 0 for a rare word."""
        self.variances[: self._n_whole] *= is_known[kept]
        # In a script without spaces an n-gram is one character, which may be a whole word.
        owners = word[np.searchsorted(gram_ends, an_entry[is_gram], "right")]
        is_character = is_unspaced(text[terms.spans[owners, 0]])
        self.variances[self._n_whole :] *= np.where(is_character, 1, _GRAM_VARIANCE)

    def times(self, weights: Array, threads: int) -> Array:
        """float32 [N_FITS, texts]. Each word's `weights` then include those of its n-grams."""
        product = zero_vectors(len(self.scales))
        self._by_word.add_product(weights[self._n_whole :], weights, threads)
        self._by_text.add_product(weights, product, threads)
        return np.asarray(np.multiply(product.T, self.scales, order="C", dtype=np.float32))

    def transposed_times(self, by_text: Array, threads: int) -> Array:
        """float32 [terms, N_FITS]"""
        scaled, product = zero_vectors(len(self.scales)), zero_vectors(len(self.hashes))
        np.multiply(by_text, self.scales, out=scaled.T)
        self._by_term.add_product(scaled, product, threads)
        self._by_gram.add_product(product, product[self._n_whole :], threads)
        return product

    def exact_times(self, weights: Array) -> Array:
        """What a TextScore sums for each text, given one fit's weights after `times`."""
        whole, grams = np.split(weights.astype(float), [self._n_whole])
        is_rare = self.variances[: self._n_whole] == 0
        whole[is_rare] = self._by_word.row_sums(grams)[is_rare]
        return np.asarray(self._by_text.row_sums(whole) * self.scales)


@allocating_kernel
def _numbered(hashes: Array) -> tuple[Array, Array]:
    """For each hash but NO_TERM its number, and for each number the position of its first hash."""
    size = 2
    while size <= len(hashes):
        size *= 2
    table, last = np.zeros((size, 1), np.uint32), np.uint64(size - 1)  # 1 + a number
    ids, firsts = np.empty(len(hashes), np.uint32), np.empty(len(hashes), np.int64)
    known, n_ids, count = np.empty(len(hashes), np.uint64), 0, 0
    for position in range(len(hashes)):
        prefetch(table, (hashes[min(position + _LOOK_AHEAD, len(hashes) - 1)] >> _ONE) & last)
        term = hashes[position]
        if term == NO_TERM:
            continue
        at = (term >> _ONE) & last
        while table[at, 0] and known[table[at, 0] - 1] != term:
            at = (at + _ONE) & last
        if not table[at, 0]:
            known[count], firsts[count] = term, position
            count += 1
            table[at, 0] = count
        ids[n_ids] = table[at, 0] - 1
        n_ids += 1
    return ids[:n_ids], firsts[:count]


def _commonest(counts: Array, most: int) -> Array:
    flags = np.zeros(len(counts), bool)
    common = np.flatnonzero(counts >= _FEWEST_TEXTS)
    flags[common[np.argsort(-counts[common], kind="stable")[:most]]] = True
    return flags
