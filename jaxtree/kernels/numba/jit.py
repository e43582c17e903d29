"""How the loops are compiled, and the few machine operations that Numba does not offer.

Kernels allocate nothing, so they are compiled without reference counting. Inner loops index through pointers, which
spares them the test for a negative index. An argument that is None at a call removes its branches from that variant.
"""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator
from numba.extending import intrinsic

from jaxtree.runtime import cache

Pointer = Any
int64: Any = numba.int64  # the cast; to a type checker its result is an int like any other
MARKS = 64  # bytes that `nonzero_bits` reads
COMPARED = 64  # bytes that `differing_bits` reads

_SOURCES = (
    "kernels/numba/*.py",
    "kernels/family.py",
    "kernels/frames.py",
    "kernels/interface.py",
    "grow/draws.py",
    "hashing.py",
    "prune/*.py",
    "split/candidates.py",
    "split/choice.py",
    "split/scores.py",
    "tree.py",
)
_compile: Any = functools.partial(numba.njit, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)


class _Locator(InTreeCacheLocator):
    """Numba would miss an edit to a helper in another file, so all the loops of one source share a folder."""

    def __init__(self, function: Callable[..., Any], source: str) -> None:
        super().__init__(function, source)
        self._cache_path = str(_folder())

    def get_source_stamp(self) -> str:
        return cache.source_digest(*_SOURCES)


class _Cache(FunctionCache):
    """Numba's cache, kept beside the JAX programs. A damaged entry or a full disk only means compiling again."""

    class _impl_class(CompileResultCacheImpl):
        _locator_classes = [_Locator]  # noqa: RUF012

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # The public method first imports all that Numba can compile, which takes longer than most fits.
            found = self._load_overload(signature, context)
            # Two processes that compile different variants at once can write them to the same file.
            return found if found and found.signature.args == tuple(signature) else None
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(*arguments)


@functools.cache
def _folder() -> Path | None:
    folder = cache.private_folder()
    return folder and folder / f"loops-{cache.source_digest(*_SOURCES)}"


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, to run without the GIL."""
    compiled = _compile(function, nogil=True)
    if _folder():
        with contextlib.suppress(RuntimeError):  # the folder cannot be written to
            compiled._cache = _Cache(function)
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, as part of them."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


def subroutine(function: Callable[..., Any]) -> Any:
    """Likewise, but kept apart from its callers: its loop has all the registers, and it is optimised only once."""
    return _compile(function, no_cpython_wrapper=True, forceinline=False)


def _operation(definition: Callable[..., Any]) -> Any:
    """Define an operation by its types and its LLVM code. It is called without the definition's first argument."""
    return intrinsic(definition)


@_operation
def pointer(_: Any, array: Any, offset: Any) -> Any:
    """The address of item `offset` of a contiguous array, or `offset` items past a pointer. None stays None."""
    if array is types.none:
        return types.none(array, types.int64), lambda context, *_: context.get_dummy_value()

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(array)(context, builder, args[0]).data if isinstance(array, types.Array) else args[0]
        return builder.gep(start, [args[1]])

    return types.CPointer(array.dtype)(array, types.int64), emit


@_operation
def stay_apart(_: Any) -> Any:
    """Forbid inlining the subroutine that calls this."""
    return types.none(), lambda context, builder, *_: builder.function.attributes.add("noinline")


@_operation
def prefetch(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(args[0], cgutils.voidptr_t), word(0), word(3), word(1)])

    return types.none(address), emit


@_operation
def nonzero_bits(_: Any, marks: Any) -> Any:
    """An int64 whose bit `i` says whether byte `i` at this address is not zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loaded = _load_bytes(builder, args[0], MARKS)
        return builder.bitcast(builder.icmp_unsigned("!=", loaded, loaded.type(None)), ir.IntType(MARKS))

    return types.int64(marks), emit


@_operation
def lowest_bit(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.true_bit)


@_operation
def add_pair(_: Any, address: Any, first: Any, second: Any) -> Any:
    """Add to two neighbouring int64 in one operation."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, lane = ir.VectorType(ir.IntType(64), 2), ir.IntType(32)
        pair = builder.insert_element(builder.insert_element(vector(None), args[1], lane(0)), args[2], lane(1))
        target = builder.bitcast(args[0], vector.as_pointer())
        builder.store(builder.add(builder.load(target, align=8), pair), target, align=8)

    return types.none(address, types.int64, types.int64), emit


@_operation
def float_bits(_: Any, value: Any) -> Any:
    return types.int64(types.float64), _reinterpret


@_operation
def bits_float(_: Any, bits: Any) -> Any:
    return types.float64(types.int64), _reinterpret


@_operation
def differing_bits(_: Any, one: Any, other: Any) -> Any:
    """An int64 whose bit `i` says whether the bytes `i` at the two addresses differ."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        differ = builder.icmp_unsigned("!=", *(_load_bytes(builder, address, COMPARED) for address in args))
        return builder.bitcast(differ, ir.IntType(COMPARED))

    return types.int64(one, other), emit


def _reinterpret(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


def _load_bytes(builder: Any, address: Any, count: int) -> Any:
    return builder.load(builder.bitcast(address, ir.VectorType(ir.IntType(8), count).as_pointer()), align=1)
