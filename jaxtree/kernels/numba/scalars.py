"""JAX's elementwise primitives as Numba expressions, for translate.py. NaN and infinity go as they do in JAX."""

import math
from typing import Any

import numpy as np

from jaxtree.portable import as_float, as_int, bits_float, float_bits, portable, where
from jaxtree.split.gains import LN2, log_ratio

FAR = 2.0**1000  # `log_ratio` needs numbers well inside float64's range
SHIFT = 64  # the power of two that brings the others there

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_LIBRARY = ("sqrt", "exp", "exp2", "expm1", "tanh", "sin", "cos", "floor", "ceil")

TEMPLATES = {name: f"{{0}} {symbol} {{1}}" for name, symbol in (_OPERATORS | _COMPARISONS).items()} | {
    "neg": "-{0}",
    "not": "np.invert({0})",
    "abs": "abs({0})",
    "square": "{0} * {0}",
    "sign": "where({0} > 0, 1, where({0} < 0, -1, {0}))",
    "max": "where(({0} > {1}) | ({0} != {0}), {0}, {1})",
    "min": "where(({0} < {1}) | ({0} != {0}), {0}, {1})",
}
_BY_OPERAND = {
    "float64": {name: f"np.{name}({{0}})" for name in _LIBRARY}
    | {
        "div": "{0} / {1}",
        "pow": "{0} ** as_float({1})",
        "rsqrt": "1 / np.sqrt({0})",
        "logistic": "1 / (1 + np.exp(-{0}))",
        "log": "log({0})",
        "log2": f"log({{0}}) / {LN2!r}",
        "log1p": "log1p({0})",
        "is_finite": "abs({0}) < inf",
        "bitcast_convert_type": "float_bits({0})",
    },
    "int64": {
        "shift_left": "{0} << {1}",
        "shift_right_arithmetic": "{0} >> {1}",
        "bitcast_convert_type": "bits_float({0})",
    },
    "bool": {"select_n": "where({0}, {2}, {1})"},
}


def template_of(primitive: str, first_operand_type: str) -> str | None:
    return TEMPLATES.get(primitive) or _BY_OPERAND.get(first_operand_type, {}).get(primitive)


@portable
def log(value: float) -> float:
    """By the series, which LLVM puts in vectors where it would call a library for one number at a time."""
    shift = where(value > FAR, -SHIFT, where(value < 1 / FAR, SHIFT, 0))
    factor = where(value > FAR, 2.0**-SHIFT, where(value < 1 / FAR, 2.0**SHIFT, 1.0))
    finite = log_ratio(value * factor, 1.0) - shift * LN2
    return where(value > 0, where(value < math.inf, finite, value), where(value == 0, -math.inf, math.nan))


@portable
def log1p(value: float) -> float:
    rounded = 1 + value
    lost = (value - (rounded - 1)) / rounded
    return log(rounded) + where(lost == lost, lost, 0.0)


SCOPE: dict[str, Any] = {"np": np, "inf": math.inf, "nan": math.nan}
SCOPE |= {function.__name__: function for function in (as_float, as_int, bits_float, float_bits, log, log1p, where)}
