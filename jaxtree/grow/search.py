"""The best split of each node of a level."""

from collections.abc import Callable

import numpy as np

from jaxtree.grow.draws import draw_features
from jaxtree.grow.measure import Measures
from jaxtree.grow.settings import Settings
from jaxtree.kernels.interface import Level, Plan, Query
from jaxtree.split.candidates import ORDERED
from jaxtree.split.choice import Choice, Roles
from jaxtree.split.criteria import SQUARED_ERROR
from jaxtree.split.scores import Context


def context_of(plan: Plan, settings: Settings, nodes: Measures, root_weight: np.ndarray) -> np.ndarray:
    """[nodes, fields of Context]"""
    limits: tuple[float, float | np.ndarray]
    if plan.rule.c45:
        limits = plan.data.target.labels.n_declared, settings.min_branch_weight
    else:
        counted = plan.rule.counts_rows or not plan.rule.weighted
        limits = settings.min_rows_leaf if counted else 1, settings.min_weight_fraction_leaf * root_weight
    span = 1 if plan.rule.criterion == SQUARED_ERROR else nodes.span
    fields = nodes.unit, nodes.centre, nodes.step * span, nodes.deviation * span, nodes.weight, *limits, 0
    context = np.empty((len(nodes.rows), len(Context._fields)))
    for column, field in enumerate(fields):
        context[:, column] = field
    return context


def in_true_units(best: Choice, plan: Plan, span: np.ndarray) -> Choice:
    """Squared error is scored in each node's own span, where no square overflows or underflows."""
    if plan.rule.criterion != SQUARED_ERROR:
        return best
    with np.errstate(over="ignore"):  # an infinite gain is still enough
        return best._replace(gain=best.gain * span * span, slack=best.slack * span * span)


def search_all(level: Level, plan: Plan, nodes: np.ndarray, context: np.ndarray, total_weight: float) -> Choice:
    features = np.arange(len(plan.method))[None]
    roles = Roles.of(plan.method == ORDERED, plan.data.bins.missing, total_weight) if plan.rule.c45 else None
    return _search(level, nodes, features.size, lambda part: Query(part, features, context[part], roles))


def search_draws(
    level: Level, plan: Plan, nodes: np.ndarray, context: np.ndarray, keys: np.ndarray, count: int
) -> Choice:
    """Each node searches `count` features. As in scikit-learn, one that they cannot split goes on to further ones."""
    n_features = len(plan.method)

    def search(nodes: np.ndarray, first: int) -> Choice:
        def ask(part: np.ndarray) -> Query:
            return Query(part, draw_features(keys[part], n_features, first, first + count), context[part])

        return _search(level, nodes, count, ask)

    best = search(nodes, 0)
    for first in range(count, n_features, count):
        if not len(stuck := np.flatnonzero(best.gain == -np.inf)):
            break
        for field, found in zip(best, search(nodes[stuck], first), strict=True):
            field[stuck] = found
    return best


def _search(level: Level, nodes: np.ndarray, n_features: int, ask: Callable[[np.ndarray], Query]) -> Choice:
    step = max(1, level.query_pairs // n_features)
    return level.search(ask(nodes[first : first + step]) for first in range(0, len(nodes), step))
