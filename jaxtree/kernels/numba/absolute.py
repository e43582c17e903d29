"""The scorer of absolute error, for the objectives `Ranks` and `Means`."""

from jaxtree.kernels.numba.entries import carries
from jaxtree.kernels.numba.intrinsics import Pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.scorers import allowed, spare_of, weight_of_a_row
from jaxtree.kernels.numba.state import COLUMNS, Open, Workspace
from jaxtree.kernels.numba.structs import address_of, like, step
from jaxtree.kernels.numba.tiles import left_of
from jaxtree.portable import as_float
from jaxtree.split.gains import median_cost, median_gain
from jaxtree.split.objectives import step_of


@helper
def sum_of_ranks(work: Workspace, sums: Pointer) -> int:
    """Of sums that have the tile's channels."""
    total = 0
    for channel in range(work.tile.n_live):
        total += work.tile.channels[channel] * (sums[channel] >> work.rules.rank_shift)
    return total


@step
def score(work: Workspace, node: Open, count: int) -> int:
    """From the weight at or below each value: a running sum of the ranks, or a column's moment."""
    tile, values = work.tile, work.rules.values
    found = tile.gains
    is_one_sided = tile.is_one_sided != 0
    has_columns = carries(work, COLUMNS)
    first = 1 if has_columns else 0
    stride = step_of(node.totals, node.unit) / node.totals.target_scale if has_columns else 1.0
    masses = like(tile.left, address_of(spare_of(tile, 0)))
    below = like(tile.left, address_of(spare_of(tile, 1)))
    for at in range(count):
        masses[at] = below[at] = found[at] = 0
    mass = 0
    for channel in range(1 if has_columns else tile.n_live):
        mass += tile.totals[channel]
        left = left_of(tile, channel)
        for at in range(count):
            masses[at] += left[at]

    cost, all_below = 0.0, 0
    for channel in range(first, tile.n_live - 1):
        left = left_of(tile, channel)
        all_below = tile.totals[channel] + (0 if has_columns else all_below)
        spacing = max(values[tile.channels[channel + 1] - first] - values[tile.channels[channel] - first], 0.0)
        cost += spacing * median_cost(stride * as_float(all_below), as_float(mass))
        is_under = 2 * stride * as_float(all_below) < as_float(mass)
        for at in range(count):
            below[at] = own = left[at] + (0 if has_columns else below[at])
            on_left = median_gain(stride * as_float(own), as_float(masses[at]), is_under)
            on_right = median_gain(stride * as_float(all_below - own), as_float(mass - masses[at]), is_under)
            found[at] += spacing * (on_left if is_one_sided else on_left + on_right)
    tile.cost = cost
    if work.rules.is_charged:
        tile.chance = weight_of_a_row(work, node, cost)
    least = tile.least_mass
    for at in range(count):
        found[at] = allowed(found[at], 0.0, as_float(masses[at]), as_float(mass - masses[at]), least, is_one_sided)
    return 0
