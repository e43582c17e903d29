"""From a file to the estimator or the dataset that it holds."""

import os
from typing import Any

import numpy as np

import jaxtree
from jaxtree.estimators.base import DESCRIPTION, Estimator
from jaxtree.estimators.members import Members
from jaxtree.store import checks, container, dataset, model

MODELS = (
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ID3Classifier",
    "C45Classifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
)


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


def _restore(document: dict[str, Any], arrays: list[np.ndarray]) -> Estimator:
    saved = model.restore(document, arrays)
    checks.require(saved.name in MODELS, "it holds an unknown kind of model")
    estimator = getattr(jaxtree, saved.name)(**saved.parameters)
    for name in sorted(saved.fitted, key=lambda name: name not in DESCRIPTION):  # first, as the trees refer to it
        setattr(estimator, name, saved.fitted[name])
    if isinstance(estimator, Members):
        seeds = estimator.__dict__.setdefault("seeds_", (None,) * len(estimator))  # format 1 has none
        checks.require(len(seeds) == len(estimator), "its seeds do not match its trees")
    estimator._check_state()
    return estimator
