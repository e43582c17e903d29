"""The few machine operations that Numba does not offer.

Inner loops index through pointers, which spares them the test for a negative index.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Pointer = Any
int64: Any = numba.int64  # the cast; to a type checker its result is an int like any other
MARKS = 64  # bytes that `nonzero_bits` reads

# Zen 4 has the instruction too, but runs it in microcode.
CAN_COMPRESS = bool(binding.get_host_cpu_features().get("avx512vbmi2")) and binding.get_host_cpu_name() != "znver4"


def operation(definition: Callable[..., Any]) -> Any:
    """Define an operation by its types and its LLVM code. It is called without the definition's first argument."""
    return intrinsic(definition)


@operation
def pointer(_: Any, array: Any, offset: Any) -> Any:
    """The address of item `offset` of a contiguous array, or `offset` items past a pointer. None stays None."""
    if array is types.none:
        return types.none(array, types.int64), lambda context, *_: context.get_dummy_value()

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(array)(context, builder, args[0]).data if isinstance(array, types.Array) else args[0]
        return builder.gep(start, [args[1]])

    return types.CPointer(array.dtype)(array, types.int64), emit


@operation
def stay_apart(_: Any) -> Any:
    """Forbid inlining the subroutine that calls this."""
    return types.none(), lambda context, builder, *_: builder.function.attributes.add("noinline")


@operation
def prefetch(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(args[0], cgutils.voidptr_t), word(0), word(3), word(1)])

    return types.none(address), emit


@operation
def nonzero_bits(_: Any, marks: Any) -> Any:
    """An int64 whose bit `i` says whether byte `i` at this address is not zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loaded = _load_bytes(builder, args[0], MARKS)
        return builder.bitcast(builder.icmp_unsigned("!=", loaded, loaded.type(None)), ir.IntType(MARKS))

    return types.int64(marks), emit


@operation
def lowest_bit(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.false_bit)


@operation
def add_pair(_: Any, address: Any, first: Any, second: Any) -> Any:
    """Add to two neighbouring int64 in one operation."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.IntType(64), 2)
        lane = ir.IntType(32)
        pair = builder.insert_element(builder.insert_element(vector(None), args[1], lane(0)), args[2], lane(1))
        target = builder.bitcast(args[0], vector.as_pointer())
        builder.store(builder.add(builder.load(target, align=8), pair), target, align=8)

    return types.none(address, types.int64, types.int64), emit


@operation
def sign_bits(_: Any, marks: Any) -> Any:
    """An int64 whose bit `i` is the highest bit of byte `i` at this address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loaded = _load_bytes(builder, args[0], MARKS)
        return builder.bitcast(builder.icmp_signed("<", loaded, loaded.type(None)), ir.IntType(MARKS))

    return types.int64(marks), emit


@operation
def compress(_: Any, source: Any, bits: Any, target: Any) -> Any:
    """Of MARKS items, store side by side those whose bit is set. Fast only where `CAN_COMPRESS`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = context.get_data_type(source.dtype)
        values = builder.load(builder.bitcast(args[0], ir.VectorType(kind, MARKS).as_pointer()), align=1)
        mask = builder.bitcast(args[1], ir.VectorType(ir.IntType(1), MARKS))
        shape = ir.FunctionType(ir.VoidType(), [values.type, args[2].type, mask.type])
        name = f"llvm.masked.compressstore.v{MARKS}{kind.intrinsic_name}"
        builder.call(cgutils.get_or_insert_function(builder.module, shape, name), [values, args[2], mask])

    return types.none(source, types.int64, source), emit


@operation
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@operation
def atomic_add(_: Any, address: Any, amount: Any) -> Any:
    """Add to an int64, and give what it was. All threads see the atomic operations in one order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", *args, "seq_cst")

    return types.int64(address, types.int64), emit


@operation
def atomic_or(_: Any, address: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("or", *args, "seq_cst")

    return types.int64(address, types.int64), emit


@operation
def atomic_swap(_: Any, address: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("xchg", *args, "seq_cst")

    return types.int64(address, types.int64), emit


@operation
def atomic_read(_: Any, address: Any) -> Any:
    return types.int64(address), lambda context, builder, signature, args: builder.load_atomic(args[0], "seq_cst", 8)


def _load_bytes(builder: Any, address: Any, count: int) -> Any:
    return builder.load(builder.bitcast(address, ir.VectorType(ir.IntType(8), count).as_pointer()), align=1)
