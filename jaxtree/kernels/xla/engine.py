"""The host's side of the xla engine: it puts a dataset on the devices, runs growth.py, and fetches the trees."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxtree import ragged
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.matrices import NO_STEPS, DenseBins
from jaxtree.kernels.interface import Grown, Sample, Splits, Task
from jaxtree.kernels.xla import growth
from jaxtree.kernels.xla.arrays import padded
from jaxtree.kernels.xla.entries import LIFT, DeviceRows
from jaxtree.kernels.xla.growth import DeviceTree, State
from jaxtree.kernels.xla.measure import unlifted
from jaxtree.kernels.xla.plan import Capacity, ColumnLayout, make_plan
from jaxtree.kernels.xla.sharding import MOST_ENTRIES, OWN, SHARED, Sharding
from jaxtree.kernels.xla.strategy import size_class, strategy_for
from jaxtree.runtime.devices import free_bytes, is_local
from jaxtree.runtime.memory import free_memory
from jaxtree.runtime.programs import Program
from jaxtree.runtime.scopes import exact
from jaxtree.split.objectives import Mean, Means, Objective, Totals, Weighting
from jaxtree.split.scales import Scale

SMALL_FEATURES = 128
HASTY_CELLS = 1 << 17  # a table of up to so many takes longer to compile for than to grow

_STATE = State._make(OWN if name == "own" else SHARED for name in State._fields)
begin = Program(growth.begin, takes=(SHARED, OWN, OWN), gives=_STATE)
advance = Program(growth.advance, takes=(SHARED, OWN, _STATE, SHARED, SHARED, SHARED), gives=_STATE, donates=(2,))
finish = Program(growth.finish, takes=(_STATE,), gives=(SHARED, OWN))


class XlaEngine:
    """Where the devices span processes, each must make the same calls in the same order."""

    def __init__(self, data: BinnedDataset, devices: Sequence[jax.Device]) -> None:
        n_rows, n_features = data.shape
        self.n_rows = n_rows
        self.devices = devices
        self.processes = data.processes
        self.strategy = strategy_for(devices[0].platform)
        self.sharding = Sharding(devices, n_rows, data.processes, self.strategy)
        height = self.sharding.height
        is_small = height <= self.strategy.small_rows and n_features <= SMALL_FEATURES
        self.is_hasty = height * n_features <= HASTY_CELLS

        bins = data.bins
        dense = data.dense
        place = bins.place
        step_place = np.full(n_features, NO_STEPS)
        step_place[bins.stepped] = np.arange(len(bins.stepped))
        width = size_class(n_features, 16, 8) if is_small else n_features
        if is_small:
            place = ~bins.side_by_side
            dense = _in_shared_shapes(dense, width)
        self.columns = ColumnLayout(
            place, step_place, bins.missing, data.has_missing, height, width, len(devices), is_small
        )
        self.bins = DenseBins(*(self.sharding.put(matrix) if matrix.shape[1] else None for matrix in dense))

    def begin(self, task: Task, workers: Any = None) -> "XlaGrower":
        return XlaGrower(self, task)


class XlaGrower:
    def __init__(self, engine: XlaEngine, task: Task) -> None:
        self._engine = engine
        self._task = task
        self._plan, self._facts = make_plan(task, engine.columns, engine.strategy)
        self._leaf_of_row: Any = None

    def grow(self, samples: Sequence[Sample], on_nodes: Callable[[int], None] = lambda _: None) -> list[Grown]:
        target = self._task.target * LIFT if isinstance(self._task.objective, Mean | Means) else self._task.target
        rows = DeviceRows(self._engine.bins, self._engine.sharding.put(target))
        return [self._grow(rows, sample, on_nodes) for sample in samples]

    def leaf_of_row(self) -> np.ndarray:
        return self._engine.sharding.fetch(self._leaf_of_row)

    def _grow(self, rows: DeviceRows, sample: Sample, on_nodes: Callable[[int], None]) -> Grown:
        """Shapes are fixed before the tree is known. The rare one that outgrows them starts again with larger ones."""
        columns = self._engine.columns
        levels_per_call = max(1, self._plan.strategy.call_cells // (columns.n_rows * columns.n_features))
        sampled = self._sampled(sample)
        seed_and_scale = np.uint64(sample.seed), Scale(*map(np.float64, sample.scale))
        state = self._run(begin, self._facts, *sampled)
        n_told = stop_depth = 0
        while True:
            stop_depth += levels_per_call
            state = self._run(advance, self._facts, rows, state, *seed_and_scale, np.int64(stop_depth))
            n_done, needed = wait((state.growth.n_done, state.needed))
            if np.greater(needed, self._plan.capacity).any():
                del state
                self._enlarge(needed)
                state = self._run(begin, self._facts, *sampled)
                stop_depth = 0
                continue
            on_nodes(max(int(n_done) - n_told, 0))
            n_told = max(int(n_done), n_told)
            if n_done == needed.nodes:
                tree, self._leaf_of_row = self._run(finish, state)
                return on_host(wait(tree), self._task.objective, sample.scale)

    def _run(self, program: Program, *arguments: Any) -> Any:
        return program(self._plan, *arguments, on=self._engine.sharding.target, hasty=self._engine.is_hasty)

    def _sampled(self, sample: Sample) -> tuple[Any, Any]:
        """For each row, whether it is in the sample, and its weight."""
        n_rows, sharding = self._engine.n_rows, self._engine.sharding
        chosen = slice(None) if sample.rows is None else sample.rows
        is_sampled = np.zeros(n_rows, bool)
        is_sampled[chosen] = True
        weighting = self._task.objective.weighting
        if weighting is Weighting.EQUAL:
            return sharding.put(is_sampled), None
        weight = np.zeros(n_rows, float if weighting is Weighting.REAL else np.int32)
        weight[chosen] = sample.row_weights(n_rows) * (LIFT if weighting is Weighting.REAL else 1)
        return sharding.put(is_sampled), sharding.put(weight)

    def _enlarge(self, needed: Capacity) -> None:
        pairs = zip(needed, self._plan.capacity, strict=True)
        capacity = Capacity(*(size_class(int(need), most) for need, most in pairs))
        n_bytes = capacity.n_bytes(self._task.objective)
        free = min(self._engine.processes.gather(_free_on_each(self._engine.devices)))
        if n_bytes > free or max(capacity) > 2 * MOST_ENTRIES:
            raise MemoryError(
                f"A tree of {needed.nodes:,} nodes or more, with {max(needed.entries, self._engine.n_rows):,} rows "
                f"and parts of rows in one level, would take {n_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is "
                "free. Lower max_depth, or ask for larger leaves."
            )
        self._plan = self._plan._replace(capacity=capacity)


def wait(results: Any) -> Any:
    """SHARED results as NumPy arrays. Nothing else comes to the host while a tree grows."""
    with exact():
        return jax.device_get(results)


def on_host(tree: DeviceTree, objective: Objective, scale: Scale) -> Grown:
    """From a fetched tree, and the sample's scale."""
    totals, tests = jax.tree.map(lambda field: field[: tree.n_nodes].copy(), (tree.totals, tree.tests))
    totals = totals._replace(sums=totals.sums.astype(np.int64, copy=False))
    if objective.is_scaled:
        totals = unlifted(totals)
    usual = Totals(0, 0, 0, 0, 0, 0.0, 0.0, *scale, -np.inf, np.inf)
    totals = Totals(*(other if field is None else field for field, other in zip(totals, usual, strict=True)))
    listed = ragged.ranges(tests.first_category, tests.n_categories)
    categories = (field[listed] for field in tree.categories or np.empty((2, 0), np.int32))
    return Grown(totals, Splits(*(field.astype(np.int64) for field in tests[:6]), *categories))


def _in_shared_shapes(dense: DenseBins, width: int) -> DenseBins:
    """All the columns as wide ones, so that the programs of one small table serve many others."""
    with exact():
        narrow, wide, steps = map(np.asarray, dense)
    wide = padded(np.hstack([narrow, wide], dtype=np.uint32), width, axis=1)
    return DenseBins(narrow[:, :0], wide, padded(steps, width, axis=1) if steps.shape[1] else steps)


def _free_on_each(devices: Sequence[jax.Device]) -> int:
    """In bytes. CPU devices share the host's memory."""
    local = list(filter(is_local, devices))
    free = free_bytes(local[0])
    return free_memory() // len(local) if free is None else free
