"""The best split of each node of a level."""

from typing import NamedTuple

import numpy as np

from jaxtree.grow.draws import draw_features
from jaxtree.grow.measure import Measures
from jaxtree.grow.settings import Settings
from jaxtree.kernels.interface import Level, Plan, Query
from jaxtree.split import choice
from jaxtree.split.candidates import ORDERED
from jaxtree.split.choice import Choice, Offers
from jaxtree.split.criteria import SQUARED_ERROR
from jaxtree.split.scores import Context

QUERY_PAIRS = 1 << 20  # of a node and a feature


class Lineage(NamedTuple):
    """What each node has from its ancestors."""

    tree: np.ndarray
    key: np.ndarray  # uint64: a hash of the tree's seed and the branches taken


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


def best_splits(
    level: Level,
    plan: Plan,
    settings: Settings,
    nodes: np.ndarray,
    context: np.ndarray,
    lineage: Lineage,
    total_weight: float,
) -> Choice:
    level.accumulate(nodes)
    n_features = len(plan.method)

    def ask(nodes: np.ndarray, features: np.ndarray) -> Choice:
        facts = context[nodes]
        return _choose(
            level.search(Query(nodes, features, facts)),
            plan,
            settings,
            facts[:, Context._fields.index("weight")],
            total_weight,
        )

    def search(nodes: np.ndarray) -> Choice:
        count = settings.max_features
        if count is None:
            return ask(nodes, np.arange(n_features)[None])
        keys = lineage.key[nodes]
        best = ask(nodes, draw_features(keys, n_features, 0, count))
        # As in scikit-learn, a node whose draw cannot split it goes on to further features.
        for first in range(count, n_features, count):
            stuck = np.flatnonzero(best.gain == -np.inf)
            if not len(stuck):
                break
            for field, found in zip(
                best, ask(nodes[stuck], draw_features(keys[stuck], n_features, first, first + count)), strict=True
            ):
                field[stuck] = found
        return best

    step = max(1, QUERY_PAIRS // (settings.max_features or n_features))
    parts = [search(nodes[first : first + step]) for first in range(0, len(nodes), step)]
    return parts[0] if len(parts) == 1 else Choice(*map(np.concatenate, zip(*parts, strict=True)))


def _choose(offers: Offers, plan: Plan, settings: Settings, weight: np.ndarray, total_weight: float) -> Choice:
    if settings.choose_by == "c45":
        return choice.by_c45(offers, weight, np.where(plan.method == ORDERED, -1, plan.data.bins.missing), total_weight)
    return choice.by_gain(offers) if settings.choose_by == "gain" else choice.by_gain_ratio(offers)
