"""Intrinsics for histograms, whose bins hold several sums: as a vector, or packed in a word."""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cattree.runtime.intrinsics import element_pointer

LANES = 4


def _on_lanes(*, adding: bool) -> Any:
    """`target[row, lane:lane + 4] += source[source_row, lane:lane + 4]` or `=`, as one vector.

    In arrays of float32 the same vector holds twice as many lanes.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        number = signature.args[0].dtype
        vector = ir.VectorType(context.get_data_type(number), LANES * 64 // number.bitwidth)
        into, source = (
            builder.bitcast(
                element_pointer(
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


def _shift_lanes(_: Any, left: Any, total: Any, bins: Any, at: Any) -> Any:
    """Past the first four lanes: `left += bins[at]`; then Σ left², and Σ (total - left)²."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, index = ir.VectorType(ir.DoubleType(), LANES), context.get_value_type(types.intp)

        def lanes(arguments: tuple[int, ...], lane: Any) -> Any:
            kinds = [*(signature.args[each] for each in arguments), types.intp]
            first = element_pointer(
                context, builder, kinds, [*(values[each] for each in arguments), lane]
            )
            return builder.bitcast(first, vector.as_pointer())

        squares = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(2)]
        size = context.make_array(left)(context, builder, values[0]).nitems
        with cgutils.for_range_slice(builder, index(LANES), size, index(LANES)) as (lane, _):
            before, whole, added = (
                builder.load(lanes(each, lane), align=8) for each in ((0,), (1,), (2, 3))
            )
            builder.store(after := builder.fadd(before, added), lanes((0,), lane), align=8)
            for side, held in zip((after, builder.fsub(whole, after)), squares, strict=True):
                builder.store(builder.fadd(builder.load(held), builder.fmul(side, side)), held)
        sums = [
            reduce(builder.fadd, (builder.extract_element(own, index(i)) for i in range(LANES)))
            for own in map(builder.load, squares)
        ]
        return context.make_tuple(builder, signature.return_type, sums)

    return types.UniTuple(types.float64, 2)(left, total, bins, at), generate


def add_by_column(most_columns: int, stride: int = 0) -> Any:
    """For each `entry` and `row` of `rows`, and each of the 1 to `most_columns` of `columns`:

        code = matrix[columns[at, 0], row]
        bins[at * stride + code] += sums[row]  # packed words, if there is a stride
        bins[columns[at, 1] + code, :4] += sums[entry, :4]  # or else lanes

    Each number of columns gets a loop of its own, with their addresses in registers.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        index = context.get_value_type(types.intp)
        kind = index if stride else ir.VectorType(ir.DoubleType(), LANES)
        add = builder.add if stride else builder.fadd

        def pointer(array: int, *indices: Any) -> Any:
            kinds = [signature.args[array], *[types.intp] * len(indices)]
            return element_pointer(context, builder, kinds, [values[array], *indices])

        def cell(array: int, at: Any) -> Any:
            if stride:
                return pointer(array, at)
            # With the width known, no place costs a multiplication.
            pointer(array, at, index(LANES - 1))  # which checks the bounds, if that is asked for
            first = builder.bitcast(pointer(array, index(0), index(0)), kind.as_pointer())
            return builder.gep(first, [at])

        def length(array: int) -> Any:
            whole = context.make_array(signature.args[array])(context, builder, values[array])
            return builder.extract_value(whole.shape, 0)

        def field(at: int, position: int) -> Any:
            return builder.load(pointer(2, index(at), index(position)))

        for count in range(1, most_columns + 1):
            with builder.if_then(builder.icmp_signed("==", length(2), index(count))):
                chosen = [
                    (field(at, 0), index(at * stride) if stride else field(at, 1))
                    for at in range(count)
                ]
                with cgutils.for_range(builder, length(3)) as loop:
                    row = builder.zext(builder.load(pointer(3, loop.index)), index)
                    added = builder.load(cell(4, row if stride else loop.index), align=8)
                    for column, first in chosen:
                        code = builder.zext(builder.load(pointer(1, column, row)), index)
                        own = cell(0, builder.add(code, first))
                        builder.store(add(builder.load(own, align=8), added), own, align=8)

    def add_rows(_: Any, bins: Any, matrix: Any, columns: Any, rows: Any, sums: Any) -> Any:
        return types.void(bins, matrix, columns, rows, sums), generate

    return intrinsic(add_rows)


def _add_fields(_: Any, sums: Any, at: Any, word: Any, shifts: Any, masks: Any, units: Any) -> Any:
    """`sums[at, lane] += int32(word >> shifts[lane] & masks[lane]) * units[lane]`, for four."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def vector(items: list[Any]) -> Any:
            made = ir.VectorType(items[0].type, LANES)(None)
            for lane, item in enumerate(items):
                made = builder.insert_element(made, item, ir.IntType(32)(lane))
            return made

        shifts, masks, units = (vector(cgutils.unpack_tuple(builder, own)) for own in values[3:])
        fields = builder.and_(builder.ashr(vector([values[2]] * LANES), shifts), masks)
        fields = builder.trunc(fields, ir.VectorType(ir.IntType(32), LANES))
        added = builder.fmul(builder.sitofp(fields, units.type), units)
        kinds, zero = [*signature.args[:2], types.intp], context.get_constant(types.intp, 0)
        first = element_pointer(context, builder, kinds, [*values[:2], zero])
        own = builder.bitcast(first, units.type.as_pointer())
        builder.store(builder.fadd(builder.load(own, align=8), added), own, align=8)

    words, floats = types.UniTuple(types.int64, LANES), types.UniTuple(types.float64, LANES)
    return types.void(sums, at, types.int64, words, words, floats), generate


add_lanes = _on_lanes(adding=True)
copy_lanes = _on_lanes(adding=False)
shift_lanes = intrinsic(_shift_lanes)
add_fields = intrinsic(_add_fields)
