"""Formulas that are written once, for arrays of NumPy or JAX and for the numbers of a Numba loop.

A `@portable` function uses operators, the fields of named tuples, other portable functions and the operations below.
It has no `if` on its data: both branches of a `where` are computed.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.extending import intrinsic, overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: Any = {"_nrt": False, "error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}


def portable(function: Function) -> Function:
    register_jitable(**_OPTIONS)(function)
    return function


def namespace(*values: Any) -> Any:
    """`jax.numpy` if any of the values is JAX's, and otherwise NumPy."""
    spaces = (value.__array_namespace__() for value in values if hasattr(value, "__array_namespace__"))
    return next((space for space in spaces if space is not np), np)


def _in_loops(on_numbers: Callable[..., Any]) -> Callable[[Function], Function]:
    """Give an operation on arrays its meaning in a Numba loop."""

    def register(on_arrays: Function) -> Function:
        overload(on_arrays, jit_options=_OPTIONS, strict=False)(lambda *_: on_numbers)
        return on_arrays

    return register


def _reinterpret(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


_float_bits: Any = intrinsic(lambda _, value: (types.int64(types.float64), _reinterpret))
_bits_float: Any = intrinsic(lambda _, bits: (types.float64(types.int64), _reinterpret))


@_in_loops(lambda condition, one, other: one if condition else other)
def where(condition: Any, one: Any, other: Any) -> Any:
    return namespace(condition, one, other).where(condition, one, other)


@_in_loops(lambda one, other: one if one > other else other)
def maximum(one: Any, other: Any) -> Any:
    return namespace(one, other).maximum(one, other)


@_in_loops(lambda one, other: one if one < other else other)
def minimum(one: Any, other: Any) -> Any:
    return namespace(one, other).minimum(one, other)


@_in_loops(lambda value: math.sqrt(value))
def sqrt(value: Any) -> Any:
    return namespace(value).sqrt(value)


@_in_loops(lambda value: np.rint(value))
def rint(value: Any) -> Any:
    return namespace(value).rint(value)


@_in_loops(lambda value: np.float64(value))
def as_float(value: Any) -> Any:
    return namespace(value).asarray(value).astype(np.float64)


@_in_loops(lambda value: np.int64(value))
def as_int(value: Any) -> Any:
    """Towards zero."""
    return namespace(value).asarray(value).astype(np.int64)


@_in_loops(lambda value: _float_bits(value))
def float_bits(value: Any) -> Any:
    return as_float(value).view(np.int64)


@_in_loops(lambda bits: _bits_float(bits))
def bits_float(bits: Any) -> Any:
    return as_int(bits).view(np.float64)


@portable
def clip(value: Any, low: Any, high: Any) -> Any:
    return minimum(maximum(value, low), high)
