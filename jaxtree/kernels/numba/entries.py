"""What entries carry, and what each adds to the sums. A step's variant makes every `carries` a constant."""

from typing import Any, NamedTuple

from numba import types

from jaxtree.kernels.numba.intrinsics import Pointer, add_pair, compress, int64, operation, pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.state import AMOUNTS, COLUMNS, COUNT, HELD_ADDENDS, LABEL, TARGET, WEIGHT, Open, Workspace
from jaxtree.kernels.numba.structs import address_of, like, step, variant_of
from jaxtree.kernels.numba.team import claim_near, entries_of
from jaxtree.portable import as_int
from jaxtree.split.objectives import from_word
from jaxtree.split.scales import to_fixed_point, whole_mass

LONG_SUMS = WEIGHT | TARGET | AMOUNTS | COLUMNS  # plain counts are summed as uint32, and the rest as int64


class Cargo(NamedTuple):
    """The entries' arrays and their node's scale, out of their structs so that a loop can hold them in registers."""

    row: Pointer
    label: Pointer
    count: Pointer  # type: ignore[assignment]
    weight: Pointer
    target: Pointer
    amounts: Pointer
    count_bits: int
    moment_shift: int
    weight_scale: float
    centre: float
    target_scale: float


class Addend(NamedTuple):
    channel: int
    mass: int
    moment: int  # with COLUMNS, the address of them all


@helper
def carries(work: Workspace, what: int) -> bool:
    return variant_of(work) & what != 0


@operation
def sums_at(_: Any, work: Any, address: Any) -> Any:
    sums = types.CPointer(types.int64 if work.variant & LONG_SUMS else types.uint32)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[1], context.get_value_type(sums))

    return sums(work, types.int64), emit


@helper
def cargo_of(work: Workspace, node: Open) -> Cargo:
    held = work.entries
    scale = node.totals.weight_scale, node.totals.centre, node.totals.target_scale
    packing = work.rules.count_bits, work.rules.moment_shift
    return Cargo(held.row, held.label, held.count, held.weight, held.target, held.amounts, *packing, *scale)


@helper
def amounts_of(cargo: Cargo, row: int) -> Pointer:
    return pointer(cargo.amounts, int64(row) << int64(not cargo.moment_shift))


@helper
def addend(work: Workspace, cargo: Cargo, entry: int, sign: int) -> Addend:
    if carries(work, AMOUNTS):
        held = amounts_of(cargo, cargo.row[entry])
        pair = from_word(held[0], cargo.count_bits, cargo.moment_shift) if cargo.moment_shift else (held[0], held[1])
        return Addend(0, sign * pair[0], sign * pair[1])
    weight = cargo.weight[entry] if carries(work, WEIGHT) else 1.0
    target = cargo.target[entry] if carries(work, TARGET) else 0.0
    exact_mass, moment, _ = to_fixed_point(weight, target, cargo)
    mass = int64(cargo.count[entry]) if carries(work, COUNT) else 1
    if carries(work, WEIGHT):
        mass = whole_mass(exact_mass)
    if carries(work, COLUMNS):
        return Addend(0, sign * mass, _hold_moments(work, cargo, entry, weight, sign))
    return Addend(int64(cargo.label[entry]) if carries(work, LABEL) else 0, sign * mass, sign * as_int(moment))


@helper
def columns_of(work: Workspace, row: int) -> Pointer:
    return pointer(work.entries.columns, int64(row) * work.rules.n_columns)


@helper
def _hold_moments(work: Workspace, cargo: Cargo, entry: int, weight: float, sign: int) -> int:
    n_columns = work.rules.n_columns
    targets = columns_of(work, cargo.row[entry])
    moments = pointer(work.scratch.moments, entry % HELD_ADDENDS * n_columns)
    for column in range(n_columns):
        moments[column] = sign * as_int(to_fixed_point(weight, targets[column], cargo)[1])
    return address_of(moments)


@helper
def _add_columns(work: Workspace, sums: Pointer, amounts: Addend) -> None:
    """In pairs, since a loop of the compiler's own vectors takes longer to start than a few columns take to add."""
    n_columns = work.rules.n_columns
    moments = like(work.scratch.moments, amounts.moment)
    add_pair(sums, amounts.mass, moments[0])
    for column in range(1, n_columns - 1, 2):
        add_pair(pointer(sums, 1 + column), moments[column], moments[column + 1])
    if n_columns % 2 == 0:
        sums[n_columns] += moments[n_columns - 1]


@helper
def live_addend(work: Workspace, cargo: Cargo, entry: int, live_of: Pointer) -> Addend:
    """For sums that have the tile's channels."""
    channel, mass, moment = addend(work, cargo, entry, 1)
    return Addend(live_of[channel] if carries(work, LABEL) else 0, mass, moment)


@helper
def add(work: Workspace, sums: Pointer, at: int, amounts: Addend, rows_channel: int, sign: int) -> None:
    """Add an entry to the bin whose channels begin `at`. `rows_channel` is 0 if there is none."""
    if carries(work, LABEL):
        pointer(sums, amounts.channel)[at] += amounts.mass
    elif carries(work, COLUMNS):
        _add_columns(work, pointer(sums, at), amounts)
    else:
        add_pair(pointer(sums, at), amounts.mass, amounts.moment)
    if carries(work, COUNT | WEIGHT) and rows_channel:
        sums[at + rows_channel] += sign


@helper
def carry(work: Workspace, cargo: Cargo, source: int, target: int) -> None:
    cargo.row[target] = cargo.row[source]
    if carries(work, LABEL):
        cargo.label[target] = cargo.label[source]
    if carries(work, COUNT):
        cargo.count[target] = cargo.count[source]
    if carries(work, WEIGHT):
        cargo.weight[target] = cargo.weight[source]
    if carries(work, TARGET):
        cargo.target[target] = cargo.target[source]


@helper
def carry_marked(work: Workspace, cargo: Cargo, source: int, bits: int, target: int) -> None:
    """Those of MARKS entries whose bit is set."""
    compress(pointer(cargo.row, source), bits, pointer(cargo.row, target))
    if carries(work, LABEL):
        compress(pointer(cargo.label, source), bits, pointer(cargo.label, target))
    if carries(work, COUNT):
        compress(pointer(cargo.count, source), bits, pointer(cargo.count, target))
    if carries(work, WEIGHT):
        compress(pointer(cargo.weight, source), bits, pointer(cargo.weight, target))
    if carries(work, TARGET):
        compress(pointer(cargo.target, source), bits, pointer(cargo.target, target))


@step
def load(work: Workspace, owner: Workspace, root: Open, _: int) -> int:
    """The root's entries, from the sample."""
    given = work.sample
    cargo = cargo_of(work, root)
    piece = claim_near(work, owner)
    while piece >= 0:
        low, high = entries_of(root, piece)
        _fill(cargo.row, given.row, low, high, 1)
        if carries(work, COUNT):
            _fill(cargo.count, given.count, low, high, 0)
        if carries(work, WEIGHT):
            _fill(cargo.weight, given.weight, low, high, 0)
        if carries(work, LABEL):
            _gather(cargo.label, given.label, given.row, low, high)
        if carries(work, TARGET):
            _gather(cargo.target, given.target, given.row, low, high)
        piece = claim_near(work, owner)
    return 0


@helper
def _fill(values: Pointer, given: Pointer, low: int, high: int, counts_up: int) -> None:
    """Where none are given, the rows are all of them in turn, and the weights are 1."""
    for entry in range(low, high):
        values[entry] = given[entry] if address_of(given) else (entry if counts_up else 1)


@helper
def _gather(values: Pointer, by_row: Pointer, rows: Pointer, low: int, high: int) -> None:
    for entry in range(low, high):
        values[entry] = by_row[int64(rows[entry]) if address_of(rows) else entry]
