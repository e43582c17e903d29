"""Every algorithm on a table of mixed columns: the table, the estimator and its parameters."""

from dataclasses import replace
from typing import Any

from bench.tables import Spec

MIXED = Spec(rows=100_000, features=12, classes=3, nominal=3, missing=0.05, form="frame")
ALGORITHMS: dict[str, tuple[Spec, str, dict[str, Any]]] = {
    "CART": (MIXED, "DecisionTreeClassifier", {}),
    "CART, entropy, weights": (replace(MIXED, weighted=True), "DecisionTreeClassifier", {"criterion": "entropy"}),
    "ID3": (MIXED, "ID3Classifier", {}),
    "C4.5": (MIXED, "C45Classifier", {}),
    "squared error": (replace(MIXED, classes=0), "DecisionTreeRegressor", {}),
    "Poisson": (replace(MIXED, classes=0, counts=True), "DecisionTreeRegressor", {"criterion": "poisson"}),
    "forest": (MIXED, "RandomForestClassifier", {"n_estimators": 4, "random_state": 0}),
}
