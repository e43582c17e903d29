"""Extremes of floats, and a sort that allocates nothing."""

import numpy as np

from jaxtree.kernels.numba.intrinsics import Pointer, pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.portable import bits_float, float_bits

RADIX = 256
RADIX_ITEMS = 40  # fewer are sorted sooner by comparisons alone
SIGN = -(2**63)
LOW_HALF = 2**32 - 1


@helper
def _in_order(bits: int) -> int:
    """Turns a float's bits into an integer of the same order, and back."""
    return bits ^ ((bits >> 63) & (2**63 - 1))


@helper
def extremes_of(values: Pointer, begin: int, end: int) -> tuple[float, float]:
    """Through integers, since their extremes are taken in vectors, and those of floats are not."""
    lowest = _in_order(float_bits(np.inf))
    highest = _in_order(float_bits(-np.inf))
    for at in range(begin, end):
        key = _in_order(float_bits(values[at]))
        lowest = min(lowest, key)
        highest = max(highest, key)
    return bits_float(_in_order(lowest)), bits_float(_in_order(highest))


@helper
def sort_by_keys(keys: Pointer, items: Pointer, count: int, spare: Pointer) -> None:
    """Sort the items by `keys[item]`, and then by themselves. `spare` holds RADIX + 2 × `count` numbers."""
    if count < RADIX_ITEMS:
        _shell_sort(keys, items, count)
        return
    presorted = _presort(keys, items, count, spare)
    first = 0
    for stop in range(1, count + 1):
        if stop == count or (presorted[stop] ^ presorted[first]) & ~LOW_HALF:
            if stop - first > 1:  # keys that agree in their high halves
                _shell_sort(keys, pointer(items, first), stop - first)
            first = stop


@helper
def _presort(keys: Pointer, items: Pointer, count: int, spare: Pointer) -> Pointer:
    """By the high half of each key, a byte at a time and without a branch to mispredict. Returns those, in order."""
    cursors = spare
    source = pointer(spare, RADIX)
    target = pointer(source, count)
    for at in range(count):
        unsigned = _in_order(float_bits(keys[items[at]])) ^ SIGN
        source[at] = (unsigned & ~LOW_HALF) | items[at]
    for shift in range(32, 64, 8):
        for digit in range(RADIX):
            cursors[digit] = 0
        for at in range(count):
            cursors[(source[at] >> shift) % RADIX] += 1
        total = 0
        for digit in range(RADIX):
            total += cursors[digit]
            cursors[digit] = total - cursors[digit]
        for at in range(count):
            digit = (source[at] >> shift) % RADIX
            target[cursors[digit]] = source[at]
            cursors[digit] += 1
        source, target = target, source
    for at in range(count):
        items[at] = source[at] & LOW_HALF
    return source


@helper
def _shell_sort(keys: Pointer, items: Pointer, count: int) -> None:
    stride = 1
    while stride < count // 3:
        stride = 3 * stride + 1
    while stride:
        for place in range(stride, count):
            moving = items[place]
            at = place
            while at >= stride and (keys[items[at - stride]], items[at - stride]) > (keys[moving], moving):
                items[at] = items[at - stride]
                at -= stride
            items[at] = moving
        stride //= 3
