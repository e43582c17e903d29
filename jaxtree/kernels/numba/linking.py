"""Which steps a task needs. Those of features that it lacks are never compiled."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxtree.data.matrices import NARROW, SPARSE, WIDE
from jaxtree.kernels.interface import Task
from jaxtree.kernels.numba import (
    absolute,
    categories,
    columns,
    division,
    entries,
    fanning,
    growth,
    histograms,
    inside,
    judging,
    monotonic,
    partition,
    prefixes,
    scorers,
    search,
    several,
    tallies,
    totals,
    user,
    words,
)
from jaxtree.kernels.numba.layout import Layout
from jaxtree.kernels.numba.state import AMOUNTS, COLUMNS, COUNT, LABEL, TARGET, TWO_CHANNELS, WEIGHT
from jaxtree.kernels.numba.structs import Step
from jaxtree.split import criteria
from jaxtree.split.candidates import MULTIWAY, ORDERED
from jaxtree.split.objectives import Classes, Mean, Means, Newton, Objective, Ranks, Weighting
from jaxtree.split.policy import Choice

SCORERS = {
    criteria.GINI: scorers.GINI,
    criteria.ENTROPY: scorers.ENTROPY,
    criteria.SQUARED_ERROR: scorers.SQUARED_ERROR,
    criteria.POISSON: scorers.POISSON,
    criteria.ABSOLUTE_ERROR: absolute.score,
}
CHOOSERS = {
    Choice.GAIN: judging.choose_by_gain,
    Choice.GAIN_RATIO: judging.choose_by_ratio,
    Choice.C45: judging.choose_as_c45,
}
TARGETS = {Classes: LABEL, Ranks: LABEL, Mean: TARGET, Means: COLUMNS, Newton: AMOUNTS}
WEIGHTS = {Weighting.EQUAL: 0, Weighting.COUNTS: COUNT, Weighting.REAL: WEIGHT}


def variant_for(objective: Objective) -> int:
    return TARGETS[type(objective)] | WEIGHTS[objective.weighting]


def is_built_in(objective: Objective) -> bool:
    return isinstance(objective, Newton) or objective.criterion in SCORERS


def has_words(task: Task) -> bool:
    return isinstance(task.objective, Newton) and task.target.shape[1] == 1


def link(task: Task, layout: Layout, has_histograms: bool, spreads: bool) -> dict[str, int]:
    """The address of each step, by its name in `StepAddresses`."""
    variant = variant_for(task.objective)
    by_variant = _touching_entries(task, layout, has_histograms, spreads)
    has_two = task.objective.n_channels == 2 and not task.objective.counts_rows
    addresses = {
        name: one.address(variant | (TWO_CHANNELS if has_two and one is histograms.add_narrow else 0))
        for name, one in by_variant.items()
    }
    return addresses | {name: one.address() for name, one in _common(task, layout.has_steps).items()}


def evaluators(objective: Objective, on_error: Callable[..., None]) -> dict[str, Any]:
    """The steps of a user's criterion. Each has an `address`, which holds while it lives."""
    if isinstance(objective, Newton | Means) or is_built_in(objective):
        return {}
    criterion = objective.criterion
    if isinstance(objective, Mean):
        return {"evaluate": user.evaluator(user.divergence, criterion, 2, on_error)}
    found = {"evaluate": user.evaluator(user.impurity, criterion, objective.n_classes, on_error)}
    if criterion.gain:
        found["evaluate_pair"] = user.evaluator(user.pair_gain, criterion, 2 * objective.n_classes, on_error)
    return found


def _scorer(task: Task) -> Step:
    objective = task.objective
    if isinstance(objective, Newton):
        return scorers.newton_scorer(task.policy.monotonic is not None)
    if isinstance(objective, Means) and task.values is None:
        return several.scorer(objective.divergence, objective.criterion == criteria.POISSON)
    return SCORERS.get(objective.criterion) or (user.score_mean if isinstance(objective, Mean) else user.score_classes)


def _touching_entries(task: Task, layout: Layout, has_histograms: bool, spreads: bool) -> dict[str, Step]:
    storages = layout.storages
    steps = {
        "load": entries.load,
        "measure": totals.measure,
        "add_up": totals.add_up,
        "score": _scorer(task),
        "move": partition.move,
    }
    if task.objective.is_scaled:
        steps["find_extremes"] = totals.find_extremes
    if NARROW in storages:
        steps |= {"tally_group": tallies.tally_group, "read_narrow": prefixes.read_narrow}
    if WIDE in storages:
        steps["read_wide"] = prefixes.read_wide
    if WIDE in storages or layout.has_steps:
        steps |= {"tally_codes": tallies.tally_codes, "read_marked": prefixes.read_marked}
    if SPARSE in storages:
        steps |= {"tally_sparse": tallies.tally_sparse, "read_sparse": prefixes.read_sparse}
    if has_histograms:
        steps |= {name: getattr(histograms, name) for name in ("fill_histogram", "accumulate", "subtract")}
        adders = {NARROW: "add_narrow", WIDE: "add_wide", SPARSE: "add_sparse"}
        steps |= {adders[storage]: getattr(histograms, adders[storage]) for storage in layout.summed}
    if has_histograms and has_words(task) and NARROW in layout.summed:
        steps |= {"add_words": words.add_words, "empty_words": words.empty_words}
    if spreads or np.any(task.method == MULTIWAY):
        steps["fan_out"] = fanning.fan_out
    if spreads:
        steps["gather"] = fanning.gather
    return steps


def _common(task: Task, has_steps: bool) -> dict[str, Step]:
    policy = task.policy
    steps = {
        "advance": growth.advance_best_first if policy.is_best_first else growth.advance_depth_first,
        "search": search.search,
        "search_features": search.search_features,
        "judge": judging.judge_by_gain if policy.choice is Choice.GAIN else judging.judge_by_ratio,
        "choose": CHOOSERS[policy.choice],
        "divide": division.divide,
        "classify": partition.classify,
        "fetch_bins": columns.fetch_bins,
    }
    if np.any(task.method != ORDERED):
        steps |= {"list_categories": categories.list_categories, "name_categories": categories.name_categories}
    if has_steps:
        steps |= {"zoom": inside.zoom, "refine": inside.refine}
    if policy.monotonic is not None:
        steps |= {"forbid_disorder": monotonic.forbid_disorder, "bound_children": monotonic.bound_children}
    return steps
