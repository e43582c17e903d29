"""What the two boosters share: the loop of rounds, and a model that is a sum of its trees."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import lru_cache
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from jaxtree import predict
from jaxtree.boost.losses import Loss
from jaxtree.boost.replay import rows_for
from jaxtree.boost.rounds import BoostingPlan, Rounds
from jaxtree.boost.scores import Examples
from jaxtree.boost.stopping import Stopping, finite
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.inputs import follow_schema
from jaxtree.data.target import Target
from jaxtree.ensemble import Ensemble, Link
from jaxtree.estimators.base import Estimator, Predictions, of_one_fit
from jaxtree.estimators.cart import DecisionTreeRegressor
from jaxtree.estimators.constraints import directions_of, groups_of
from jaxtree.estimators.training import Training, shared_seed
from jaxtree.estimators.watching import Validation, Watcher
from jaxtree.grow.settings import Settings
from jaxtree.parameters import ALLOWED, BOOL, NONE, Allowed, instance, one_of, real, share, whole
from jaxtree.runtime.memory import frozen
from jaxtree.runtime.processes import Processes
from jaxtree.runtime.report import Progress
from jaxtree.runtime.threads import Workers
from jaxtree.split.criteria import SQUARED_ERROR
from jaxtree.split.policy import UNLIMITED, Limits, Policy, at_most
from jaxtree.store import checks
from jaxtree.tree import Tree

STOPS_EARLY_ABOVE = 10_000  # rows, under early_stopping="auto"
LEAST_HESSIAN = 1e-3  # of a leaf, as in scikit-learn
LOSS_TOLERANCE = 1e-9  # a training loss that rises by a smaller share has only been rounded

BOOSTER_PARAMETERS = ALLOWED | {
    "learning_rate": (Allowed(lambda x: isinstance(x, Real) and 0 < float(x) < math.inf, "a number above 0"),),
    "max_iter": (whole(1),),
    "min_samples_leaf": (whole(1),),
    "l2_regularization": (real(0, 1e150),),
    "max_features": (share(1),),
    "subsample": (Allowed(lambda x: isinstance(x, Real) and 0 < float(x) <= 1, "a number above 0 and up to 1"),),
    "interaction_cst": (instance(list | tuple, "a list of groups"), one_of("pairwise", "no_interactions"), NONE),
    "early_stopping": (one_of("auto"), BOOL),
    "scoring": (instance(str, "'loss', the name of a scorer"), Allowed(callable, "a scorer"), NONE),
    "validation_fraction": (Allowed(lambda x: isinstance(x, float) and 0 < x < 1, "a float below 1"), whole(1), NONE),
    "n_iter_no_change": (whole(1),),
    "tol": (real(0),),
}
OWN_LOSS = Allowed(callable, "a JAX function of a row's y and raw score")


@lru_cache
def _in_turn(n_trees: int, n_scores: int) -> Any:
    """Each tree's score. Making it anew would take a tenth of the time to predict one row."""
    return frozen(np.arange(n_trees) % n_scores)


class Booster(Estimator):
    _allowed: ClassVar = BOOSTER_PARAMETERS
    _resumes_from_raw_rows: ClassVar = True

    loss: Any
    learning_rate: float
    max_iter: int
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_leaf: int
    l2_regularization: float
    max_features: float
    subsample: float
    monotonic_cst: Any
    interaction_cst: Any
    early_stopping: bool | str
    scoring: Any
    validation_fraction: float | None
    n_iter_no_change: int
    tol: float
    random_state: Any

    trees_: tuple[Tree, ...]  # round after round, and in each the scores in turn. Their outputs are shrunk already.
    baseline_: np.ndarray  # [scores]
    link_: str
    seed_: int | None  # None until something is drawn, so that equal models have equal files
    do_early_stopping_: bool
    train_score_: np.ndarray
    validation_score_: np.ndarray

    @abstractmethod
    def _loss(self) -> Loss: ...

    @abstractmethod
    def _target(self, data: BinnedDataset) -> np.ndarray:
        """As the loss takes it."""

    @abstractmethod
    def _validation_target(self, target: Target) -> np.ndarray: ...

    @abstractmethod
    def _answers(self) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
        """What each predicting method makes of the raw [rows, scores]."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train as the other estimators do. Given `X_val` and `y_val`, early stopping goes by those rows."""
        twin = self._with_state(vars(self) | {"_validation": Validation(X_val, y_val, sample_weight_val)})
        self.__dict__ = Estimator.fit(twin, X, y, sample_weight).__dict__
        return self

    @property
    @of_one_fit
    def n_iter_(self) -> int:
        return len(self.trees_) // len(self.baseline_)

    @property
    def n_trees_per_iteration_(self) -> int:
        self._require_fit()
        return len(self.baseline_)

    @property
    @of_one_fit
    def is_categorical_(self) -> np.ndarray | None:
        is_nominal = self.schema_.is_nominal.copy()
        return is_nominal if is_nominal.any() else None

    @property
    @of_one_fit
    def estimators_(self) -> tuple[DecisionTreeRegressor, ...]:
        """Each of `trees_` as a model of its own, to print or to draw. It predicts what the tree adds to its score."""
        members = tuple(DecisionTreeRegressor(criterion="newton") for _ in self.trees_)
        for member, tree in zip(members, self.trees_, strict=True):
            member.__dict__.update(schema_=self.schema_, tree_=tree)
        return members

    @property
    @of_one_fit
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of what all the splits gained."""
        weights = np.array([tree.weighted_n_node_samples[0] for tree in self.trees_])
        totals = (weights / weights.max()) @ [tree.decreases(len(self.schema_)) for tree in self.trees_]
        return totals / (totals.sum() or 1.0)

    @of_one_fit
    def apply(self, X: Any) -> Predictions:
        """[rows, trees]: the leaf that each row ends in."""
        return self._stops_by_tree(X)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """What `predict` gives after each round."""
        return self._staged("predict", X)

    @property
    def _ensemble(self) -> Ensemble:
        n_scores = len(self.baseline_)
        first_score = _in_turn(len(self.trees_), n_scores)
        classes = vars(self).get("classes_")
        return Ensemble(self.schema_, classes, self.trees_, first_score, 1, self.baseline_, Link(self.link_))

    @of_one_fit
    def _staged(self, method: str, X: Any) -> Iterator[np.ndarray]:
        answer = self._answers()[method]
        table = follow_schema(X, self.schema_, type(self).__name__, self.n_jobs, self._splits_on)
        n_scores = len(self.baseline_)
        scores = self.baseline_[:, None].repeat(len(table), axis=1)
        for first in range(0, len(self.trees_), n_scores):
            with Workers(self.n_jobs) as workers:
                predict.add_scores(self.trees_[first : first + n_scores], table, scores, workers)
            yield answer(scores.T.copy())

    def _settings(self, data: BinnedDataset) -> Settings:
        """A Newton tree is one of least squares, in which the hessians are the weights."""
        max_features = math.ceil(self.max_features * len(data.schema))
        limits = Limits(
            max_depth=at_most(self.max_depth),
            max_leaves=at_most(self.max_leaf_nodes),
            max_features=max_features if max_features < len(data.schema) else UNLIMITED,
            min_rows_leaf=at_most(self.min_samples_leaf),
            min_gain=0.0,
        )
        n_classes = len(data.target.labels.classes) if self._is_classifier else 0
        monotonic = directions_of(self.monotonic_cst, data.schema, n_classes)
        groups = groups_of(self.interaction_cst, data.schema)
        return Settings(SQUARED_ERROR, Policy(limits, monotonic=monotonic, groups=groups))

    def _resume(self, earlier: Self) -> None:
        if self.max_iter < earlier.n_iter_:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to n_iter_={earlier.n_iter_} when "
                "warm_start==True"
            )
        has_same_classes = np.array_equal(vars(self).get("classes_", ()), vars(earlier).get("classes_", ()))
        if self.schema_ != earlier.schema_ or not has_same_classes:
            raise ValueError("warm_start needs the same columns, categories and classes as the earlier fit had.")
        if self._loss().link != earlier.link_:
            raise ValueError(f"warm_start cannot go on with loss={self.loss!r}, whose raw scores mean something else.")
        self._earlier = earlier

    def _train(self, training: Training) -> None:
        data = training.data
        validation: Validation = self.__dict__.pop("_validation")
        earlier: Self | None = self.__dict__.pop("_earlier", None)
        with training.report.stage("grow"):
            with data.processes.together():
                loss = self._loss()
                self.link_ = str(loss.link)
                self.seed_ = earlier.seed_ if earlier else None
                self.do_early_stopping_ = self._stops_early(data, validation)
                trees = earlier.trees_ if earlier else ()
                source = rows_for(trees, data, training.table)
                examples = Examples.of(self._target(data), training.weights, data.processes)
                watcher = Watcher(self, loss, examples, validation, training, source)
            rounds = self._rounds(self._plan(loss, training), watcher.examples, training)
            self.baseline_ = earlier.baseline_ if earlier else rounds.find_baseline()
            rounds.start(self.baseline_, trees, source)
            stopping = watcher.stopping(rounds, earlier)
            self._run(rounds, stopping, training.verbose)
            self.trees_ = tuple(rounds.trees)
        self.train_score_ = np.array(stopping.training_scores if stopping else [])
        self.validation_score_ = np.array(stopping.validation_scores if stopping else [])

    def _rounds(self, plan: BoostingPlan, examples: Examples, training: Training) -> Rounds:
        arguments = plan, training.data, examples, training.placement, training.workers
        if training.placement.kernel == "numba":
            return Rounds(*arguments)
        from jaxtree.boost.device import DeviceRounds

        return DeviceRounds(*arguments)

    def _run(self, rounds: Rounds, stopping: Stopping | None, verbose: bool) -> None:
        first = rounds.count
        rounds.note_loss()
        with Progress(verbose, "boosting", "rounds", self.max_iter - first) as progress:
            if stopping:
                self._run_until_stalled(rounds, stopping, progress)
            else:
                while rounds.count < self.max_iter:
                    rounds.grow()
                    progress.advance()
        rounds.note_loss()
        loss_before = finite(rounds.loss_after(first))
        loss_after = finite(rounds.loss_after(rounds.count))
        if loss_after - loss_before > LOSS_TOLERANCE * abs(loss_before):
            warnings.warn(
                f"Boosting raised the training loss from {loss_before:.6g} to {loss_after:.6g}. "
                "Lower learning_rate, or raise l2_regularization.",
                ConvergenceWarning,
                stacklevel=5,
            )

    def _run_until_stalled(self, rounds: Rounds, stopping: Stopping, progress: Progress) -> None:
        stopping.catch_up(rounds.count)
        while rounds.count < self.max_iter:
            for _ in range(min(stopping.next_check, self.max_iter) - rounds.count):
                rounds.grow()
                if stopping.is_by_loss:
                    rounds.note_loss()
                progress.advance()
            stopping.catch_up(rounds.count)
            progress.note(stopping.describe)
            if stopping.may_stall(rounds.count):
                return

    def _stops_early(self, data: BinnedDataset, validation: Validation) -> bool:
        has_validation = validation.is_given()
        has_weights = validation.sample_weight is not None
        data.processes.require_same({"whether X_val is given": has_validation, "whether it has weights": has_weights})
        if isinstance(self.early_stopping, str):
            return has_validation or data.total_rows > STOPS_EARLY_ABOVE
        if has_validation and not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False. "
                "Set it to 'auto' or True."
            )
        return bool(self.early_stopping)

    def _plan(self, loss: Loss, training: Training) -> BoostingPlan:
        """Hessians scale with the weights, and Poisson's with y. If those are small, so is a leaf's least hessian."""
        least_hessian = LEAST_HESSIAN
        for factors in training.weights, training.data.target.values if self.loss == "poisson" else None:
            if factors is not None:
                least_hessian *= min(1.0, max(training.data.processes.gather(float(factors.max()))))
        policy = training.settings.limited(min_weight_leaf=least_hessian, min_weight_split=2 * least_hessian).policy
        rates = float(self.learning_rate), float(self.l2_regularization), float(self.subsample)
        is_random = self.subsample < 1 or policy.is_random
        return BoostingPlan(loss, policy, *rates, self._seed(training.data.processes) if is_random else 0)

    def _seed(self, processes: Processes) -> int:
        if self.seed_ is None:
            self.seed_ = shared_seed(self.random_state, processes)
        return self.seed_

    @property
    def _is_classifier(self) -> bool:
        return self.__sklearn_tags__().estimator_type == "classifier"

    def _check_state(self) -> None:
        checks.check_schema(self.schema_)
        n_classes = checks.count_classes(vars(self)["classes_"]) if self._is_classifier else None
        checks.check_booster(self.trees_, self.baseline_, self.link_, self.schema_, n_classes)
