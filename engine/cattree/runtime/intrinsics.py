"""Machine operations that numba does not emit by itself."""

import os
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cattree.runtime.jit import inlined

VECTOR_ROWS = 256


def element_pointer(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """The address of `values[0][*values[1:]]`."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    indices = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(values[1:], kinds[1:], strict=True)
    ]
    return cgutils.get_item_pointer(
        context, builder, kinds[0], array, indices, boundscheck=context.enable_boundscheck
    )


def _move(_: Any, target: Any, at: Any, source: Any, start: Any, size: Any) -> Any:
    """`target[at : at + size] = source[start : start + size]`, which may overlap."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        firsts = []
        for whole, first in (values[:2], values[2:4]):
            array = context.make_array(target)(context, builder, whole)
            if context.enable_boundscheck:
                end, limit = builder.add(first, values[4]), builder.add(array.nitems, first.type(1))
                cgutils.do_boundscheck(context, builder, end, limit)
            firsts.append(builder.gep(array.data, [first]))
        cgutils.raw_memmove(builder, *firsts, values[4], array.itemsize)

    return types.void(target, types.intp, target, types.intp, types.intp), generate


def _clear(_: Any, array: Any) -> Any:
    """`array[:] = 0` for a contiguous array, which compiles in a fraction of the time."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        whole = context.make_array(array)(context, builder, values[0])
        cgutils.memset(builder, whole.data, builder.mul(whole.nitems, whole.itemsize), 0)

    return (types.void(array), generate) if array.layout == "C" else None


def _select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true if condition else if_false`, which the compiler must not turn into a branch."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return if_true(types.boolean, if_true, if_true), generate


def _lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a 64-bit word that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(word), generate


def _word_at(_: Any, text: Any, at: Any) -> Any:
    """The eight bytes from `text[at]` on, the first of them lowest."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = element_pointer(context, builder, signature.args, values)
        word = builder.load(builder.bitcast(first, ir.IntType(64).as_pointer()), align=1)
        return word if sys.byteorder == "little" else builder.bswap(word)

    return types.uint64(text, at), generate


def _prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start loading `array[at]`, so that several cache misses overlap."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        zeros = [context.get_constant(types.intp, 0)] * (array.ndim - 1)
        kinds = [*signature.args, *[types.intp] * len(zeros)]
        address = element_pointer(context, builder, kinds, [*values, *zeros])
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, in_all_caches, as_data = word(0), word(3), word(1)
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        builder.call(function, [pointer, to_read, in_all_caches, as_data])

    return types.void(array, at), generate


def _take_steps(_: Any, steps: Any, planes: Any, slots: Any) -> Any:
    """From `slots[:] = 0`, and for each step, on bytes that stay in registers throughout:

    slots[(slots == from_slot) & (planes[plane] & mask > limit)] = to_slot
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.IntType(8), VECTOR_ROWS)
        zero = context.get_constant(types.intp, 0)

        def pointer(array: int, *indices: Any) -> Any:
            kinds = [signature.args[array], *[types.intp] * len(indices)]
            return element_pointer(context, builder, kinds, [values[array], *indices])

        def field(step: Any, name: str) -> Any:
            kind = context.get_data_type(steps.dtype.typeof(name))
            place = cgutils.get_record_member(builder, step, steps.dtype.offset(name), kind)
            return builder.load(place, align=1)

        def repeated(byte: Any) -> Any:
            first = builder.insert_element(vector(None), byte, zero)
            everywhere = ir.VectorType(ir.IntType(32), VECTOR_ROWS)(None)
            return builder.shuffle_vector(first, first, everywhere)

        held = cgutils.alloca_once_value(builder, vector(None))
        n_steps = context.make_array(steps)(context, builder, values[0]).nitems
        with cgutils.for_range(builder, n_steps) as loop:
            step = pointer(0, loop.index)
            mask, limit, from_slot, to_slot = (
                repeated(field(step, name)) for name in ("mask", "limit", "from_slot", "to_slot")
            )
            plane = pointer(1, builder.zext(field(step, "plane"), zero.type), zero)
            found = builder.load(builder.bitcast(plane, vector.as_pointer()), align=1)
            passes = builder.icmp_unsigned(">", builder.and_(found, mask), limit)
            current = builder.load(held)
            # A row that fails can only move to where it is. So each step waits for the one before
            # it through one comparison, and not two.
            moves = builder.icmp_unsigned("==", current, builder.select(passes, from_slot, to_slot))
            builder.store(builder.select(moves, to_slot, current), held)
        home = builder.bitcast(pointer(2, zero), vector.as_pointer())
        builder.store(builder.load(held), home, align=1)

    return types.void(steps, planes, slots), generate


def _atomic(operation: str) -> Any:
    """Change `cells[at]`, an int64, atomically, and return its old value."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cell = element_pointer(context, builder, signature.args[:2], values[:2])
        return builder.atomic_rmw(operation, cell, values[2], "seq_cst")

    def change(_: Any, cells: Any, at: Any, operand: Any) -> Any:
        return types.int64(cells, at, types.int64), generate

    return intrinsic(change)


def _atomic_read(_: Any, cells: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cell = element_pointer(context, builder, signature.args, values)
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
prefetch = intrinsic(_prefetch)
take_steps = intrinsic(_take_steps)
move = intrinsic(_move)
clear = intrinsic(_clear)
select = intrinsic(_select)
lowest_bit = intrinsic(_lowest_bit)
word_at = intrinsic(_word_at)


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
