"""The candidates of a nominal feature, as split/candidates.py orders them, and the branches of the one that wins.

A *cell* holds the sums of one of the node's categories. After the last come those of the rare pool, and of them all.
"""

from jaxtree.kernels.numba.absolute import sum_of_ranks
from jaxtree.kernels.numba.cuts import BY_BIN, POOLED, SINGLE, SORTED, WHOLE, family_of, pack, position_of
from jaxtree.kernels.numba.intrinsics import Pointer, lowest_bit, pointer, stay_apart
from jaxtree.kernels.numba.jit import helper, subroutine
from jaxtree.kernels.numba.ordering import sort_by_keys
from jaxtree.kernels.numba.state import Open, Tile, Workspace
from jaxtree.kernels.numba.structs import address_of, call, item, step
from jaxtree.kernels.numba.tiles import (
    C45,
    add_listing,
    left_of,
    list_ordered,
    mass_of,
    with_missing_twins,
    write_missing_alone,
)
from jaxtree.portable import as_float
from jaxtree.split.candidates import (
    EXHAUSTIVE_CATEGORIES,
    MISSING_RIGHT,
    MULTIWAY,
    ONEHOT,
    ORDERINGS,
    RARE_ROWS,
    charge,
)
from jaxtree.split.gains import newton_term

BOUND_MARGIN = 1e-6  # far above both rounding and the tolerance of a tie


@step
def list_categories(work: Workspace, owner: Workspace, node: Open, place: int, count: int, has_missing: int) -> int:
    """From the running sums of `count` categories at the tile's end."""
    tile = work.tile
    feature = owner.search.features[place]
    method = work.rules.method[feature]
    rate = work.rules.charge_rate[feature]
    known = _take_cells(work, count)
    if method == MULTIWAY:
        _list_branches(work, owner, node, place, count, has_missing)
        return 0
    if rate > 0:
        call(work.steps.score, work, node, 0)  # for the node's cost and chance
        list_ordered(work, node, place, BY_BIN, count, has_missing != 0)
    if method == ONEHOT and count > 1:
        for cell in range(count):
            _write(tile, tile.size + cell, _cell(work, cell), -1, pack(SINGLE, cell, 0))
        _take_in(tile, place, count, known, has_missing, 0.0)
    elif count > 1:
        _list_subsets(work, place, count, known, has_missing, SORTED, rate)
        if rate > 0:
            _list_subsets(work, place, count, known, has_missing, POOLED, rate)
    if has_missing and not rate:
        add_listing(tile, place, write_missing_alone(tile, tile.size, WHOLE, known, 1), 0.0)
    return 0


@step
def name_categories(work: Workspace, node: Open, cut: int) -> int:
    """Record the node's categories, whose running sums are in the tile, and the branch that the cut gives each."""
    kept = item(work.tree.nodes, node.number)
    scratch = work.scratch
    count = kept.n_categories
    family = family_of(cut)
    position = position_of(cut)
    _take_cells(work, count)
    category = pointer(work.tree.category, kept.first_category)
    branch = pointer(work.tree.branch, kept.first_category)
    is_multiway = work.rules.method[kept.feature] == MULTIWAY
    for cell in range(count):
        category[cell] = scratch.cell_bins[cell]
        branch[cell] = cell if is_multiway else int(family == SINGLE and cell != position)
    if family in (SINGLE, WHOLE):
        return 0
    n_groups = _list_groups(work, count, family >= POOLED)
    is_exhaustive = _is_exhaustive(work, n_groups)
    if not is_exhaustive:
        _sort_groups(work, n_groups, _leading_channel(work, family % ORDERINGS))
    for group in range(n_groups):
        is_right = not (position >> group) & 1 if is_exhaustive else group > position
        if scratch.order[group] < count:
            branch[scratch.order[group]] = is_right
            continue
        for cell in range(count):
            if _is_rare(work, cell):
                branch[cell] = is_right
    return 0


@helper
def _cell(work: Workspace, cell: int) -> Pointer:
    return pointer(work.scratch.cell_sums, cell * work.tile.n_channels)


@subroutine
def _take_cells(work: Workspace, count: int) -> Pointer:
    """Returns the sums of them all."""
    stay_apart()
    tile = work.tile
    stride, cells = tile.n_channels, work.scratch.cell_sums
    for channel in range(stride):
        running = pointer(left_of(tile, channel), tile.size)
        before = 0
        for cell in range(count):
            cells[cell * stride + channel] = running[cell] - before
            before = running[cell]
        cells[(count + 1) * stride + channel] = before
    for cell in range(count):
        work.scratch.cell_bins[cell] = position_of(tile.cuts[tile.size + cell])
    return _cell(work, count + 1)


@helper
def _write(tile: Tile, at: int, sums: Pointer, base: int, cut: int) -> None:
    """A candidate of these sums, plus those of the candidate `base` unless that is -1."""
    tile.cuts[at] = cut
    for channel in range(tile.n_channels):
        left = left_of(tile, channel)
        left[at] = sums[channel] + (left[base] if base >= 0 else 0)


@subroutine
def _take_in(tile: Tile, place: int, count: int, known: Pointer, has_missing: int, price: float) -> None:
    stay_apart()
    add_listing(tile, place, with_missing_twins(tile, count, known, 1) if has_missing else tile.size + count, price)


@helper
def _list_branches(work: Workspace, owner: Workspace, node: Open, place: int, count: int, has_missing: int) -> None:
    """A multiway split has the tile to itself."""
    tile = work.tile
    if tile.size:
        call(work.steps.judge, work, owner, node)
    known = _cell(work, count + 1)
    missing = _cell(work, count)
    for channel in range(tile.n_channels):
        missing[channel] = tile.totals[channel] - known[channel]
        if work.rules.choice == C45:
            tile.totals[channel] = known[channel]
    n_branches = count + (has_missing != 0 and work.rules.choice != C45)
    if n_branches > 1:
        for cell in range(n_branches):
            _write(tile, cell, _cell(work, cell), -1, pack(WHOLE, 0, MISSING_RIGHT * has_missing))
        add_listing(tile, place, n_branches, 0.0)
        tile.is_one_sided = True
        call(work.steps.judge, work, owner, node)


@subroutine
def _list_subsets(
    work: Workspace, place: int, count: int, known: Pointer, has_missing: int, family: int, rate: float
) -> None:
    stay_apart()
    tile, order = work.tile, work.scratch.order
    n_groups = _list_groups(work, count, family == POOLED)
    price = charge(rate, n_groups, tile.chance) if rate > 0 else 0.0
    if n_groups < 2 or (family == POOLED and n_groups == count) or _is_hopeless(work, n_groups, known, price):
        return
    if _is_exhaustive(work, n_groups):
        n_sides = (1 << (n_groups - 1)) - 1
        for mask in range(1, n_sides + 1):
            rest = mask & (mask - 1)
            base = tile.size + rest - 1 if rest else -1
            _write(tile, tile.size + mask - 1, _cell(work, order[lowest_bit(mask)]), base, pack(family, mask, 0))
        _take_in(tile, place, n_sides, known, has_missing, price)
        return
    for ordering in range(min(_count_classes(work), ORDERINGS) if _count_classes(work) > 2 else 1):
        _sort_groups(work, n_groups, _leading_channel(work, ordering))
        for channel in range(tile.n_channels):
            left = pointer(left_of(tile, channel), tile.size)
            sums = pointer(_cell(work, 0), channel)
            stride = tile.n_channels
            total = 0
            for group in range(n_groups - 1):
                total += sums[order[group] * stride]
                left[group] = total
        for group in range(n_groups - 1):
            tile.cuts[tile.size + group] = pack(family + ordering, group, 0)
        _take_in(tile, place, n_groups - 1, known, has_missing, price)


@helper
def _is_hopeless(work: Workspace, n_groups: int, known: Pointer, price: float) -> bool:
    """Whether no subset of the groups can pay this price and win, so that they need not be sorted."""
    tile = work.tile
    if price <= 0:
        return False
    if not work.rules.count_bits or work.steps.forbid_disorder:
        return price >= tile.cost and work.rules.is_bounded != 0
    # Under Newton's objective none gains more than a branch for each group would, were there no penalty.
    terms = _unpenalised_term(work, tile.totals[0] - known[0], tile.totals[1] - known[1])
    for group in range(n_groups):
        sums = _cell(work, work.scratch.order[group])
        terms += _unpenalised_term(work, sums[0], sums[1])
    return terms * (1 + BOUND_MARGIN) - tile.cost - price < max(tile.record, 0.0)


@helper
def _unpenalised_term(work: Workspace, mass: int, moment: int) -> float:
    return newton_term(as_float(max(mass >> work.rules.count_bits, 1)), as_float(moment), 0.0)


@helper
def _is_rare(work: Workspace, cell: int) -> bool:
    sums = _cell(work, cell)
    rules = work.rules
    if rules.counts_rows:
        return sums[work.tile.n_live] < RARE_ROWS
    if rules.count_bits:
        return sums[0] & ((1 << rules.count_bits) - 1) < RARE_ROWS
    return mass_of(work, sums, 1) < RARE_ROWS


@subroutine
def _list_groups(work: Workspace, count: int, pools: bool) -> int:
    """List the cells in `scratch.order`, the rare ones as the pool if asked. Returns how many that makes."""
    stay_apart()
    order = work.scratch.order
    pool = _cell(work, count)
    for channel in range(work.tile.n_channels):
        pool[channel] = 0
    n_groups = 0
    for cell in range(count):
        if pools and _is_rare(work, cell):
            for channel in range(work.tile.n_channels):
                pool[channel] += _cell(work, cell)[channel]
        else:
            order[n_groups] = cell
            n_groups += 1
    order[n_groups] = count
    return n_groups + (n_groups < count)


@helper
def _has_ranks(work: Workspace) -> bool:
    return work.rules.n_classes > 0 and address_of(work.rules.values) != 0


@helper
def _count_classes(work: Workspace) -> int:
    """That the node has. One target counts as none, and several as many."""
    if work.rules.n_columns:
        return ORDERINGS
    if _has_ranks(work):
        return 0
    count = 0
    for channel in range(work.tile.n_live if work.rules.n_classes else 0):
        count += work.tile.totals[channel] > 0
    return count


@helper
def _is_exhaustive(work: Workspace, n_groups: int) -> bool:
    return n_groups <= EXHAUSTIVE_CATEGORIES and _count_classes(work) > 2


@helper
def _leading_channel(work: Workspace, ordering: int) -> int:
    """The class that `ordering` others outweigh, or come before at the same weight. In regression, the moment."""
    if not work.rules.n_classes:
        return 1 + ordering % max(work.rules.n_columns, 1)
    totals = work.tile.totals
    leader = -1
    for _ in range(ordering + 1):
        before = leader
        leader = -1
        for channel in range(work.tile.n_live):
            follows = before < 0 or (-totals[channel], channel) > (-totals[before], before)
            if follows and (leader < 0 or totals[channel] > totals[leader]):
                leader = channel
    return leader


@subroutine
def _sort_groups(work: Workspace, n_groups: int, channel: int) -> None:
    stay_apart()
    order, keys = work.scratch.order, work.scratch.keys
    for group in range(n_groups):
        sums = _cell(work, order[group])
        part = sum_of_ranks(work, sums) if _has_ranks(work) else sums[channel]
        keys[order[group]] = as_float(part) / mass_of(work, sums, 1)
    sort_by_keys(keys, order, n_groups, work.scratch.sorting)
