"""The common words or tags of some rows, and what each adds to the features that read them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cattree.data.kinds.tags import NESTED_ITEM, HasTag
from cattree.data.schema import Feature
from cattree.runtime.jit import Array
from cattree.text.score import TextScore, length_scale
from cattree.text.terms import NO_TERM, normal_form, split

_FEWEST_TEXTS = 3  # A rarer word says little, and might point to one row.
_MOST_CHARACTERS = 1_000  # of a text, which bounds the time


def word_steps(features: Sequence[Feature], contents: list[Any]) -> tuple[list[str], Array]:
    """The words, and how far each moves each feature: float64 [words, features]."""
    words, hashes, scales = _common_words(contents)
    places = {word: at for at, word in enumerate(words)}
    for feature in features:
        if isinstance(feature, HasTag):
            places.setdefault(feature.tag, len(places))
    steps = np.zeros((len(places), len(features)))
    for at, feature in enumerate(features):
        if isinstance(feature, HasTag):
            steps[places[feature.tag], at] = 1
        elif isinstance(feature, TextScore) and words:
            steps[: len(words), at] = scales * _weights(feature, hashes)
    if NESTED_ITEM in places:
        steps[places[NESTED_ITEM]] = 0
    return list(places), steps


def _common_words(contents: list[Any]) -> tuple[list[str], Array, Array]:
    """In the order of their hashes, with those and the mean `length_scale` of their texts."""
    contents = [each[:_MOST_CHARACTERS] for each in contents]
    terms = split(contents)[1]
    firsts = np.flatnonzero(terms.hashes[:, 0] != NO_TERM)  # A text counts each word once.
    texts = terms.text_ends.searchsorted(firsts, "right")
    hashes, an_entry, index, counts = np.unique(terms.hashes[firsts, 0], True, True, True)
    scales = np.bincount(index, length_scale(np.bincount(texts))[texts]) / counts
    kept, whole = counts >= _FEWEST_TEXTS, "".join(map(normal_form, contents))
    words = [whole[start:stop] for start, stop in terms.spans[firsts[an_entry[kept]]].tolist()]
    return words, hashes[kept], scales[kept]


def _weights(score: TextScore, hashes: Array) -> Array:
    """Of these sorted hashes. A sieve on their low bits spares a search for most of the terms."""
    sieve, weights = np.zeros(2**16, bool), np.zeros(len(hashes))
    sieve[hashes.astype(np.uint16)] = True
    terms = np.flatnonzero(sieve.take(score.hashes.astype(np.uint16)))
    places = hashes.searchsorted(score.hashes[terms]).clip(max=len(hashes) - 1)
    is_found = hashes[places] == score.hashes[terms]
    weights[places[is_found]] = score.weights[terms[is_found]]
    return weights
