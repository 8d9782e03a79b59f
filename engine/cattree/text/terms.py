"""Dividing texts into terms: words, pairs of neighbouring words, and the n-grams of a word.

A term is known by a hash. Stored models hold these hashes, so nothing here may change its result.
"""

import codecs
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cattree.runtime.intrinsics import scramble
from cattree.runtime.jit import Array, allocating_kernel, inlined

Content = str | tuple[str, ...]
"""A text, or a set of tags."""

NO_TERM = 0  # in place of a hash, for a term that came earlier in the same text
_HASH_BITS = 62

# A run of letters or of katakana is a word, and so is each symbol. In scripts that put no spaces
# between words, each two neighbouring characters stand for a word.
_SPACE, _SYMBOL, _LETTER, _KATAKANA, _UNSPACED = range(5)
# Fixed ranges, as `unicodedata` changes with Python's version. All other characters are letters.
_RANGES = {
    _SYMBOL: [
        *[(0x21, 0x2F), (0x3A, 0x40), (0x5B, 0x60), (0x7B, 0xBF), (0xD7, 0xD7), (0xF7, 0xF7)],
        *[(0x60C, 0x60C), (0x61B, 0x61F), (0x964, 0x965), (0x2010, 0x2BFF), (0x3001, 0x3003)],
        *[(0x3008, 0x303F), (0x30FB, 0x30FB), (0x1F000, 0x1FAFF)],
    ],
    _SPACE: [(0, 0x20), (0x7F, 0xA0), (0x2000, 0x200B), (0x2028, 0x2029), (0xFE00, 0xFE0F)],
    _KATAKANA: [(0x30A1, 0x30FA), (0x30FC, 0x30FF)],
    _UNSPACED: [
        *[(0xE00, 0x109F), (0x1780, 0x17FF), (0x3005, 0x3007), (0x3040, 0x309F)],
        *[(0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF)],
    ],
}
CLASSES = np.full(0x40001, _LETTER, np.uint8)
"""By code point. The last entry is that of all higher ones."""
for _class, _ranges in _RANGES.items():
    for _first, _last in _ranges:
        CLASSES[_first : _last + 1] = _class

_CODE_POINT = np.dtype(np.uint32)
_END_OF_TAG = "\x1f"
_END_OF_TAG_POINT = ord(_END_OF_TAG)
_WORD_SEED, _GRAM_SEED, _SHAPE_SEED = 1 << 40, 2 << 40, 3 << 40  # above the bits of any character
_LONGEST_WITH_GRAMS = 40  # characters: the rest of a longer word has no n-grams


class Terms(NamedTuple):
    """Some texts' words, in order."""

    hashes: Array  # uint64 [words, 2]: of the word, and of it with the word before
    spans: Array  # int64 [words, 2]: where its characters start and stop
    text_ends: Array  # int64 [texts]: where each text's words stop


def normal_form(content: Content) -> str:
    """A text without differences of case and width, or a set of tags as one string."""
    if isinstance(content, tuple):
        return _END_OF_TAG.join(content)
    return unicodedata.normalize("NFKC", content).casefold()


def code_points(text: str) -> Array:
    return np.frombuffer(codecs.utf_32_le_encode(text, "surrogatepass")[0], _CODE_POINT)


def joined(contents: Sequence[Content]) -> tuple[Array, Array]:
    """The code points of all the normal forms, and where each one's stop."""
    texts = list(map(normal_form, contents))
    return code_points("".join(texts)), np.cumsum(list(map(len, texts)), dtype=np.int64)


def is_tags(contents: Sequence[Content]) -> bool:
    return bool(contents) and isinstance(contents[0], tuple)


def split(contents: Sequence[Content]) -> tuple[Array, Terms]:
    """The code points of some texts, or of some sets of tags, and their terms."""
    text, ends = joined(contents)
    return text, Terms(*split_texts(CLASSES, text, ends, is_tags(contents)))


def is_unspaced(characters: Array) -> Array:
    return np.asarray(CLASSES[np.minimum(characters, len(CLASSES) - 1)] == _UNSPACED)


@inlined
def _class_of(classes: Array, character: int) -> int:
    return int(classes[min(character, len(classes) - 1)])


@inlined
def _next_word(classes: Array, text: Array, at: int, stop: int) -> tuple[int, int, int]:
    """Where the first word from `at` on starts and stops, and where to look for the next."""
    while at < stop and _class_of(classes, text[np.uint64(at)]) == _SPACE:
        at += 1
    if at == stop:
        return stop, stop, stop
    own, end = _class_of(classes, text[at]), at + 1
    longest = 1 if own == _SYMBOL else 2 if own == _UNSPACED else stop
    while end < min(stop, at + longest) and _class_of(classes, text[np.uint64(end)]) == own:
        end += 1
    overlaps = own == _UNSPACED and end < stop and _class_of(classes, text[end]) == own
    return at, end, at + 1 if overlaps else end


@inlined
def _next_tag(text: Array, at: int, stop: int) -> tuple[int, int, int]:
    end = at
    while end < stop and text[end] != _END_OF_TAG_POINT:
        end += 1
    return at, end, end + 1


@inlined
def _finished(digest: Any) -> Any:
    return (scramble(digest) >> np.uint64(64 - _HASH_BITS)) | np.uint64(1)


@inlined
def _hash(text: Array, start: int, stop: int, seed: int) -> Any:
    digest = np.uint64(seed)
    for at in range(start, stop):
        digest = (digest ^ np.uint64(text[np.uint64(at)])) * np.uint64(0x9E3779B97F4A7C15)
        digest ^= digest >> np.uint64(29)
    return _finished(digest)


@inlined
def first_slot_of(table: Array, term: Any) -> Any:
    return (term >> np.uint64(1)) & np.uint64(len(table) - 1)


@inlined
def slot_of(table: Array, term: Any) -> Any:
    """Where a hash is, or belongs, in an open-addressing table whose size is a power of two."""
    last = np.uint64(len(table) - 1)
    at = first_slot_of(table, term)
    while table[at] != NO_TERM and table[at] != term:
        at = (at + np.uint64(1)) & last
    return at


@inlined
def _if_new(seen: Array, term: Any) -> Any:
    at = slot_of(seen, term)
    was_seen, seen[at] = seen[at] != NO_TERM, term
    return np.uint64(NO_TERM) if was_seen else term


@allocating_kernel
def split_texts(
    classes: Array, text: Array, ends: Array, are_tags: bool
) -> tuple[Array, Array, Array]:
    """The fields of `Terms`. Tags make no pairs."""
    # Memory that is never written costs nothing, so there is room for a word at each character.
    hashes, spans = np.empty((len(text), 2), np.uint64), np.empty((len(text), 2), np.int64)
    text_ends, count = np.empty(len(ends), np.int64), 0
    for number in range(len(ends)):
        at, stop, first = ends[number - 1] if number else 0, ends[number], count
        while at < stop:
            start, end, at = (
                _next_tag(text, at, stop) if are_tags else _next_word(classes, text, at, stop)
            )
            if start < end:
                spans[count, 0], spans[count, 1] = start, end
                count += 1
        size = 4
        while size < 4 * (count - first):
            size *= 2
        seen, before = np.zeros(size, np.uint64), np.uint64(NO_TERM)
        for word in range(first, count):
            term = _hash(text, spans[word, 0], spans[word, 1], _WORD_SEED)
            hashes[word, 0], hashes[word, 1] = _if_new(seen, term), NO_TERM
            if word > first and not are_tags:
                hashes[word, 1] = _if_new(seen, _finished(scramble(before) + term))
            before = term
        text_ends[number] = count
    return hashes[:count], spans[:count], text_ends


MOST_GRAMS = 2 * _LONGEST_WITH_GRAMS + 1


@inlined
def fill_grams(classes: Array, text: Array, start: int, stop: int, grams: Array) -> int:
    """Put the hashes of a word's n-grams into `grams`, and count them.

    They are its 3- and 4-grams, in which its two ends count as characters, or in a script without
    spaces its characters. A word that starts with a digit also has one for its length.
    """
    own, count = _class_of(classes, text[start]), 0
    if own == _UNSPACED:
        for at in range(start, stop):
            grams[count] = _hash(text, at, at + 1, _GRAM_SEED)
            count += 1
    elif own != _SYMBOL:
        if ord("0") <= text[start] <= ord("9"):
            grams[count] = _finished(scramble(_SHAPE_SEED) + np.uint64(stop - start))
            count += 1
        stop = min(stop, start + _LONGEST_WITH_GRAMS)
        for size in range(3, 5):
            for at in range(start - 1, stop + 2 - size):
                seed = _GRAM_SEED + (int(at < start) << 32) + (int(at + size > stop) << 33)
                grams[count] = _hash(text, max(at, start), min(at + size, stop), seed)
                count += 1
    return count


@allocating_kernel
def grams_of(classes: Array, text: Array, spans: Array) -> tuple[Array, Array]:
    """The hashes of the n-grams of the words at `spans`, and where each word's stop."""
    room = count = 0
    for word in range(len(spans)):
        room += min(2 * (spans[word, 1] - spans[word, 0]), MOST_GRAMS)
    grams, ends = np.empty(room, np.uint64), np.empty(len(spans), np.int64)
    for word in range(len(spans)):
        if spans[word, 0] < spans[word, 1]:
            count += fill_grams(classes, text, spans[word, 0], spans[word, 1], grams[count:])
        ends[word] = count
    return grams[:count], ends
