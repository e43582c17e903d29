"""Every estimator on a table of mixed columns, for the checks that must cover them all."""

from dataclasses import replace
from typing import Any

import jaxtree
from bench.tables import Spec

Algorithm = tuple[Spec, str, dict[str, Any]]  # the table, the estimator and its parameters

MIXED = Spec(rows=100_000, features=12, classes=3, nominal=3, missing=0.05, form="frame")
BRIEF = {"n_estimators": 4, "max_iter": 4, "random_state": 0}  # for each estimator, those that it takes


def _by_default(estimator: str) -> Algorithm:
    takes = getattr(jaxtree, estimator)().get_params()
    table = MIXED if estimator.endswith("Classifier") else replace(MIXED, classes=0)
    return table, estimator, {name: value for name, value in BRIEF.items() if name in takes}


# An estimator is covered as soon as the package exports it.
ALGORITHMS: dict[str, Algorithm] = {
    **{name: _by_default(name) for name in jaxtree.__all__ if name.endswith(("Classifier", "Regressor"))},
    "entropy, weights": (replace(MIXED, weighted=True), "DecisionTreeClassifier", {"criterion": "entropy"}),
    "boosted Poisson, by levels": (
        replace(MIXED, classes=0, counts=True, weighted=True),
        "HistGradientBoostingRegressor",
        {"loss": "poisson", "max_iter": 4, "max_leaf_nodes": None, "early_stopping": False},
    ),
    "boosted, two classes": (
        replace(MIXED, classes=2),
        "HistGradientBoostingClassifier",
        {"max_iter": 4, "random_state": 0},
    ),
    "Poisson": (replace(MIXED, classes=0, counts=True), "DecisionTreeRegressor", {"criterion": "poisson"}),
}
