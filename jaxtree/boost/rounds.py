"""Rounds of boosting. Each grows a tree for each score, on the gradients that the rounds before it left."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxtree.boost import passes, sampling
from jaxtree.boost.baseline import baseline_of
from jaxtree.boost.fixed_point import Shrinkage, newton_for
from jaxtree.boost.gradients import Diverged, Gradients, check_values
from jaxtree.boost.losses import Loss, Pointwise, Softmax
from jaxtree.boost.quantiles import node_quantiles
from jaxtree.boost.replay import RowSource
from jaxtree.boost.scores import Examples
from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.assemble import assemble_all
from jaxtree.grow.settings import make_task
from jaxtree.hashing import mix
from jaxtree.kernels import engine_for
from jaxtree.kernels.interface import Grower, Grown, Sample
from jaxtree.kernels.numba.traverse import descend
from jaxtree.predict import add_scores, focused
from jaxtree.runtime.devices import Placement
from jaxtree.runtime.memory import frozen
from jaxtree.runtime.threads import Workers
from jaxtree.split.policy import Policy
from jaxtree.split.scales import Scale
from jaxtree.tree import Tree

PENDING_TREES = 128  # that are assembled together


class BoostingPlan(NamedTuple):
    loss: Loss
    policy: Policy
    learning_rate: float
    l2: float
    subsample: float
    seed: int


class Rounds:
    """On the host, through any engine's `Grower`."""

    def __init__(
        self, plan: BoostingPlan, data: BinnedDataset, examples: Examples, placement: Placement, workers: Workers
    ) -> None:
        self._plan = plan
        self._data = data
        self._workers = workers
        has_weights = any(data.processes.gather(examples.has_weights))
        self._newton = newton_for(data.total_rows, plan.l2, None if has_weights else plan.loss.hessian_bits)
        self._rows = Gradients(plan.loss, examples, self._newton, workers, data.processes)
        self._task = make_task(data, self._newton, plan.policy, self._rows.amounts)
        self._engine = engine_for(data, placement)
        least_hessian = float(plan.policy.limits.min_weight_leaf)
        self._shrinkage = Shrinkage(plan.learning_rate, plan.l2, least_hessian, plan.loss.largest_value)
        self._counts = None if examples.weight is None or examples.weight.all() else examples.weight > 0
        self._counted = None if self._counts is None else np.flatnonzero(self._counts).astype(np.uint32)
        self.count = 0
        self._losses: dict[int, Any] = {}
        self._trees: list[Tree] = []
        self._pending: list[tuple[Grown, np.ndarray]] = []

    def find_baseline(self) -> np.ndarray:
        return baseline_of(self._rows)

    def start(self, baseline: np.ndarray, trees: Sequence[Tree], source: RowSource) -> None:
        """From the scores that these give."""
        self._trees = list(trees)
        self.count = len(trees) // len(baseline)
        scores = self._rows.scores
        scores[:] = baseline[:, None]
        if trees:
            rows = np.arange(len(self._data)) if self._counted is None else self._counted
            resumed = scores[:, rows].copy()
            add_scores(trees, source(rows), resumed, self._workers)
            scores[:, rows] = resumed
        elif not isinstance(self._plan.loss, Pointwise | Softmax):
            self._require_curvature()

    def grow(self) -> None:
        """One more round."""
        self._grow(self._seeds(self.count))
        self.count += 1

    def note_loss(self) -> None:
        """Keep the present training loss for `loss_after`."""
        if self.count not in self._losses:
            self._losses[self.count] = self._total_loss()

    def loss_after(self, n_rounds: int) -> float:
        return self._losses[n_rounds] / self._rows.total_weight

    def trees_after(self, n_rounds: int) -> list[Tree]:
        return self.trees[: n_rounds * self._plan.loss.n_scores]

    @property
    def trees(self) -> list[Tree]:
        self._assemble()
        return self._trees

    def _grow(self, seeds: list[int]) -> None:
        drawn, left_out = self._draw(seeds[-1])
        self._rows.begin_round()
        for index in range(self._plan.loss.n_scores):
            scale = self._rows.quantise(index)
            (grown,) = self._grower.grow([Sample(drawn, None, seeds[index], scale)])
            leaf = frozen(self._grower.leaf_of_row())
            values = self._values(index, grown, leaf, scale)
            self._keep(grown, values[1:])
            self._rows.move(index, leaf if left_out is None else self._with_leaves_of(left_out, leaf), values)

    def _total_loss(self) -> Any:
        return self._rows.total_loss()

    @cached_property
    def _grower(self) -> Grower:
        return self._engine.begin(self._task, self._workers)

    def _keep(self, grown: Grown, values: np.ndarray) -> None:
        self._pending.append((grown, values))
        if len(self._pending) >= PENDING_TREES:
            self._assemble()

    def _assemble(self) -> None:
        if self._pending:
            grown, values = zip(*self._pending, strict=True)
            self._trees += assemble_all(grown, self._task, self._data, np.concatenate(values)[:, None])
            self._pending.clear()

    def _seeds(self, number: int) -> list[int]:
        """One for each tree of a round, and one for its rows."""
        plan = self._plan
        if plan.subsample == 1 and not plan.policy.is_random:
            return [0] * (plan.loss.n_scores + 1)
        return (mix(mix(plan.seed, number), np.arange(plan.loss.n_scores + 1)) >> 1).tolist()

    def _draw(self, seed: int) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The rows of a round's sample, and the training rows that it leaves out."""
        if self._plan.subsample == 1:
            return self._counted, None
        is_drawn = sampling.draw(self._plan.subsample, seed, self._data.own_rows)
        counts = True if self._counts is None else self._counts
        drawn = np.flatnonzero(is_drawn & counts).astype(np.uint32)
        if not any(self._data.processes.gather(len(drawn))):
            return self._counted, None
        return drawn, np.flatnonzero(~is_drawn & counts)

    def _with_leaves_of(self, rows: np.ndarray, leaf: np.ndarray) -> np.ndarray:
        (tree,), table = focused(self.trees[-1:], self._data.as_table(rows))
        leaf = leaf.copy()

        def place(block: slice) -> None:
            leaf[rows[block]] = descend(tree, table.read(block))

        self._workers.map(place, table.blocks())
        return frozen(leaf)

    def _values(self, index: int, grown: Grown, leaf: np.ndarray, scale: Scale) -> np.ndarray:
        """What each node adds to its score, after a 0 for NO_LEAF."""
        values = np.zeros(1 + len(grown.totals.rows))
        if self._plan.loss.quantile is None:
            self._fill_steps(index, grown, leaf, scale, values[1:])
        else:
            values[1:] = self._plan.learning_rate * node_quantiles(self._rows, grown, leaf, self._plan.policy.monotonic)
        return check_values(values)

    def _fill_steps(self, index: int, grown: Grown, leaf: np.ndarray, scale: Scale, values: np.ndarray) -> None:
        totals, count_bits = grown.totals, self._newton.count_bits
        terms = count_bits, self._plan.loss.usual_step * scale.target_scale, self._newton.has_unit_hessians
        if passes.has_coarse_leaf(grown.splits.n_branches, totals.rows, totals.sums, terms):
            fine = self._rows.remainders(index, leaf, len(values))
        else:
            fine = np.zeros((len(values), 2), np.int64)
        bounds = np.empty((len(values), 2))
        bounds[:, 0] = totals.floor
        bounds[:, 1] = totals.ceiling
        units = scale.weight_scale, scale.target_scale, count_bits
        passes.fill_values(totals.sums, fine, bounds, *units, tuple(self._shrinkage), values)

    def _require_curvature(self) -> None:
        self._rows.begin_round()
        derivatives = np.array([self._rows.mean_derivatives(index) for index in range(self._plan.loss.n_scores)])
        if np.isnan(derivatives).any():
            raise Diverged
        if derivatives[:, 1].max() * self._rows.n_rows < self._shrinkage.least_hessian and not self._plan.l2:
            raise ValueError(
                "The hessian of the loss is zero or nearly so on every row, so no Newton step can be taken. Use a "
                'smooth loss on the scale of y, or the built-in "absolute_error" or "quantile".'
            )
