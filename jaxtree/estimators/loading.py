"""An estimator to a file and back: its class by name, its parameters and its fitted attributes."""

import os
from typing import Any

import numpy as np
import pandas as pd

import jaxtree
from jaxtree.estimators.base import Estimator
from jaxtree.estimators.single import SingleTree
from jaxtree.estimators.tasks import Classifier
from jaxtree.store import checks, container, dataset, values

MODELS = (
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ID3Classifier",
    "C45Classifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
)


def save_model(model: Estimator, path: str | os.PathLike[str]) -> None:
    name = type(model).__name__
    if name not in MODELS or type(model) is not getattr(jaxtree, name):
        raise TypeError(f"Cannot save a {name}: a model file holds jaxtree's own estimators only. Use pickle.")
    settings = {key: _portable(key, value) for key, value in model.get_params(deep=False).items()}
    fitted = {key: value for key, value in vars(model).items() if _is_fitted_state(key)}
    arrays: list[np.ndarray] = []
    try:
        document = {"model": name, "parameters": _encode(settings, arrays), "fitted": _encode(fitted, arrays)}
        _restore(document, arrays)  # what would not load is never written
        container.write(path, document, arrays)
    except ValueError as error:
        raise ValueError(f"Cannot save {os.fspath(path)}: {error}") from error


def load(path: str | os.PathLike[str]) -> Any:
    """The model or BinnedDataset saved at `path`. No code in it is run, and a damaged file raises ValueError."""
    try:
        document, arrays = container.read(path)
        return (dataset.restore if dataset.KEY in document else _restore)(document, arrays)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # a file may hold anything, so whatever it breaks is the file's fault
        cause = error if type(error) is ValueError else f"its content is invalid ({type(error).__name__}: {error})."
        raise ValueError(f"Cannot load {os.fspath(path)}: {cause}") from error


def _portable(name: str, value: Any) -> Any:
    if name == "device" and not isinstance(value, str):
        return "auto"  # a JAX device belongs to its process, and every device grows the same tree
    if name == "oob_score" and callable(value):
        return True  # the score that it gave is kept, as oob_score_
    if isinstance(value, pd.Index | pd.Series):
        return value.tolist()
    return dict(value) if isinstance(value, dict) else value


def _is_fitted_state(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _encode(state: dict[str, Any], arrays: list[np.ndarray]) -> dict[str, Any]:
    encoded = {}
    for name, value in state.items():
        try:
            encoded[name] = values.encode(value, arrays)
        except TypeError as error:
            raise ValueError(f"in {'the levels of a column' if name == 'schema_' else name}, {error}") from error
    return encoded


def _decode(state: dict[str, Any], arrays: list[np.ndarray]) -> dict[str, Any]:
    return {name: values.decode(node, arrays) for name, node in state.items()}


def _restore(document: dict[str, Any], arrays: list[np.ndarray]) -> Estimator:
    checks.require(document["model"] in MODELS, "it holds an unknown kind of model")
    settings, fitted = _decode(document["parameters"], arrays), _decode(document["fitted"], arrays)
    checks.require([_is_fitted_state(name) for name in fitted], "it holds an attribute that is not fitted state")
    model = getattr(jaxtree, document["model"])(**settings)
    vars(model).update(fitted)
    _check(model)
    return model


def _check(model: Any) -> None:
    checks.check_schema(model.schema_)
    n_classes = None
    if isinstance(model, Classifier):
        classes = model.classes_
        checks.require(isinstance(classes, np.ndarray) and classes.ndim == 1 and classes.size, "it has no classes")
        n_classes = len(classes)
    trees = [model.tree_] if isinstance(model, SingleTree) else model.trees_
    checks.require(isinstance(trees, list) and len(trees), "it holds no tree")
    for tree in trees:
        checks.check_tree(tree, model.schema_, n_classes)
