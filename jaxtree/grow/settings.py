"""From what an estimator asks for to an engine's task."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.kernels.interface import Sample, Task
from jaxtree.split.candidates import METHODS, ORDERED, SUBSET, charge_rate
from jaxtree.split.checks import check_criterion
from jaxtree.split.criteria import Criterion
from jaxtree.split.objectives import Classes, Mean, Objective, Weighting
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
        if self.criterion.is_regression:
            check_criterion(self.criterion)
            return make_task(data, Mean(self.criterion, weighting, counts_rows), self.policy, data.target.values)
        classes, codes, _ = data.target.labels
        check_criterion(self.criterion, len(classes), self.policy.categorical_split)
        return make_task(data, Classes(self.criterion, len(classes), weighting, counts_rows), self.policy, codes)

    def _weighting(self, data: BinnedDataset, samples: Sequence[Sample]) -> Weighting:
        """The cheapest that holds the weights of every process."""
        if self.policy.choice is Choice.C45 and data.has_missing.any():
            return Weighting.REAL
        if not any(data.processes.gather(any(sample.weights is not None for sample in samples))):
            return Weighting.EQUAL
        totals = [_count(sample.row_weights(len(data))) for sample in samples]
        fits_int32 = np.sum(data.processes.gather(totals), axis=0).max() < 2**31
        return Weighting.COUNTS if fits_int32 and not self.criterion.is_regression else Weighting.REAL


def make_task(data: BinnedDataset, objective: Objective, policy: Policy, target: Any) -> Task:
    return Task(objective, policy, target, *_searches(data, policy))


def _searches(data: BinnedDataset, policy: Policy) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's method and rate of charge."""
    method = np.where(data.schema.is_nominal, METHODS[policy.categorical_split], ORDERED).astype(np.int8)
    return method, charge_rate(data.bins.missing) * ((method == SUBSET) & data.guarded)


def _count(weights: np.ndarray) -> float:
    return weights.sum() if weights.dtype == np.int32 else np.inf
