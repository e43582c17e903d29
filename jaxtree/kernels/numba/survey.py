"""Each node's extremes and totals."""

from typing import Any

import numpy as np

from jaxtree.kernels.frames import Frames, remainder, to_fixed_point
from jaxtree.kernels.numba.intrinsics import int64, pointer
from jaxtree.kernels.numba.jit import helper, kernel
from jaxtree.kernels.numba.workspace import Pieces

FEW_CLASSES = 8

fixed_point, lost = helper(to_fixed_point), helper(remainder)


@kernel
def find_extremes(
    first: int, stop: int, pieces: Pieces, row: np.ndarray, weight: Any, targets: Any, gathered: Any, found: np.ndarray
) -> None:
    """Also leaves each entry's target in `gathered`."""
    for piece in range(first, stop):
        lowest, highest, heaviest = 0.0, 0.0, 1.0
        if targets is not None:
            lowest, highest = np.inf, -np.inf
            rows, source, out = pointer(row, 0), pointer(targets, 0), pointer(gathered, 0)
            for entry in range(pieces.start[piece], pieces.stop[piece]):
                out[entry] = target = source[rows[entry]]
                lowest, highest = min(lowest, target), max(highest, target)
        if weight is not None:
            heaviest, weights = 0.0, pointer(weight, 0)
            for entry in range(pieces.start[piece], pieces.stop[piece]):
                heaviest = max(heaviest, weights[entry])
        found[piece, 0], found[piece, 1], found[piece, 2] = lowest, highest, heaviest


@kernel
def add_up_classes(
    first: int, stop: int, pieces: Pieces, label: np.ndarray, mass: Any, weight: Any, weight_scale: Any,
    n_classes: int, sums: np.ndarray,
) -> None:  # fmt: skip
    """With a `weight`, first fills each entry's `mass` from it."""
    labels, weights, masses = pointer(label, 0), pointer(weight, 0), pointer(mass, 0)
    for piece in range(first, stop):
        low, high, total = pieces.start[piece], pieces.stop[piece], pointer(sums, piece * sums.shape[1])
        if weight is not None:
            scale = weight_scale[pieces.node[piece]]
            for entry in range(low, high):
                masses[entry] = max(1, int64(fixed_point(weights[entry], 0.0, scale, 0.0, 0.0)[0]))
        if n_classes <= FEW_CLASSES and high - low > 8 * n_classes:
            # A pass a class, in vectors. Additions to a few counters in memory would each wait for the last.
            for code in range(n_classes):
                amount = 0
                for entry in range(low, high):
                    amount += (1 if mass is None else masses[entry]) & -int64(labels[entry] == code)
                total[code] = amount
        else:
            for entry in range(low, high):
                total[labels[entry]] += 1 if mass is None else masses[entry]


@kernel
def add_up_targets(
    first: int, stop: int, pieces: Pieces, gathered: np.ndarray, moment: np.ndarray,
    weight: Any, mass: Any, frames: Frames, sums: np.ndarray, extras: np.ndarray,
) -> None:  # fmt: skip
    """Also fills each entry's `moment`, which may be the memory of `gathered`, and `mass`."""
    targets, moments = pointer(gathered, 0), pointer(moment, 0)
    weights, masses = pointer(weight, 0), pointer(mass, 0)
    for piece in range(first, stop):
        node = pieces.node[piece]
        weight_scale, centre, target_scale = frames.weight_scale[node], frames.centre[node], frames.target_scale[node]
        total_mass = total_moment = total_square = fine_mass = fine_moment = 0
        for entry in range(pieces.start[piece], pieces.stop[piece]):
            share = 1.0 if weight is None else weights[entry]
            amount, product, square = fixed_point(share, targets[entry], weight_scale, centre, target_scale)
            whole = 1
            if weight is not None:
                masses[entry] = whole = max(1, int64(amount))
                fine_mass += int64(lost(amount, whole))
            moments[entry] = int64(product)
            total_mass += whole
            total_moment += int64(product)
            total_square += int64(square)
            fine_moment += int64(lost(product, int64(product)))
        sums[piece, 0], sums[piece, 1] = total_mass, total_moment
        extras[piece, 0], extras[piece, 1], extras[piece, 2] = total_square, fine_mass, fine_moment
