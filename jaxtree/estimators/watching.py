"""The rows that a booster's early stopping goes by, and how it scores them."""

import math
from collections.abc import Callable
from functools import wraps
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxtree.boost.losses import Loss
from jaxtree.boost.replay import RowSource
from jaxtree.boost.rounds import Rounds
from jaxtree.boost.sampling import spread_sample
from jaxtree.boost.scores import Examples
from jaxtree.boost.stopping import Measure, Stopping, Watched, as_array, finite
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.inputs import follow_schema
from jaxtree.data.schema import Schema
from jaxtree.data.tables import Table
from jaxtree.data.target import Target
from jaxtree.data.weights import check_weights
from jaxtree.estimators.training import Training
from jaxtree.runtime.memory import require_memory
from jaxtree.tree import LEAF_FIELDS, Tree

if TYPE_CHECKING:
    from jaxtree.estimators.booster import Booster

SCORED_ROWS = 10_000  # of the training rows, for a scorer, as in scikit-learn


class Validation(NamedTuple):
    """As they were passed to `fit`."""

    X: Any
    y: Any
    sample_weight: Any

    def is_given(self) -> bool:
        if isinstance(self.X, str | PathLike | BinnedDataset):
            raise ValueError("X_val must be a table in memory, and not a file or a BinnedDataset.")
        if self.X is not None and self.y is None:
            raise ValueError("X_val is provided, but y_val was not provided.")
        if self.X is None and (self.y is not None or self.sample_weight is not None):
            given = "sample_weight_val" if self.y is None else "y_val"
            raise ValueError(f"{given} is provided, but X_val was not provided.")
        return self.X is not None


class Watcher:
    """It settles the validation rows. In its `examples`, those that it has held out have no weight."""

    def __init__(
        self, model: "Booster", loss: Loss, examples: Examples, given: Validation, training: Training, source: RowSource
    ) -> None:
        self.examples = examples
        self._model = model
        self._loss = loss
        self._data = training.data
        self._source = source
        self._workers = training.workers
        self._validation: tuple[Table, Examples] | None = None
        if given.is_given():
            self._validation = self._read(given)
        elif model.do_early_stopping_ and model.validation_fraction is not None:
            self._validation = self._hold_out(model.validation_fraction)

    def stopping(self, rounds: Rounds, earlier: "Booster | None") -> Stopping | None:
        model = self._model
        if not model.do_early_stopping_:
            return None
        by_loss = isinstance(model.scoring, str) and model.scoring == "loss"
        measure = self._by_loss if by_loss else self._by_scorer
        on_training = (
            (lambda n: -finite(rounds.loss_after(n))) if by_loss else measure(rounds, *self._training_sample())
        )
        on_validation = measure(rounds, *self._validation) if self._validation else None
        stopping = Stopping(on_training, on_validation, by_loss, model.n_iter_no_change, model.tol)
        if earlier:
            rounds.note_loss()
            # The rounds know the training loss only from now on.
            again = on_validation or (measure(rounds, *self._training_rows()) if by_loss else on_training)
            stopping.resume(earlier.train_score_, earlier.validation_score_, earlier.n_iter_, again)
        return stopping

    def _read(self, given: Validation) -> tuple[Table, Examples]:
        table = follow_schema(given.X, self._data.schema, type(self._model).__name__, self._model.n_jobs)
        target = self._model._validation_target(Target(given.y, len(table)))
        return table, Examples(target, check_weights(given.sample_weight, len(table)))

    def _hold_out(self, fraction: float) -> tuple[Table, Examples]:
        n_rows = self._n_counted()
        size = int(fraction) if isinstance(fraction, Integral) else math.ceil(fraction * n_rows)
        rows = self._spread(size) if size < n_rows else np.empty(0, int)
        if not any(self._data.processes.gather(len(rows))):
            raise ValueError(
                f"validation_fraction={fraction} leaves none of the {n_rows:,} rows to train on, or none to validate "
                "on. Change it, or set early_stopping=False."
            )
        held = self._take(rows)
        self.examples = self.examples.without(rows)
        return held

    def _training_sample(self) -> tuple[Table, Examples]:
        return self._take(self._spread(SCORED_ROWS)) if self._n_counted() > SCORED_ROWS else self._training_rows()

    def _training_rows(self) -> tuple[Table, Examples]:
        return self._take(np.flatnonzero(self.examples.counts))

    def _take(self, rows: np.ndarray) -> tuple[Table, Examples]:
        return self._source(rows), self.examples.take(rows)

    def _n_counted(self) -> int:
        return sum(self._data.processes.gather(int(np.count_nonzero(self.examples.counts))))

    def _spread(self, size: int) -> np.ndarray:
        labels = self.examples.target if self._model._is_classifier else None
        processes = self._data.processes
        return spread_sample(self.examples.counts, labels, size, self._model._seed(processes), processes)

    def _watch(self, table: Table, examples: Examples) -> Watched:
        return Watched(self._loss, table, examples, self._model.baseline_, self._workers, self._data.processes)

    def _by_loss(self, rounds: Rounds, table: Table, examples: Examples) -> Measure:
        watched = self._watch(table, examples)
        return lambda n_rounds: watched.negative_loss(rounds.trees_after(n_rounds))

    def _by_scorer(self, rounds: Rounds, table: Table, examples: Examples) -> Measure:
        """The scorer is given the model so far, and the rows as numbers."""
        from sklearn.metrics import check_scoring

        model, join = self._model, self._data.processes.join
        scorer = check_scoring(model, model.scoring)
        watched = self._watch(table, examples)
        X = self._matrix_for_scorer(table)
        y = join(vars(model)["classes_"][examples.target] if model._is_classifier else examples.target)
        weights = {} if examples.weight is None else {"sample_weight": join(examples.weight)}
        schema = Schema.of_numbers(X.shape[1])
        no_trees = (_leaf_of_zero(),) * self._loss.n_scores

        def score(n_rounds: int) -> float:
            trees = rounds.trees_after(n_rounds)
            watched.follow(trees)
            so_far = model._with_state(vars(model) | {"schema_": schema, "trees_": tuple(trees) or no_trees})
            _tell_scores(so_far, X, join(watched.scores.T.copy()))
            return float(self._data.processes.on_first(lambda: scorer(so_far, X, y, **weights)))

        return score

    def _matrix_for_scorer(self, table: Table) -> np.ndarray:
        processes = self._data.processes
        n_rows = sum(processes.gather(len(table)))
        n_features = table.shape[1]
        with processes.together():
            require_memory(
                n_rows * n_features * np.dtype(np.float64).itemsize,
                f"The dense matrix of {n_rows:,} rows and {n_features:,} columns that the scorer is given",
                'Use scoring="loss", which needs none.',
            )
        return processes.join(as_array(table))


def _leaf_of_zero() -> Tree:
    """A model needs a tree even before its first round."""
    tests = {name: np.full(1, value) for name, value in LEAF_FIELDS.items()}
    totals = {"impurity": np.zeros(1), "n_node_samples": np.ones(1, np.int64), "weighted_n_node_samples": np.ones(1)}
    no_categories = np.empty(0, np.int32)
    return Tree(**tests, **totals, output=np.zeros((1, 1)), level=no_categories, level_branch=no_categories)


def _tell_scores(model: "Booster", X: np.ndarray, scores: np.ndarray) -> None:
    """So that its methods need not take these rows down all its trees again in every round."""

    def knowing(method: Callable[[Any], Any], answer: Callable[[np.ndarray], np.ndarray]) -> Callable[[Any], Any]:
        return wraps(method)(lambda rows: answer(scores) if rows is X else method(rows))

    for name, answer in model._answers().items():
        setattr(model, name, knowing(getattr(model, name), answer))
