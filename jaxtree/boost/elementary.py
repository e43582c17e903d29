"""An exponential and a logarithm that give the same bits on every device. Both are good to about twelve digits.

A library's differ from one device to the next. So does any product that feeds a sum, which XLA may fuse into one
operation with one rounding, unless the product goes through `rounded`.
"""

import math
import sys
from typing import Any

from jaxtree.portable import as_float, as_int, bits_float, clip, float_bits, maximum, portable
from jaxtree.split.gains import LN2
from jaxtree.split.scales import EXPONENT_BIAS, MANTISSA_BITS

LOWEST = -sys.float_info.max
LARGEST_POWER = 300.0  # so that the product of two exponentials is a normal number, which no device flushes to zero
FRACTION_BITS = 42
SQUARINGS = 4
EXP_SERIES = tuple(1 / math.factorial(power) for power in range(5, -1, -1))
EXP_LEADING = 1 / math.factorial(6)
LOG_SERIES = tuple(2 / power for power in range(21, 0, -2))
LOG_LEADING = 2 / 23


@portable
def rounded(product: Any) -> Any:
    """The same number, which a compiler cannot know, and so cannot fuse with the sum that follows."""
    return maximum(LOWEST, product)


@portable
def exp(power: Any) -> Any:
    """As 2^whole × (e^small)^16, where `small` is below 0.044. Beyond ±LARGEST_POWER it is constant."""
    fixed = as_int(clip(power, -LARGEST_POWER, LARGEST_POWER) * (2.0**FRACTION_BITS / LN2))
    whole = fixed >> FRACTION_BITS
    small = as_float(fixed & (2**FRACTION_BITS - 1)) * (LN2 / 2.0 ** (FRACTION_BITS + SQUARINGS))
    value = _polynomial(small, EXP_LEADING, EXP_SERIES)
    for _ in range(SQUARINGS):
        value = value * value
    return bits_float(float_bits(value) + (whole << MANTISSA_BITS))


@portable
def log(value: Any) -> Any:
    """Of a positive 2^whole × m, with m from 1 to 2, by log m = 2 atanh((m - 1) / (m + 1))."""
    whole = (float_bits(value) >> MANTISSA_BITS) - EXPONENT_BIAS
    mantissa = bits_float(float_bits(value) - (whole << MANTISSA_BITS))
    ratio = (mantissa - 1) / (mantissa + 1)
    series = _polynomial(ratio * ratio, LOG_LEADING, LOG_SERIES)
    return rounded(as_float(whole) * LN2) + rounded(ratio * series)


@portable
def _polynomial(x: Any, leading: float, others: tuple[float, ...]) -> Any:
    value = leading
    for coefficient in others:
        value = rounded(value * x) + coefficient
    return value
