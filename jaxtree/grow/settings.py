"""From what an estimator asks for to an engine's task."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.ranks import Ranking, affordable_values
from jaxtree.grow.several import columns_for
from jaxtree.kernels.interface import Sample, Task
from jaxtree.split.candidates import METHODS, ORDERED, SUBSET, charge_rate
from jaxtree.split.checks import check_criterion
from jaxtree.split.criteria import ABSOLUTE_ERROR, ENTROPY, Criterion
from jaxtree.split.gains import LN2
from jaxtree.split.objectives import Classes, Mean, Means, Objective, Ranks, Weighting
from jaxtree.split.policy import Choice, Policy


class Settings(NamedTuple):
    criterion: Criterion
    policy: Policy

    def limited(self, **limits: Any) -> "Settings":
        """With some of the policy's limits changed."""
        return self._replace(policy=replace(self.policy, limits=self.policy.limits._replace(**limits)))

    def task(self, data: BinnedDataset, samples: Sequence[Sample]) -> Task:
        weighting = self._weighting(data, samples)
        needs_rows = self.policy.limits.min_rows_leaf > 1 or _searches(data, self.policy)[1].any()
        counts_rows = bool(needs_rows) and weighting is not Weighting.EQUAL
        if data.target.n_outputs > 1:
            return self._of_several(data, weighting, counts_rows)
        if self.criterion == ABSOLUTE_ERROR:
            return self._of_ranks(data, weighting, counts_rows)
        if self.criterion.is_regression:
            check_criterion(self.criterion)
            return make_task(data, Mean(self.criterion, weighting, counts_rows), self.policy, data.target.values)
        classes, codes, _ = data.target.labels
        check_criterion(self.criterion, len(classes), self.policy.categorical_split)
        return make_task(data, Classes(self.criterion, len(classes), weighting, counts_rows), self.policy, codes)

    def _of_several(self, data: BinnedDataset, weighting: Weighting, counts_rows: bool) -> Task:
        """A gain is a sum over the outputs, and entropy's is in nats. An impurity is their mean, in bits."""
        self._refuse_constraints("with multiple outputs")
        matrix, values = columns_for(data, self.criterion, self._most_values(data))
        unit = data.target.n_outputs * (LN2 if self.criterion == ENTROPY else 1)
        policy = self.limited(min_decrease=self.policy.limits.min_decrease * unit).policy
        return make_task(data, Means(self.criterion, matrix.shape[1], weighting, counts_rows), policy, matrix, values)

    def _of_ranks(self, data: BinnedDataset, weighting: Weighting, counts_rows: bool) -> Task:
        self._refuse_constraints('with criterion="absolute_error"')
        ranking = Ranking.of(data.target.values, self._most_values(data), data.processes)
        values = ranking.padded_values()
        objective = Ranks(self.criterion, len(values), weighting, counts_rows)
        return make_task(data, objective, self.policy, ranking.ranks, values)

    def _most_values(self, data: BinnedDataset) -> int:
        return affordable_values(data.total_rows, self.policy.limits)

    def _refuse_constraints(self, case: str) -> None:
        if self.policy.monotonic is not None:
            raise ValueError(f"Monotonicity constraints are not supported {case}. Leave out monotonic_cst.")

    def _weighting(self, data: BinnedDataset, samples: Sequence[Sample]) -> Weighting:
        """The cheapest that holds the weights of every process."""
        if self.policy.choice is Choice.C45 and data.has_missing.any():
            return Weighting.REAL
        if not any(data.processes.gather(any(sample.weights is not None for sample in samples))):
            return Weighting.EQUAL
        totals = [_count(sample.row_weights(len(data))) for sample in samples]
        fits_int32 = np.sum(data.processes.gather(totals), axis=0).max() < 2**31
        has_classes = not self.criterion.is_regression or self.criterion == ABSOLUTE_ERROR
        return Weighting.COUNTS if fits_int32 and has_classes and data.target.n_outputs == 1 else Weighting.REAL


def make_task(data: BinnedDataset, objective: Objective, policy: Policy, target: Any, values: Any = None) -> Task:
    return Task(objective, policy, target, *_searches(data, policy), values)


def _searches(data: BinnedDataset, policy: Policy) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's method and rate of charge."""
    method = np.where(data.schema.is_nominal, METHODS[policy.categorical_split], ORDERED).astype(np.int8)
    return method, charge_rate(data.bins.missing) * ((method == SUBSET) & data.guarded)


def _count(weights: np.ndarray) -> float:
    return weights.sum() if weights.dtype == np.int32 else np.inf
