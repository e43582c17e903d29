"""Extremes of floats, and a sort that needs no memory."""

import numpy as np

from jaxtree.kernels.numba.intrinsics import Pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.portable import bits_float, float_bits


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
def sort_by_keys(keys: Pointer, items: Pointer, count: int) -> None:
    """Both together, by key and then by item. Shell's sort."""
    gap = 1
    while gap < count // 3:
        gap = 3 * gap + 1
    while gap:
        for place in range(gap, count):
            key, moving = keys[place], items[place]
            at = place
            while at >= gap and (keys[at - gap] > key or (keys[at - gap] == key and items[at - gap] > moving)):
                keys[at], items[at] = keys[at - gap], items[at - gap]
                at -= gap
            keys[at], items[at] = key, moving
        gap //= 3
