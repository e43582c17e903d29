"""A small JAX function as straight-line Numba code, so that a user's criterion runs inside the compiled loops.

The function's jaxpr is interpreted on NumPy arrays of strings. Each string names one scalar, and each arithmetic
operation appends one statement. Nothing loops or branches, so LLVM can put the caller's candidates in vectors.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any

import jax
import numpy as np
from jax.extend.core import Var

from jaxtree.kernels.numba import scalars
from jaxtree.kernels.numba.jit import helper
from jaxtree.runtime.scopes import exact

MOST_STATEMENTS = 1500  # more would take Numba too long to compile
TYPES = ("float64", "int64", "bool")
CASTS = {"float64": "as_float({0})", "int64": "as_int({0})", "int32": "as_int({0})", "bool": "{0} != 0"}
CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call")
REDUCTIONS = {f"reduce_{name}": name for name in ("max", "min", "and", "or")}
REDUCTIONS |= {"reduce_sum": "add", "reduce_prod": "mul"}


class Unsupported(Exception):
    """The function cannot be unrolled."""


def translate(function: Callable[..., Any], *shapes: tuple[int, ...]) -> Any:
    """A `helper` from `(values, stride=1)` to one float, or None if the function cannot be unrolled.

    `values` is an array or a pointer. It holds the scalars of all the float64 arguments in turn, `stride` apart.
    """
    with exact():
        traced = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(shape, np.float64) for shape in shapes))
    code = _Code()
    counter = itertools.count()
    places = [np.fromiter(counter, int, math.prod(shape)).reshape(shape) for shape in shapes]
    try:
        (result,) = code.run(traced, [code.each("values[{0} * stride]", place) for place in places])
    except Unsupported:
        return None
    lines = [f"{name} = {expression}" for expression, name in code.names.items()]
    scope = dict(scalars.SCOPE)
    exec("\n    ".join(["def translated(values, stride=1):", *lines, f"return as_float({result.item()})"]), scope)
    return helper(scope["translated"])


class _Code:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # of each expression so far, in order

    def emit(self, template: str, *operands: str) -> str:
        if len(self.names) > MOST_STATEMENTS:
            raise Unsupported
        return self.names.setdefault(template.format(*operands), f"v{len(self.names)}")

    def each(self, template: str, *arrays: Any) -> np.ndarray:
        return np.asarray(np.frompyfunc(partial(self.emit, template), len(arrays), 1)(*arrays), object)

    def fold(self, operation: str, array: np.ndarray, axes: Sequence[int]) -> np.ndarray:
        if not array.size:
            raise Unsupported
        moved = np.moveaxis(array, axes, range(len(axes)))
        terms = moved.reshape(-1, *moved.shape[len(axes) :])
        return reduce(partial(self.each, scalars.TEMPLATES[operation]), terms)

    def run(self, closed: Any, arguments: list[np.ndarray]) -> list[np.ndarray]:
        jaxpr = closed.jaxpr
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(_constant, closed.consts), *arguments], strict=True))

        def read(atom: Any) -> np.ndarray:
            return known[atom] if isinstance(atom, Var) else _constant(np.asarray(atom.val, atom.aval.dtype))

        for equation in jaxpr.eqns:
            types = CASTS if equation.primitive.name == "convert_element_type" else TYPES  # flags are counted as int32
            if any(out.aval.dtype.name not in types or out.aval.size > MOST_STATEMENTS for out in equation.outvars):
                raise Unsupported
            found = self._apply(equation, [read(atom) for atom in equation.invars])
            results = found if equation.primitive.multiple_results else [found]
            for out, result in zip(equation.outvars, results, strict=True):
                known[out] = np.asarray(result, object).reshape(out.aval.shape)
        return [read(atom) for atom in jaxpr.outvars]

    def _apply(self, equation: Any, operands: list[np.ndarray]) -> Any:
        name = equation.primitive.name
        params = equation.params
        dtype = equation.outvars[0].aval.dtype.name
        if name in CALLS:
            return self.run(params.get("jaxpr") or params["call_jaxpr"], operands)
        if name in REDUCTIONS:
            return self.fold(REDUCTIONS[name], operands[0], params["axes"])
        if name == "cumsum" and not params["reverse"]:
            return np.frompyfunc(partial(self.emit, "{0} + {1}"), 2, 1).accumulate(operands[0], params["axis"])
        if name == "convert_element_type":
            return self.each(CASTS[dtype], *operands)
        if name == "div" and dtype == "float64" and _is_by_reciprocal(*operands):
            return self.each("{0} * {1}", operands[0], self.each("1 / {0}", operands[1]))
        if name == "integer_pow":
            power = reduce(partial(self.each, "{0} * {1}"), operands * abs(params["y"]), np.full_like(operands[0], "1"))
            return self.each("1 / {0}" if params["y"] < 0 else CASTS[dtype], power)
        if name == "dot_general" and not params["dimension_numbers"][1][0] and dtype == "float64":
            left, right = operands
            (left_axes, right_axes), _ = params["dimension_numbers"]
            left = np.moveaxis(left, left_axes, range(-len(left_axes), 0))
            right = np.moveaxis(right, right_axes, range(len(right_axes)))
            products = self.each("{0} * {1}", left[(..., *[None] * (right.ndim - len(right_axes)))], right)
            return self.fold("add", products, range(left.ndim - len(left_axes), left.ndim))
        if operands and (template := scalars.template_of(name, equation.invars[0].aval.dtype.name)):
            return self.each(template, *operands)
        return _rearranged(name, params, operands)


def _is_by_reciprocal(dividends: np.ndarray, divisors: np.ndarray) -> bool:
    """Divide as XLA does, so that both kernels round a share alike."""
    return len(set(divisors.flat)) < np.broadcast(dividends, divisors).size and _xla_inverts_a_shared_divisor()


@cache
def _xla_inverts_a_shared_divisor() -> bool:
    """Some releases do. Then 49 / 49 falls short of 1."""
    with exact():
        return bool(np.asarray(jax.jit(jax.numpy.divide)(np.full((2, 2), 49.0), np.full((2, 1), 49.0))).min() < 1)


def _rearranged(name: str, params: dict[str, Any], operands: list[np.ndarray]) -> Any:
    """The primitives that compute nothing. The caller gives the result its shape."""
    if name == "iota":
        return _constant(np.indices(params["shape"], params["dtype"])[params["dimension"]])
    if name in ("squeeze", "copy", "stop_gradient") or (name == "reshape" and params["dimensions"] is None):
        return operands[0]
    if name == "broadcast_in_dim":
        added = [axis for axis in range(len(params["shape"])) if axis not in params["broadcast_dimensions"]]
        return np.broadcast_to(np.expand_dims(operands[0], tuple(added)), params["shape"])
    if name == "slice":
        strides = params["strides"] or [1] * operands[0].ndim
        return operands[0][tuple(map(slice, params["start_indices"], params["limit_indices"], strides))]
    if name == "transpose":
        return operands[0].transpose(params["permutation"])
    if name == "rev":
        return np.flip(operands[0], params["dimensions"])
    if name == "concatenate":
        return np.concatenate(operands, params["dimension"])
    if name == "stack":
        return np.stack(operands, params["axis"])
    if name == "unstack":
        return list(np.moveaxis(operands[0], params["axis"], 0))
    raise Unsupported


def _constant(value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "bif" or array.size > MOST_STATEMENTS:
        raise Unsupported
    return np.array([f"({item!r})" for item in array.ravel().tolist()], object).reshape(array.shape)
