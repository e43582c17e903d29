"""The machine operations that only binning needs, and the loops around them."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from jaxtree.kernels.numba.intrinsics import MARKS, Pointer, lowest_bit, nonzero_bits, pointer
from jaxtree.kernels.numba.jit import helper, kernel, subroutine

TILE = 8  # the side of a square that is transposed in registers
STRIP = 512  # rows that `to_rows` writes together, so that they stay in the first cache


def _define_single_bits(_: Any, value: Any) -> Any:
    return types.int32(types.float32), lambda context, builder, _, args: builder.bitcast(args[0], ir.IntType(32))


def _define_transpose_tile(_: Any, source: Any, source_step: Any, target: Any, target_step: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(context.get_data_type(source.dtype), TILE)
        half = TILE // 2

        def line(start: Any, step: Any, index: int) -> Any:
            return builder.bitcast(builder.gep(start, [builder.mul(step, step.type(index))]), vector.as_pointer())

        def interleave(one: Any, other: Any, first: int) -> Any:
            lanes = [lane + side for lane in range(first, first + half) for side in (0, TILE)]
            return builder.shuffle_vector(one, other, ir.VectorType(ir.IntType(32), TILE)(lanes))

        lines = [builder.load(line(args[0], args[1], index), align=1) for index in range(TILE)]
        # Each round rotates the bits of an item's (line, lane) by one, so these swap the two.
        for _ in range(half.bit_length()):
            lines = [interleave(lines[at], lines[at + half], first) for at in range(half) for first in (0, half)]
        for index, transposed in enumerate(lines):
            builder.store(transposed, line(args[2], args[3], index), align=1)

    return types.none(source, types.int64, target, types.int64), emit


def _define_copy_pair(_: Any, source: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pair = ir.VectorType(context.get_data_type(source.dtype), 2).as_pointer()
        builder.store(builder.load(builder.bitcast(args[0], pair), align=1), builder.bitcast(args[1], pair), align=1)

    return types.none(source, target), emit


def _define_choose(_: Any, condition: Any, one: Any, other: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), emit


choose: Any = intrinsic(_define_choose)  # `one if condition else other`, which LLVM will not turn into a branch
copy_pair: Any = intrinsic(_define_copy_pair)  # two neighbouring items, in one operation
single_bits: Any = intrinsic(_define_single_bits)  # of a float32
_transpose_tile: Any = intrinsic(_define_transpose_tile)


@subroutine
def transpose(source: Pointer, source_step: int, target: Pointer, target_step: int, height: int, width: int) -> None:
    """`source` has `height` lines of `width` items. The last tile on either side overlaps the one before."""
    if min(height, width) < TILE:
        if height < width:
            for line in range(height):
                for item in range(width):
                    target[item * target_step + line] = source[line * source_step + item]
        else:
            for item in range(width):
                for line in range(height):
                    target[item * target_step + line] = source[line * source_step + item]
        return
    for top in range(0, height, TILE):
        line = min(top, height - TILE)
        for left in range(0, width, TILE):
            item = min(left, width - TILE)
            corner = pointer(source, line * source_step + item)
            _transpose_tile(corner, source_step, pointer(target, item * target_step + line), target_step)


@kernel
def to_rows(by_column: np.ndarray, first: int, by_row: np.ndarray) -> None:
    """`by_row[:] = by_column.T[first:][: len(by_row)]`"""
    n_rows, width = by_row.shape
    for row in range(0, n_rows, STRIP):
        source = pointer(by_column, first + row)
        transpose(source, by_column.shape[1], pointer(by_row, row * width), width, width, min(STRIP, n_rows - row))


@helper
def list_marked(marks: Pointer, count: int, listed: Pointer) -> int:
    """The places of the marks that are set, and their number. `marks` must be readable up to a multiple of MARKS."""
    n_listed = 0
    for first in range(0, count, MARKS):
        bits = nonzero_bits(pointer(marks, first))
        if count - first < MARKS:
            bits &= (1 << (count - first)) - 1
        while bits:
            listed[n_listed] = first + lowest_bit(bits)
            n_listed += 1
            bits &= bits - 1
    return n_listed
