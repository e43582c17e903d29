"""Rounds whose scores and gradients stay on the devices. Only finished trees come back, a few rounds later."""

from collections import deque
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxtree.boost.gradients import check_scale, check_values
from jaxtree.boost.programs import DeviceExamples, Outcome, Sampling, Setting, boost_round, on_devices, total_loss
from jaxtree.boost.quantiles import with_inner_nodes
from jaxtree.boost.replay import RowSource
from jaxtree.boost.rounds import BoostingPlan, Rounds
from jaxtree.boost.routing import Edges, can_route
from jaxtree.boost.scores import Examples
from jaxtree.data.dataset import BinnedDataset
from jaxtree.hashing import hash_limit
from jaxtree.kernels.xla.engine import XlaEngine, on_host, wait
from jaxtree.kernels.xla.plan import make_plan, most_nodes
from jaxtree.kernels.xla.strategy import size_class
from jaxtree.runtime.devices import Placement
from jaxtree.runtime.programs import Program
from jaxtree.runtime.threads import Workers
from jaxtree.split.candidates import ORDERED
from jaxtree.split.scales import Scale
from jaxtree.tree import Tree

ROUNDS_AHEAD = 3  # that the host has started and not fetched, so that a device always has work
ROUND_BYTES = 1 << 27  # the most that a round's trees may need, at their largest
LEAST_NODES = 1 << 10  # so that small trees share a program


class DeviceRounds(Rounds):
    """Shapes are fixed for the largest tree that the limits allow, so none has to be grown again.

    Where that is too large, or the host is needed for every row, the rounds are those of `Rounds`.
    """

    def __init__(
        self, plan: BoostingPlan, data: BinnedDataset, examples: Examples, placement: Placement, workers: Workers
    ) -> None:
        super().__init__(plan, data, examples, placement, workers)
        self._started: deque[Outcome] = deque()
        self._setting = None if self._needs_host() else self._fixed_setting()

    def start(self, baseline: np.ndarray, trees: Sequence[Tree], source: RowSource) -> None:
        super().start(baseline, trees, source)
        if self._setting:
            put = self._xla.sharding.put
            examples = self._rows.examples
            weight = put(examples.weight) if examples.has_weights else None
            self._sampling = self._sampling_on_devices()
            own = self._data.own_rows
            number = put(np.arange(own.start, own.stop, dtype=np.uint32)) if self._sampling else None
            self._examples = DeviceExamples(put(examples.target), weight, put(examples.counts), number)
            self._scores = put(self._rows.scores.T)

    def loss_after(self, n_rounds: int) -> float:
        self._losses[n_rounds] = float(wait(self._losses[n_rounds]))
        return super().loss_after(n_rounds)

    @property
    def trees(self) -> list[Tree]:
        self._fetch(0)
        return super().trees

    def _grow(self, seeds: list[int]) -> None:
        if not self._setting:
            super()._grow(seeds)
            return
        arguments = self._facts, self._xla.bins, self._examples, self._scores, np.array(seeds, np.uint64)
        self._scores, outcome = self._run(boost_round, *arguments, self._shrinkage, self._sampling)
        self._started.append(outcome)
        self._fetch(ROUNDS_AHEAD)

    def _total_loss(self) -> Any:
        return self._run(total_loss, self._examples, self._scores) if self._setting else super()._total_loss()

    @property
    def _xla(self) -> XlaEngine:
        assert isinstance(self._engine, XlaEngine)
        return self._engine

    def _needs_host(self) -> bool:
        """Quantiles are put in monotonic order there, a node at a time."""
        plan = self._plan
        if plan.loss.quantile is not None and plan.policy.monotonic is not None:
            return True
        return plan.subsample < 1 and not can_route(self._data.bins)

    def _sampling_on_devices(self) -> Sampling | None:
        if self._plan.subsample == 1:
            return None
        sampling = Sampling(hash_limit(self._plan.subsample), Edges.of(self._data.bins, self._xla.columns.n_features))
        return on_devices(None, sampling, on=self._xla.sharding.target)

    def _fixed_setting(self) -> Setting | None:
        task, engine = self._task, self._xla
        n_nodes = size_class(most_nodes(task, self._data.total_rows), LEAST_NODES, 2)
        growth, self._facts = make_plan(task, engine.columns, engine.strategy, n_nodes)
        n_categories = int(self._data.bins.missing[task.method != ORDERED].max(initial=0))
        capacity = growth.capacity._replace(categories=n_categories and size_class(n_categories, 16, 2) * n_nodes // 2)
        if capacity._replace(entries=0).n_bytes(self._newton) * self._plan.loss.n_scores > ROUND_BYTES:
            return None
        return Setting(growth._replace(capacity=capacity), self._plan.loss)

    def _run(self, program: Program, *arguments: Any) -> Any:
        return program(self._setting, *arguments, on=self._xla.sharding.target, hasty=self._xla.is_hasty)

    def _fetch(self, n_left: int) -> None:
        while len(self._started) > n_left:
            outcomes = wait(self._started.popleft())
            for index in range(self._plan.loss.n_scores):
                tree, values, scale, largest = jax.tree.map(itemgetter(index), outcomes)
                scale = check_scale(Scale(*map(float, scale)), largest.max())
                grown = on_host(tree, self._newton, scale)
                values = values[: tree.n_nodes].copy()
                if self._plan.loss.quantile is not None:
                    values = self._plan.learning_rate * with_inner_nodes(values, grown, None)
                self._keep(grown, check_values(values))
