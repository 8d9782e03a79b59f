"""Machine operations that numba does not emit by itself."""

import os
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cattree.jit import inlined

LANES = 4
VECTOR_ROWS = 256


def _element_pointer(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """The address of `values[0][*values[1:]]`."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    indices = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(values[1:], kinds[1:], strict=True)
    ]
    return cgutils.get_item_pointer(
        context, builder, kinds[0], array, indices, boundscheck=context.enable_boundscheck
    )


def _on_lanes(*, adding: bool) -> Any:
    """`target[row, lane:lane + 4] += source[source_row, lane:lane + 4]` or `=`, as one vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), LANES)
        into, source = (
            builder.bitcast(
                _element_pointer(
                    context, builder, [signature.args[i] for i in at], [values[i] for i in at]
                ),
                vector.as_pointer(),
            )
            for at in ((0, 1, 4), (2, 3, 4))
        )
        result = builder.load(source, align=8)
        if adding:
            result = builder.fadd(builder.load(into, align=8), result)
        builder.store(result, into, align=8)

    def on_lanes(_: Any, target: Any, row: Any, source: Any, source_row: Any, lane: Any) -> Any:
        return types.void(target, row, source, source_row, lane), generate

    return intrinsic(on_lanes)


def _lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a 64-bit word that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(word), generate


def _move_rows(
    _: Any, slots: Any, planes: Any, plane: Any, mask: Any, limit: Any, source: Any, target: Any
) -> Any:
    """`slots[0, (slots[0] == source) & (planes[plane] & mask > limit)] = target`, on bytes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.IntType(8), VECTOR_ROWS)
        zero = context.get_constant(types.intp, 0)

        def pointer(array: int, row: Any, row_kind: Any) -> Any:
            kinds = [signature.args[array], row_kind, types.intp]
            address = _element_pointer(context, builder, kinds, [values[array], row, zero])
            return builder.bitcast(address, vector.as_pointer())

        def repeated(byte: Any) -> Any:
            first = builder.insert_element(vector(None), byte, zero)
            return builder.shuffle_vector(
                first, first, ir.VectorType(ir.IntType(32), VECTOR_ROWS)(None)
            )

        masks, limits, sources, targets = map(repeated, values[3:])
        home = pointer(0, zero, types.intp)
        current = builder.load(home, align=1)
        found = builder.load(pointer(1, values[2], signature.args[2]), align=1)
        passes = builder.icmp_unsigned(">", builder.and_(found, masks), limits)
        moves = builder.and_(passes, builder.icmp_unsigned("==", current, sources))
        builder.store(builder.select(moves, targets, current), home, align=1)

    byte = types.uint8
    return types.void(slots, planes, plane, byte, byte, byte, byte), generate


def _atomic(operation: str) -> Any:
    """Change `cells[at]`, an int64, in one step that all threads agree on; give its old value."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cell = _element_pointer(context, builder, signature.args[:2], values[:2])
        return builder.atomic_rmw(operation, cell, values[2], "seq_cst")

    def change(_: Any, cells: Any, at: Any, operand: Any) -> Any:
        return types.int64(cells, at, types.int64), generate

    return intrinsic(change)


def _atomic_read(_: Any, cells: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cell = _element_pointer(context, builder, signature.args, values)
        return builder.load_atomic(cell, "seq_cst", 8, typ=ir.IntType(64))

    return types.int64(cells, at), generate


def _pause(_: Any) -> Any:
    """Tell the core that this is a spin, so that a thread that shares it is not slowed."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if builder.module.triple.startswith("x86"):
            kind, name = ir.FunctionType(ir.VoidType(), []), "llvm.x86.sse2.pause"
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])

    return types.void(), generate


def _yield_processor(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if os.name == "posix":
            kind = ir.FunctionType(ir.IntType(32), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "sched_yield"), [])

    return types.void(), generate


atomic_add = _atomic("add")
atomic_swap = _atomic("xchg")
atomic_read = intrinsic(_atomic_read)
pause = intrinsic(_pause)
yield_processor = intrinsic(_yield_processor)
move_rows = intrinsic(_move_rows)
add_lanes = _on_lanes(adding=True)
copy_lanes = _on_lanes(adding=False)
lowest_bit = intrinsic(_lowest_bit)


@inlined
def scramble(value: Any) -> Any:
    """SplitMix64's finaliser: a bijection of 64-bit words that serves as hash and as noise."""
    word = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def uniform(seed: int, position: int) -> float:
    """A number in [0, 1) that depends on its arguments alone, and so on no thread's timing."""
    word = scramble(scramble(seed) + np.uint64(position))
    return float(np.int64(word >> np.uint64(11))) * 2.0**-53
