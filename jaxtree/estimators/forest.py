"""Random forests: CART trees on bootstrap weights, each node searching features of its own."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from jaxtree import parameters, predict
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.weights import balance_classes
from jaxtree.estimators.base import Estimator, Predictions, of_one_fit
from jaxtree.estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor, cart_settings
from jaxtree.estimators.single import SingleTree
from jaxtree.estimators.tasks import Classifier, Regressor
from jaxtree.estimators.training import Training, shared_seed
from jaxtree.grow.bootstrap import Bootstrap, out_of_bag
from jaxtree.grow.forest import grow_forest
from jaxtree.hashing import mix
from jaxtree.kernels.interface import Sample
from jaxtree.parameters import BOOL, NONE, Allowed, one_of, real, share, whole
from jaxtree.prune.path import prune_at
from jaxtree.runtime.report import Progress
from jaxtree.tree import Tree

FEWEST_DRAWS = 10
OUT_OF_BAG = "oob_score_", "oob_decision_function_", "oob_prediction_"

FOREST_PARAMETERS = {
    "n_estimators": (whole(1),),
    "bootstrap": (BOOL,),
    "max_samples": (whole(1), share(np.inf), NONE),
    "oob_score": (BOOL, Allowed(callable, "a function of y_true and y_pred")),
    "ccp_alpha": (real(0),),
}


class Forest(Estimator):
    _member: ClassVar[type[SingleTree]]
    _settings = cart_settings

    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    oob_score: bool | Callable[[Any, Any], float]
    random_state: Any
    ccp_alpha: float
    trees_: tuple[Tree, ...]

    @property
    def estimators_(self) -> tuple[SingleTree, ...]:
        """Each tree as a model of its own, which shares the forest's arrays. Assign to it to drop or to add trees."""
        return self._members()

    @estimators_.setter
    def estimators_(self, members: Iterable[SingleTree]) -> None:
        self._require_fit()
        trees = tuple(map(self._tree_of, members))
        if not trees:
            raise ValueError("A forest needs at least one tree.")
        # The out-of-bag results were those of the old trees.
        state = {name: value for name, value in vars(self).items() if name not in OUT_OF_BAG}
        self.__dict__ = state | {"trees_": trees, "n_estimators": len(trees)}

    @of_one_fit
    def _members(self) -> tuple[SingleTree, ...]:
        shared = {name: getattr(self, name) for name in self._member._get_param_names() if name != "class_weight"}
        members = tuple(self._member(**shared) for _ in self.trees_)
        described = {name: value for name, value in vars(self).items() if name in ("schema_", "classes_")}
        for member, tree in zip(members, self.trees_, strict=True):
            member.__dict__.update(described, tree_=tree)
        return members

    def _tree_of(self, member: SingleTree) -> Tree:
        if not isinstance(member, self._member):
            raise TypeError(f"Each of estimators_ must be jaxtree's {self._member.__name__}, not {member!r}.")
        member._require_fit()
        self._require_same_meaning(member)
        return member.tree_

    def _require_same_meaning(self, other: Estimator) -> None:
        """A tree knows columns, categories and classes only by their numbers."""
        if other.schema_ != self.schema_:
            raise ValueError("The trees of a forest must be fitted on the same columns, with the same categories.")
        if not np.array_equal(getattr(other, "classes_", ()), getattr(self, "classes_", ())):
            raise ValueError("The trees of a forest must be fitted on the same classes.")

    @property
    @of_one_fit
    def feature_importances_(self) -> np.ndarray:
        """The mean of the importances of the trees that have a split."""
        totals = np.sum([tree.importances(len(self.schema_)) for tree in self.trees_], axis=0)
        return totals / (totals.sum() or 1.0)

    @of_one_fit
    def apply(self, X: Any) -> Predictions:
        """[rows, trees]: the node that each row ends in."""
        if there := self._on_device(X):
            return there.stops_by_tree()
        return self._map_rows(predict.stops_by_tree, X)

    @of_one_fit
    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """The trees' own `decision_path` matrices side by side, and the column at which each begins."""
        stops = np.asarray(self.apply(X))
        return predict.joined_paths(self.trees_, stops)

    def _train(self, training: Training) -> None:
        data, weights, workers = training.data, training.weights, training.workers
        seeds = (mix(shared_seed(self.random_state, data.processes), np.arange(self.n_estimators)) >> 1).tolist()
        bootstrap = self._bootstrap(data, weights)

        def sample_of(seed: int) -> Sample:
            return Sample.of(self._weigh_draws(data, bootstrap.counts(seed)) if bootstrap else weights, seed)

        with training.report.stage("grow"), Progress(training.verbose, "growing", "trees", len(seeds)) as progress:
            trees = grow_forest(
                data, training.settings, seeds, sample_of, training.placement, workers, progress.advance
            )
        if self.ccp_alpha:
            with training.report.stage("prune"):
                trees = workers.map(lambda tree: prune_at(tree, self.ccp_alpha), trees)
        self.trees_ = tuple(trees)
        if bootstrap and self.oob_score:
            outputs = out_of_bag(self.trees_, seeds, bootstrap, data, workers)
            voted = ~np.isnan(outputs[:, 0])
            if not voted.all():
                warnings.warn(
                    "Some rows are in every tree's sample, so oob_score_ leaves them out. Use more trees.", stacklevel=3
                )
            self._keep_out_of_bag(data, outputs, voted)

    def _bootstrap(self, data: BinnedDataset, weights: np.ndarray | None) -> Bootstrap | None:
        if not self.bootstrap:
            if self.oob_score or self.max_samples is not None:
                raise ValueError("oob_score and max_samples need bootstrap=True.")
            return None
        own, n_rows = data.own_rows, data.total_rows
        weights = None if weights is None else data.processes.join(weights)
        if self.max_samples is None or isinstance(self.max_samples, Integral):
            return Bootstrap(n_rows, int(self.max_samples or n_rows), weights, own)
        total = n_rows if weights is None else weights.sum()
        n_draws = max(1, int(self.max_samples * total))
        if n_draws < min(FEWEST_DRAWS, int(self.max_samples * n_rows)):
            raise ValueError(
                f"max_samples={self.max_samples} is a share of the total weight, {total:g}, so each tree would draw "
                f"{n_draws} of {n_rows:,} rows. Give max_samples as a number of rows."
            )
        return Bootstrap(n_rows, n_draws, weights, own)

    def _weigh_draws(self, data: BinnedDataset, counts: np.ndarray) -> np.ndarray:
        return counts.astype(np.int32)

    def _score_out_of_bag(
        self, data: BinnedDataset, default: Callable[..., float], truth: np.ndarray, found: np.ndarray
    ) -> None:
        truth, found = data.processes.join(truth), data.processes.join(found)
        metric = self.oob_score if callable(self.oob_score) else default
        self.oob_score_ = float(metric(truth, found)) if len(truth) else np.nan

    @abstractmethod
    def _keep_out_of_bag(self, data: BinnedDataset, outputs: np.ndarray, voted: np.ndarray) -> None: ...


class RandomForestClassifier(Forest, Classifier):
    """Predicts the mean of its trees' class shares. The parameters are scikit-learn's."""

    _member = DecisionTreeClassifier
    _allowed: ClassVar = DecisionTreeClassifier._allowed | FOREST_PARAMETERS
    _allowed["class_weight"] += (one_of("balanced_subsample"),)

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: Any = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool | Callable[[Any, Any], float] = False,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = None,
        ccp_alpha: float = 0.0,
        categorical_split: str = "subset",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: Any = "auto",
        kernel: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        parameters.store(self, locals())

    def _weigh(self, data: BinnedDataset, weights: np.ndarray | None) -> np.ndarray | None:
        if not isinstance(self.class_weight, str):
            return super()._weigh(data, weights)
        each_sample = self.class_weight == "balanced_subsample" and self.bootstrap
        return weights if each_sample else balance_classes(data.target.labels.codes, weights, data.processes)

    def _weigh_draws(self, data: BinnedDataset, counts: np.ndarray) -> np.ndarray:
        if self.class_weight == "balanced_subsample":
            return balance_classes(data.target.labels.codes, counts, data.processes)
        return super()._weigh_draws(data, counts)

    def _keep_out_of_bag(self, data: BinnedDataset, outputs: np.ndarray, voted: np.ndarray) -> None:
        self.oob_decision_function_ = data.restore_rows(outputs)
        truth, found = self.classes_[data.target.labels.codes[voted]], self.classes_[outputs[voted].argmax(1)]
        self._score_out_of_bag(data, lambda truth, found: np.mean(truth == found), truth, found)


class RandomForestRegressor(Forest, Regressor):
    """Predicts the mean of its trees. The parameters are scikit-learn's."""

    _member = DecisionTreeRegressor
    _allowed: ClassVar = DecisionTreeRegressor._allowed | FOREST_PARAMETERS

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: Any = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool | Callable[[Any, Any], float] = False,
        random_state: Any = None,
        ccp_alpha: float = 0.0,
        categorical_split: str = "subset",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: Any = "auto",
        kernel: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        parameters.store(self, locals())

    def _keep_out_of_bag(self, data: BinnedDataset, outputs: np.ndarray, voted: np.ndarray) -> None:
        from sklearn.metrics import r2_score

        self.oob_prediction_ = data.restore_rows(outputs)[:, 0]
        self._score_out_of_bag(data, r2_score, data.target.values[voted], outputs[voted, 0])
