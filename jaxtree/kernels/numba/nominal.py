"""Cells of a nominal feature, arranged as split/candidates.py says."""

from typing import Any

import numpy as np

from jaxtree.kernels.numba.jit import Pointer, helper
from jaxtree.split.candidates import EXHAUSTIVE_LEVELS, RARE_ROWS


@helper
def weight_of(sums: Pointer, found: int, n_channels: int, channels: Pointer, n_weights: int) -> int:
    weight = 0
    for live in range(n_weights):
        weight += sums[found * n_channels + channels[live]]
    return weight


@helper
def is_rare(sums: Pointer, found: int, n_channels: int, rows_channel: int, channels: Pointer, n_weights: int) -> bool:
    if rows_channel:
        return sums[found * n_channels + rows_channel] < RARE_ROWS
    return weight_of(sums, found, n_channels, channels, n_weights) < RARE_ROWS


@helper
def gather_levels(
    sums: Pointer, occupied: Pointer, count: int, guarded: bool, merged: int, n_channels: int, rows_channel: int,
    channels: Pointer, n_live: int, n_weights: int, order: Pointer,
) -> int:  # fmt: skip
    """List the cells in `order`, the rare ones of a guarded column as the one bin `merged`. Returns how many.

    A guarded column is wide, so `sums` is scratch memory. The caller clears `merged`.
    """
    kept, any_rare = 0, False
    for cell in range(count):
        found = occupied[cell]
        if guarded and is_rare(sums, found, n_channels, rows_channel, channels, n_weights):
            any_rare = True
            for live in range(n_live):
                sums[merged * n_channels + channels[live]] += sums[found * n_channels + channels[live]]
        else:
            order[kept] = found
            kept += 1
    order[kept] = merged
    return kept + any_rare


@helper
def is_exhaustive(count: int, leading: Pointer) -> bool:
    return count <= EXHAUSTIVE_LEVELS and leading[2] >= 0


@helper
def sort_levels(
    sums: Pointer,
    order: Pointer,
    count: int,
    channel: int,
    n_channels: int,
    channels: Pointer,
    n_weights: int,
    keys: Any,
) -> None:
    """Sort `order` by the share of `channel`, then by bin. Shell's sort, since it needs no memory."""
    for cell in range(count):
        weight = weight_of(sums, order[cell], n_channels, channels, n_weights)
        keys[cell] = np.float64(sums[order[cell] * n_channels + channel]) / np.float64(weight)
    gap = 1
    while gap < count // 3:
        gap = 3 * gap + 1
    while gap:
        for cell in range(gap, count):
            key, found, at = keys[cell], order[cell], cell
            while at >= gap and (keys[at - gap] > key or (keys[at - gap] == key and order[at - gap] > found)):
                keys[at], order[at] = keys[at - gap], order[at - gap]
                at -= gap
            keys[at], order[at] = key, found
        gap //= 3
