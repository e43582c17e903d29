"""Rounds of boosting. Each grows a tree for each score, on the gradients that the rounds before it left."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxtree.boost import sampling
from jaxtree.boost.baseline import baseline_of
from jaxtree.boost.fitter import Fitter
from jaxtree.boost.fixed_point import Shrinkage, newton_for
from jaxtree.boost.gradients import Diverged, Gradients
from jaxtree.boost.losses import Loss, Pointwise, Softmax
from jaxtree.boost.replay import RowSource
from jaxtree.boost.scores import Examples
from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.assemble import assemble_all
from jaxtree.grow.forest import SIDE_BY_SIDE_ROWS
from jaxtree.grow.settings import make_task
from jaxtree.hashing import mix
from jaxtree.kernels import engine_for
from jaxtree.kernels.interface import Grown, Sample
from jaxtree.predict import add_scores
from jaxtree.runtime.devices import Placement
from jaxtree.runtime.threads import ONE_THREAD, Workers
from jaxtree.split.policy import Policy
from jaxtree.tree import Tree

LEAST_ROWS_IN_WORDS = 1 << 13  # a smaller table would gain no speed from fewer bits
PENDING_TREES = 128  # that are assembled together
SIDE_BY_SIDE_CELLS = 1 << 13  # on a smaller table most of a tree's time is Python's, which threads cannot share
SHARED_ROWS = 1 << 17  # threads that share a tree of fewer mostly wait
SHARING_EFFICIENCY = 0.8  # and with more, they are about this busy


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
        self._placement = placement
        self._workers = workers
        n_trained = sum(data.processes.gather(int(np.count_nonzero(examples.counts))))
        needs_all_bits = examples.has_weights or n_trained < LEAST_ROWS_IN_WORDS
        self._newton = newton_for(data.total_rows, plan.l2, None if needs_all_bits else plan.loss.hessian_bits)
        in_words = self._newton.fits_in_words and placement.kernel == "numba"
        self._rows = Gradients(plan.loss, examples, self._newton, in_words, workers, data.processes)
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
        idle = list(self._fitters)

        def fit(index: int) -> tuple[Grown, np.ndarray]:
            fitter = idle.pop()
            try:
                return fitter.fit(index, Sample(drawn, None, seeds[index]), left_out)
            finally:
                idle.append(fitter)

        workers = self._workers if len(idle) > 1 else ONE_THREAD
        for grown, values in workers.map(fit, range(self._plan.loss.n_scores)):
            self._keep(grown, values)

    def _total_loss(self) -> Any:
        return self._rows.total_loss()

    @cached_property
    def _fitters(self) -> list[Fitter]:
        """One that has all the threads, or one for each thread."""
        count = self._count_side_by_side()
        shares = [self._rows] if count == 1 else self._rows.for_threads(count)
        return [Fitter(rows, self._task, self._data, self._engine, self._shrinkage) for rows in shares]

    def _count_side_by_side(self) -> int:
        """Threads that share a tree wait for one another, and those with trees of their own wait for the last."""
        n_rows, n_scores = len(self._data), self._plan.loss.n_scores
        count = min(self._workers.count, n_scores)
        is_allowed = self._placement.kernel == "numba" and count * n_rows <= SIDE_BY_SIDE_ROWS
        if not is_allowed or n_rows * len(self._task.method) < SIDE_BY_SIDE_CELLS:
            return 1
        busy_share = n_scores / (math.ceil(n_scores / count) * self._workers.count)
        return count if busy_share >= SHARING_EFFICIENCY or n_rows < SHARED_ROWS else 1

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
