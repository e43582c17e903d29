"""What a contestant is given and gives back, and how a table is made fit for the peers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bench.tables import Table, as_categories

BINS = 255
BIN_SAMPLE_ROWS = 32_768  # as many as jaxtree places its bins on


@dataclass(frozen=True)
class Task:
    table: Table
    estimator: str  # a class of jaxtree
    params: dict[str, Any]
    threads: int
    leaves: int = 0  # of jaxtree's tree, once it is known

    @property
    def depth(self) -> int | None:
        return self.params.get("max_depth")

    @property
    def is_boosting(self) -> bool:
        return "Boosting" in self.estimator


@dataclass(frozen=True)
class Model:
    predict: Callable[[Any], np.ndarray]
    describe: Callable[[], dict[str, Any]] = dict
    outputs: Callable[[Any], np.ndarray] | None = None  # a booster's, as `Table.loss` takes them
    estimator: Any = None  # if it is jaxtree's


Trainer = Callable[[], Model]


def quantile_matrix(X: Any, y: np.ndarray, task: Task) -> Any:
    import xgboost

    options = {"weight": task.table.weights, "max_bin": BINS, "nthread": task.threads, "enable_categorical": True}
    return xgboost.QuantileDMatrix(X, y, **options)


def converted(X: Any, finish: Callable[[pd.DataFrame], Any] = lambda frame: frame) -> tuple[Any, Callable[[Any], Any]]:
    """The table without text columns, which no peer takes, and the function that does the same to new rows."""
    if not isinstance(X, pd.DataFrame):
        return X, lambda X: X
    frame = as_categories(X)
    return finish(frame), lambda X: finish(as_categories(X, like=frame))
