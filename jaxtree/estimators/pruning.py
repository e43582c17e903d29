"""The ways in which an estimator of one tree is pruned."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Bunch

from jaxtree import parameters
from jaxtree.data.inputs import follow_schema
from jaxtree.data.target import Labels, Target, read_target
from jaxtree.data.weights import check_weights, weigh_classes
from jaxtree.estimators.base import Estimator, of_one_fit
from jaxtree.estimators.tasks import Classifier
from jaxtree.estimators.training import Training
from jaxtree.kernels.interface import Sample
from jaxtree.outputs import as_list
from jaxtree.prune.losses import AbsoluteError, ErrorRate, SquaredError
from jaxtree.prune.path import COSTS, collapse_alphas, cut_at, prune_at, weakest_links
from jaxtree.prune.selection import FEWEST_ROWS, FOLDS_HELD, CrossValidation, Curve
from jaxtree.prune.validation import Truth, node_losses, reduce_error
from jaxtree.runtime.report import FitReport, Progress
from jaxtree.split.criteria import ABSOLUTE_ERROR, CRITERIA
from jaxtree.tree import Tree

LEAF_SIZES = 20, 100  # that cross-validation tries for a regression tree, after the model's own
LEAF_MARGIN = 0.5  # standard errors by which smaller leaves must beat larger ones
ALLOWED = {"ccp_alpha": (parameters.real(0),), "cost": (parameters.one_of(*COSTS),)}


class Prunable(Estimator):
    ccp_alpha: float | str
    criterion: Any
    tree_: Tree
    fit_report_: FitReport

    @of_one_fit
    def prune(self, ccp_alpha: float, cost: str = "impurity") -> Self:
        """A new model with the subtree of least cost + `ccp_alpha` × leaves. It needs no data, and grows nothing.

        A leaf costs its share of the training weight times its "impurity", or times its "error" rate.
        """
        parameters.check({"ccp_alpha": ccp_alpha, "cost": cost}, ALLOWED)
        return self._with_tree(lambda: prune_at(self.tree_, ccp_alpha, cost))

    def cost_complexity_pruning_path(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, *, cost: str = "impurity"
    ) -> Bunch:
        """The `ccp_alphas` at which the tree shrinks, with the cost (`impurities`) and `n_leaves` from each one on.

        The tree is the fitted one or, given data, one grown on it with these parameters and `ccp_alpha=0`.
        """
        parameters.check({"cost": cost}, ALLOWED)
        if X is not None:
            model = self._copy()
            model.ccp_alpha = 0.0
            return model.fit(X, y, sample_weight).cost_complexity_pruning_path(cost=cost)
        if y is not None or sample_weight is not None:
            raise ValueError("y and sample_weight need X. For the path of the fitted tree, pass none of them.")
        self._require_fit()
        path = weakest_links(self.tree_, collapse_alphas(self.tree_, cost), cost)
        return Bunch(ccp_alphas=path.alphas, impurities=path.costs, n_leaves=path.n_leaves)

    @of_one_fit
    def prune_reduced_error(self, X_valid: Any, y_valid: Any, sample_weight: Any = None) -> Self:
        """A new model with the smallest subtree that has the fewest errors, or least squared error, on these rows.

        A tree of medians goes by absolute error.
        """
        table = follow_schema(X_valid, self.schema_, type(self).__name__, self.n_jobs)
        truth = self._truth(read_target(y_valid, len(table)), check_weights(sample_weight, len(table)))
        return self._with_tree(lambda: reduce_error(self.tree_, node_losses(self.tree_, table, truth)))

    def _pruned(self, tree: Tree, sample: Sample, training: Training) -> Tree:
        """What a fit keeps of the tree that it grew."""
        if not isinstance(self.ccp_alpha, str):
            return prune_at(tree, self.ccp_alpha) if self.ccp_alpha else tree
        folds = CrossValidation(training.data, sample, training.settings.criterion, FOLDS_HELD[self.ccp_alpha])
        leaf_size, curve = _choose_leaf_size(tree, training, folds)
        if leaf_size != training.settings.policy.limits.min_rows_leaf:
            (tree,) = _aside(training, leaf_size).grow([sample])
        if training.settings.criterion.is_regression:
            self.min_samples_leaf_ = leaf_size
        collapses = collapse_alphas(tree)
        path = weakest_links(tree, collapses)
        scores = folds.scores(curve, path.alphas)
        self.cv_loss_ = folds.loss.name
        self.cv_results_ = {"ccp_alpha": path.alphas, "n_leaves": path.n_leaves, **scores._asdict()}
        self.ccp_alpha_ = float(path.alphas[scores.chosen()]) if folds.n_rows >= FEWEST_ROWS else 0.0
        return cut_at(tree, collapses, self.ccp_alpha_)

    def _with_tree(self, make: Callable[[], Tree]) -> Self:
        model = self._copy()
        with model.fit_report_.stage("prune"):
            model.tree_ = make()
        return model

    def _copy(self) -> Self:
        """A deep copy, less the tree and how its alpha was chosen. A schema never changes, and a device has no copy."""
        model = copy.copy(self)
        dropped = "tree_", "ccp_alpha_", "min_samples_leaf_", "cv_loss_", "cv_results_"
        own = {name: value for name, value in vars(self).items() if name not in dropped}
        model.__dict__ = copy.deepcopy(own, {id(value): value for value in (own.get("schema_"), self.device)})
        return model

    def _truth(self, target: Target, weights: np.ndarray | None) -> Truth:
        if target.n_outputs != self.n_outputs_:
            raise ValueError(f"y_valid has {target.n_outputs} columns, but the model has {self.n_outputs_} outputs.")
        if not isinstance(self, Classifier):
            values = target.as_numbers(is_regression=True)
            has_medians = CRITERIA.get(self.criterion, self.criterion) == ABSOLUTE_ERROR
            return Truth.of(values, weights, (AbsoluteError if has_medians else SquaredError).exact(values))
        classes = as_list(self.classes_)
        codes = np.column_stack(list(map(_codes_among, classes, target.outputs)))
        # A class that training never saw is missed by every subtree alike.
        known = np.where((codes >= 0).any(1), 1.0 if weights is None else weights, 0.0)
        rows = np.flatnonzero(known)
        if not (codes[rows] >= 0).any(0).all():
            raise ValueError("No row of y_valid has one of the model's classes_. Do the two have the same type?")
        outputs = [Labels(own, codes[rows, output], len(own)) for output, own in enumerate(classes)]
        known[rows] = weigh_classes(self.class_weight, outputs, known[rows])
        return Truth.of(codes, known, ErrorRate(tuple(map(len, classes))))


def _codes_among(classes: np.ndarray, target: Target) -> np.ndarray:
    """Each row's position in `classes`, or -1."""
    index = {name: code for code, name in enumerate(classes.tolist())}
    return np.array([index.get(name, -1) for name in target.labels.classes.tolist()])[target.labels.codes]


def _choose_leaf_size(tree: Tree, training: Training, folds: CrossValidation) -> tuple[int, Curve]:
    """The fewest rows that a leaf may have, and the held-out losses of the trees that are grown so.

    A split that cuts off a few extreme targets gains so much that it outlasts the real splits below it. No alpha can
    remove it and keep them, so it must not be grown. Few held-out rows fall in such a leaf to show its harm, which is
    why larger leaves get the benefit of the doubt.
    """
    sizes = [training.settings.policy.limits.min_rows_leaf]
    if training.settings.criterion.is_regression:
        sizes += [size for size in LEAF_SIZES if tree.n_node_samples.min() < size <= folds.n_rows / 4]
    with Progress(training.verbose, "pruning", "folds", len(sizes) * folds.n_folds) as progress:
        curves = {size: folds.curve(_aside(training, size).grow, progress) for size in sizes}
    least = {size: folds.least(curve) for size, curve in curves.items()}
    best_loss, error = min(least.values())
    chosen = max(size for size, (loss, _) in least.items() if loss <= best_loss + LEAF_MARGIN * error)
    return chosen, curves[chosen]


def _aside(training: Training, leaf_size: int) -> Training:
    """The trees that it grows are part of pruning, so their levels go to a report that is thrown away."""
    settings = training.settings.limited(min_rows_leaf=leaf_size)
    return replace(training, settings=settings, report=replace(training.report, stages={}, levels=[]), verbose=False)
