"""SHAP values of a whole model, which are the sums of its trees'."""

from typing import Any

import numpy as np

from jaxtree.data.inputs import follow_schema
from jaxtree.data.tables import Table
from jaxtree.ensemble import Ensemble, Link
from jaxtree.explain.treeshap import TourPath, TourPlan, add_contributions
from jaxtree.outputs import by_output
from jaxtree.runtime.memory import aligned, require_memory
from jaxtree.runtime.threads import Workers
from jaxtree.tree import Tree

LANES = 128  # rows that tour a tree together
PATH_BYTES = 1 << 26  # of a thread's tour. Very deep trees of many classes get fewer lanes.
BLOCK_ROWS = 2048  # of one task: few enough for their totals to stay in cache, and for Ctrl-C to be heard


def shap_values(model: Any, X: Any) -> tuple[Any, Any]:
    """What each feature adds to each row's prediction, and the `base` that it is added to.

    The values are [rows, features], or [rows, features, classes]. `base + values.sum(1)` is what `predict` gives for
    a regressor, `predict_proba` for a classifier, and the raw score for a booster. They are exact, as TreeSHAP defines
    them: a feature that is not known takes every branch, in proportion to the training weight.

    With several outputs, a regressor's values are [rows, features, outputs]. A classifier gives a list of values and
    a list of bases, as its `predict_proba` gives a list.
    """
    ensemble, table = read_rows(model, X)
    values, base = explain(ensemble, table, model.n_jobs)
    if isinstance(ensemble.classes, list):
        return by_output(values, ensemble.widths), by_output(base, ensemble.widths)
    if ensemble.n_scores == 1 and not _gives_shares(ensemble):
        return values[:, :, 0], float(base[0])
    return values, base


def read_rows(model: Any, X: Any) -> tuple[Ensemble, Table]:
    """The model's trees, and X as they read it. Both are of one fit, even if another thread fits the model again."""
    ensemble = Ensemble.of(model)
    return ensemble, follow_schema(X, ensemble.schema, type(model).__name__, model.n_jobs, ensemble.splits_on)


def explain(ensemble: Ensemble, table: Table, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The values [rows, features, scores] and the base [scores] of the scores before their link."""
    n_bytes = 8 * len(table) * table.shape[1] * ensemble.n_scores
    require_memory(n_bytes, f"The SHAP values of {len(table):,} rows", "Explain fewer rows at a time.")
    values = np.zeros((*table.shape, ensemble.n_scores))
    base = ensemble.bias.astype(float)
    # Of two shares, one loses what the other gains.
    is_mirrored = _gives_shares(ensemble) and ensemble.widths == (2,)
    toured = slice(1 if is_mirrored else 0, None)
    plans = []
    for tree, first in zip(ensemble.trees, ensemble.first_score, strict=True):
        expected = _expected_output(tree)
        base[first : first + len(expected)] += ensemble.scale * expected
        # A constant changes no value, and a large one would cost digits. Shares keep their zeros, which are skipped.
        output = tree.output if _gives_shares(ensemble) else tree.output - expected
        if tree.node_count > 1:
            plans.append((TourPlan.of(tree, output[:, toured]), first))
    if plans:
        _fill(values[:, :, toured], plans, table, n_jobs)
    values *= ensemble.scale
    if is_mirrored:
        values[:, :, 0] -= values[:, :, 1]
    return values, base


def _gives_shares(ensemble: Ensemble) -> bool:
    return ensemble.classes is not None and ensemble.link is Link.IDENTITY


def _expected_output(tree: Tree) -> np.ndarray:
    """When no feature is known. A booster's root holds another value than the mean of its leaves."""
    weight = tree.weighted_n_node_samples
    return (weight[tree.is_leaf] / weight[0]) @ tree.output[tree.is_leaf]


def _fill(values: np.ndarray, plans: list[tuple[TourPlan, int]], table: Table, n_jobs: int | None) -> None:
    """Threads share the rows and not the trees, so that every sum has one order."""
    n_depths = 1 + max(plan.max_depth for plan, _ in plans)
    n_outputs = max(plan.output.shape[1] for plan, _ in plans)
    n_points = max(len(plan.points) for plan, _ in plans)
    most_lanes = int(np.clip(PATH_BYTES // (8 * n_depths * (n_outputs + 1) * n_points), 1, LANES))

    def fill_block(rows: slice) -> None:
        block = table.read(rows)
        tiles = _as_tiles(block, min(most_lanes, len(block)))
        n_tiles, n_features, n_lanes = tiles.shape
        path = TourPath.empty(n_depths, n_outputs, n_points, n_lanes)
        totals = aligned((n_tiles, n_features, values.shape[2], n_lanes), float)
        totals.fill(0)
        for plan, first_score in plans:
            add_contributions(plan, path, tiles, totals, first_score)
        values[rows] = np.moveaxis(totals, -1, 1).reshape(-1, *values.shape[1:])[: len(block)]

    with Workers(n_jobs) as workers:
        workers.map(fill_block, _blocks(len(table), workers.count))


def _blocks(n_rows: int, n_threads: int) -> list[slice]:
    """Of whole tiles, and enough of them for every thread."""
    step = min(BLOCK_ROWS, LANES * -(-n_rows // (n_threads * LANES)))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def _as_tiles(block: np.ndarray, n_lanes: int) -> np.ndarray:
    """[tiles, features, lanes]. The last row is repeated to fill the last tile."""
    padded = np.pad(block, [(0, -len(block) % n_lanes), (0, 0)], mode="edge")
    return np.array(padded.reshape(-1, n_lanes, block.shape[1]).swapaxes(1, 2), float, order="C")
