"""Sums as integers, several to a word, so that one addition adds a row to a bin.

    bits        63 .. 40        39 .. 18      17 .. 0
    word 0      first output    hessian       count
    word k      output 2k       output 2k - 1
    last word   the weight, unless every row weighs 1

Each lane has a unit, a power of two, so its sums are exact as floats too and their order does not
matter. The unit is chosen so that no rows of one segment of the table can overflow the lane's bits.
"""

import math

import numpy as np

from cattree.runtime.intrinsics import scramble
from cattree.runtime.jit import Array, as_int, inlined, inner_kernel, kernel
from cattree.runtime.lanes import add_fields
from cattree.tree.sums import HESSIAN, WEIGHT, Targets, lanes_for

_COUNT_BITS, _LOW_BITS = 18, 40
SEGMENT_ROWS = 2**_COUNT_BITS - 1
# Where word 0 has each of the first four lanes. Only the last can be negative.
_FIRST_SHIFTS = (0, 0, _COUNT_BITS, _LOW_BITS)
_FIRST_MASKS = (SEGMENT_ROWS, SEGMENT_ROWS, 2 ** (_LOW_BITS - _COUNT_BITS) - 1, -1)
# The most units in a segment. Rounding may add one for each row.
_MOST_HESSIAN = 2 ** (_LOW_BITS - _COUNT_BITS - 1) - 2**_COUNT_BITS
_MOST_OUTPUT = 2 ** (64 - _LOW_BITS - 1) - 2**_COUNT_BITS
_MOST_WEIGHT = 2**52  # in the whole table
_NOISE_BITS = 16
# Added to a smaller float, this leaves it as a whole number in the sum's lowest bits.
_ALIGNER = 1.5 * 2**52
_ALIGNER_BITS = int(np.float64(_ALIGNER).view(np.int64))
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # its multiples are spread evenly over the words


def packed_targets(weights: Array, outputs: int) -> Targets:
    """Room for `quantise` to fill. Weights keep the precision of a float sum of them all."""
    is_weighted = bool((weights != 1).any())
    words = np.zeros((outputs // 2 + 1 + is_weighted, len(weights)), np.int64)
    units = np.zeros(lanes_for(outputs))
    if is_weighted:
        units[WEIGHT] = 2.0 ** math.ceil(math.log2(max(weights.sum() / _MOST_WEIGHT, 1e-300)))
        # Rounded up, so that rows which weigh just enough for a leaf still do.
        words[-1] = np.ceil(weights / units[WEIGHT])
    return Targets(np.empty((0, 0)), words=words, units=units)


def packed_labels(labels: Array) -> Targets:
    """Rows of weight 1 and of class 0 or 1, whose sums need no rounding."""
    words = labels.astype(np.int64)[None]
    words <<= _LOW_BITS
    words += (1 << _COUNT_BITS) + 1
    units = np.zeros(lanes_for(1))
    units[HESSIAN:] = 1.0
    return Targets(np.empty((0, 0)), words=words, units=units)


@kernel
def quantise(
    descents: Array, hessians: Array, rows: Array, seed: int, words: Array, units: Array
) -> None:
    """Set the units, and the words of the sorted `rows`. Rounding is random, and so unbiased.

    Other rows get a first word too, which means nothing: a loop over all of them is vectorised.
    """
    outputs, start = descents.shape[1], 0
    units[HESSIAN:] = 1e-280
    while start < len(rows):
        stop = segment_end(rows, start)
        _widen_units(descents, hessians, rows[start:stop], units)
        start = stop
    for lane in range(HESSIAN, len(units)):
        units[lane] = 2.0 ** np.ceil(np.log2(units[lane]))

    first_noise = scramble(seed)
    for word in range(outputs // 2 + 1):
        own, low_lane = words[word], HESSIAN + 2 * word
        low_scale, high_scale = (
            2**_NOISE_BITS / units[low_lane],
            2**_NOISE_BITS / units[low_lane + 1],
        )
        if word == 0:
            noise = first_noise * _GOLDEN_RATIO
            for row in range(len(own)):
                low = _rounded(hessians[row] * low_scale, noise << np.uint64(16))
                high = _rounded(descents[row, 0] * high_scale, noise)
                own[row] = (high << _LOW_BITS) + (low << _COUNT_BITS) + 1
                noise += _GOLDEN_RATIO
            continue
        low_output, high_output = np.uint64(2 * word - 1), np.uint64(2 * word)
        for row in rows:
            noise = (first_noise + row) * _GOLDEN_RATIO
            low = _rounded(descents[row, low_output] * low_scale, noise << np.uint64(16))
            last = descents[row, high_output] if 2 * word < outputs else 0.0
            own[row] = (_rounded(last * high_scale, noise) << _LOW_BITS) + low


@inlined
def _widen_units(descents: Array, hessians: Array, rows: Array, units: Array) -> None:
    """By the sum of the sizes and not the largest, so that an outlier costs few bits."""
    for word in range(descents.shape[1] // 2 + 1):
        low = high = 0.0
        low_output, high_output = np.uint64(2 * word - 1), np.uint64(2 * word)
        for row in rows:
            low += hessians[row] if word == 0 else abs(descents[row, low_output])
            high += abs(descents[row, high_output]) if 2 * word < descents.shape[1] else 0.0
        lane = HESSIAN + 2 * word
        units[lane] = max(units[lane], low / (_MOST_OUTPUT if word else _MOST_HESSIAN))
        units[lane + 1] = max(units[lane + 1], high / _MOST_OUTPUT)


@inlined
def _rounded(value: float, noise: int) -> int:
    """`value` has _NOISE_BITS too many, which are rounded away by the highest of `noise`.

    Most processors have no vector instruction for a conversion to int64, or for a signed shift.
    """
    bits = np.float64(value + _ALIGNER).view(np.uint64) + (noise >> np.uint64(64 - _NOISE_BITS))
    return as_int(bits >> np.uint64(_NOISE_BITS)) - (_ALIGNER_BITS >> _NOISE_BITS)


@inner_kernel
def segment_end(rows: Array, start: int) -> int:
    """Where the sorted `rows` leave the segment of `rows[start]`."""
    limit, stop = (rows[start] // SEGMENT_ROWS + 1) * SEGMENT_ROWS, len(rows)
    while start + 1 < stop and rows[stop - 1] >= limit:
        middle = (start + stop) // 2
        start, stop = (middle, stop) if rows[middle] < limit else (start, middle)
    return stop


@inner_kernel
def unpack(sums: Array, packed: Array, word: int, units: Array) -> None:
    """Add to each of `sums` what is in `packed`, a sum of words number `word`. That is zeroed."""
    lane = np.uint64(HESSIAN + 2 * word)
    is_weighted = units[WEIGHT] > 0
    if word < 0:
        for at in range(len(sums)):
            sums[at, WEIGHT] += packed[at] * units[WEIGHT]
            packed[at] = 0
        return
    low_unit, high_unit = units[lane], units[lane + np.uint64(1)]
    if word == 0:
        lane_units = (1.0, 0.0 if is_weighted else 1.0, low_unit, high_unit)
        for at in range(len(sums)):
            add_fields(sums, at, packed[at], _FIRST_SHIFTS, _FIRST_MASKS, lane_units)
            packed[at] = 0
        return
    for at in range(len(sums)):
        high = (packed[at] + 2 ** (_LOW_BITS - 1)) >> _LOW_BITS
        low, packed[at] = packed[at] - (high << _LOW_BITS), 0
        sums[at, lane] += low * low_unit
        sums[at, lane + np.uint64(1)] += high * high_unit


@inlined
def word_numbers(targets: Targets) -> range:
    """The weights' word is number -1."""
    first = -as_int(targets.units[WEIGHT] > 0)
    return range(first, first + len(targets.words))
