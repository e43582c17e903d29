"""What every forest does: grow CART trees, each from a seed and a sample of its own, and average them."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np

from jaxtree import predict, ragged
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.weights import balance_classes
from jaxtree.ensemble import tied_by_output
from jaxtree.estimators.base import Predictions, of_one_fit
from jaxtree.estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor, cart_settings
from jaxtree.estimators.members import Members
from jaxtree.estimators.sampling import Sampling
from jaxtree.estimators.tasks import Classifier, Regressor
from jaxtree.estimators.training import Training, shared_seed
from jaxtree.grow.bootstrap import Bootstrap, out_of_bag
from jaxtree.grow.forest import grow_forest
from jaxtree.grow.settings import Settings
from jaxtree.hashing import mix
from jaxtree.kernels.interface import Sample
from jaxtree.outputs import column_classes, likeliest, stacked, widths_of
from jaxtree.parameters import BOOL, NONE, Allowed, one_of, real, share, whole
from jaxtree.prune.path import prune_at
from jaxtree.runtime.report import Progress
from jaxtree.tree import Tree

FOREST_PARAMETERS = {
    "n_estimators": (whole(1),),
    "bootstrap": (BOOL,),
    "max_samples": (whole(1), share(np.inf), NONE),
    "oob_score": (BOOL, Allowed(callable, "a function of y_true and y_pred")),
    "ccp_alpha": (real(0),),
}


class Forest(Members):
    _takes_several_targets: ClassVar = True

    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    oob_score: bool | Callable[[Any, Any], float]
    random_state: Any
    ccp_alpha: float

    @property
    @of_one_fit
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the positions in X of the rows that it drew."""
        if (sampling := vars(self).get("_sampling")) is None:
            raise AttributeError("estimators_samples_ is not kept by a model file, nor for trees of unlike samples.")
        return sampling.rows(self.seeds_)

    @property
    @of_one_fit
    def feature_importances_(self) -> np.ndarray:
        """The mean of the importances of the trees that have a split."""
        totals = np.sum([tree.importances(len(self.schema_)) for tree in self.trees_], axis=0)
        return totals / (totals.sum() or 1.0)

    @of_one_fit
    def apply(self, X: Any) -> Predictions:
        """[rows, trees]: the node that each row ends in."""
        return self._stops_by_tree(X)

    @of_one_fit
    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """The trees' own `decision_path` matrices side by side, and the column at which each begins."""
        stops = np.asarray(self.apply(X))
        return predict.joined_paths(self.trees_, stops)

    def _settings(self, data: BinnedDataset) -> Settings:
        return cart_settings(self, data, self.estimator.splitter)

    def _resume(self, earlier: Self) -> None:
        self._require_same_meaning(earlier)
        if self.n_estimators < len(earlier):
            raise ValueError(
                f"n_estimators={self.n_estimators} is below the {len(earlier)} trees that warm_start=True keeps."
            )
        if self.n_estimators == len(earlier):
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=3)
        self.trees_ = earlier.trees_
        self.seeds_ = earlier.seeds_

    def _train(self, training: Training) -> None:
        data = training.data
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError("oob_score and max_samples need bootstrap=True.")
        if "trees_" in vars(self):
            self._require_outputs(data.target.n_outputs)
        sampling = Sampling.of(data, training.weights, self.bootstrap, self.max_samples)
        bootstrap = sampling.bootstrap()
        old_trees = self.__dict__.pop("trees_", ())
        old_seeds = self.__dict__.pop("seeds_", ())
        drawn_alike = all(map(partial(_drew, data, bootstrap), old_trees, old_seeds))
        if self.oob_score and not drawn_alike:
            raise ValueError("With warm_start, oob_score needs every tree to be of the same rows and max_samples.")
        seeds = self._new_seeds(old_seeds, data)
        self.trees_ = (*old_trees, *self._grow(training, seeds, bootstrap))
        self.seeds_ = (*old_seeds, *seeds)
        self._sampling = sampling if drawn_alike else None
        if bootstrap and self.oob_score:
            self._vote_out_of_bag(training, bootstrap)

    def _new_seeds(self, old: Sequence[int | None], data: BinnedDataset) -> list[int]:
        """Under one `random_state`, a forest that is grown in steps gets those of the forest that is grown at once."""
        seeds = (mix(shared_seed(self.random_state, data.processes), np.arange(self.n_estimators)) >> 1).tolist()
        taken = set(old)
        return [seed for seed in seeds if seed not in taken][: self.n_estimators - len(old)]

    def _grow(self, training: Training, seeds: list[int], bootstrap: Bootstrap | None) -> list[Tree]:
        if not seeds:
            return []
        data, workers = training.data, training.workers

        def sample_of(seed: int) -> Sample:
            return Sample.of(self._weigh_draws(data, bootstrap.counts(seed)) if bootstrap else training.weights, seed)

        with training.report.stage("grow"), Progress(training.verbose, "growing", "trees", len(seeds)) as progress:
            trees = grow_forest(
                data, training.settings, seeds, sample_of, training.placement, workers, progress.advance
            )
        if not self.ccp_alpha:
            return trees
        with training.report.stage("prune"):
            return workers.map(lambda tree: prune_at(tree, self.ccp_alpha), trees)

    def _vote_out_of_bag(self, training: Training, bootstrap: Bootstrap) -> None:
        seeds = cast(Sequence[int], self.seeds_)
        outputs = out_of_bag(self.trees_, seeds, bootstrap, training.data, training.workers)
        voted = ~np.isnan(outputs[:, 0])
        if not voted.all():
            warnings.warn(
                "Some rows are in every tree's sample, so oob_score_ leaves them out. Use more trees.", stacklevel=4
            )
        self._keep_out_of_bag(training.data, outputs, voted)

    def _weigh_draws(self, data: BinnedDataset, counts: np.ndarray) -> np.ndarray:
        return counts.astype(np.int32)

    def _score_out_of_bag(
        self, data: BinnedDataset, default: Callable[..., float], truth: np.ndarray, found: np.ndarray
    ) -> None:
        truth = data.processes.join(truth)
        found = data.processes.join(found)
        metric = self.oob_score if callable(self.oob_score) else default
        self.oob_score_ = float(metric(truth, found)) if len(truth) else np.nan

    @abstractmethod
    def _keep_out_of_bag(self, data: BinnedDataset, outputs: np.ndarray, voted: np.ndarray) -> None: ...


def _drew(data: BinnedDataset, bootstrap: Bootstrap | None, tree: Tree, seed: int | None) -> bool:
    """Whether this bootstrap could have given the tree its rows. Another would seldom draw as many distinct ones."""
    if seed is None:
        return False
    n_distinct = np.count_nonzero(bootstrap.counts(seed)) if bootstrap else len(data)
    return bool(sum(data.processes.gather(n_distinct)) == tree.n_node_samples[0])


class ForestClassifier(Forest, Classifier):
    _allowed: ClassVar = DecisionTreeClassifier._allowed | FOREST_PARAMETERS
    _allowed["class_weight"] += (one_of("balanced_subsample"),)

    def _weigh(self, data: BinnedDataset, weights: np.ndarray | None) -> np.ndarray | None:
        if not isinstance(self.class_weight, str):
            return super()._weigh(data, weights)
        each_sample = self.class_weight == "balanced_subsample" and self.bootstrap
        return weights if each_sample else balance_classes(data.target, weights, data.processes)

    def _weigh_draws(self, data: BinnedDataset, counts: np.ndarray) -> np.ndarray:
        if self.class_weight == "balanced_subsample":
            return balance_classes(data.target, counts, data.processes)
        return super()._weigh_draws(data, counts)

    def _keep_out_of_bag(self, data: BinnedDataset, outputs: np.ndarray, voted: np.ndarray) -> None:
        widths = widths_of(self.classes_, outputs.shape[1])
        shares = tied_by_output(outputs, widths)
        by_class = stacked(shares, widths).swapaxes(1, 2)  # as in scikit-learn, the outputs come last
        self.oob_decision_function_ = data.restore_rows(_less_one_output(by_class))
        codes = np.column_stack([output.labels.codes[voted] for output in data.target.outputs])
        classes = column_classes(self.classes_)
        truth = classes[codes + ragged.offsets(np.array(widths))[:-1]]
        found = classes[likeliest(shares[voted], widths)]
        self._score_out_of_bag(data, _accuracy, _less_one_output(truth), _less_one_output(found))


class ForestRegressor(Forest, Regressor):
    _allowed: ClassVar = DecisionTreeRegressor._allowed | FOREST_PARAMETERS

    def _keep_out_of_bag(self, data: BinnedDataset, outputs: np.ndarray, voted: np.ndarray) -> None:
        from sklearn.metrics import r2_score

        self.oob_prediction_ = data.restore_rows(_less_one_output(outputs))
        truth = data.target.as_numbers(is_regression=True)
        self._score_out_of_bag(data, r2_score, truth[voted], _less_one_output(outputs[voted]))


def _less_one_output(array: np.ndarray) -> np.ndarray:
    """Without its last axis, that of the outputs, if there is only one."""
    return array[..., 0] if array.shape[-1] == 1 else array


def _accuracy(truth: np.ndarray, found: np.ndarray) -> float:
    """A row counts if every output is right."""
    return (truth == found).reshape(len(truth), -1).all(1).mean()
