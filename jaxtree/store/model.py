"""A model as the document of a file: its class by name, its parameters and its fitted attributes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxtree.store import container, values
from jaxtree.store.checks import require

# A file holds no code. Predicting needs none, and another fit refuses this until it is replaced.
UNSAVED_FUNCTION = "<a function, which was not saved>"


class Saved(NamedTuple):
    name: str
    parameters: dict[str, Any]
    fitted: dict[str, Any]


def write(path: container.Path, name: str, parameters: dict[str, Any], attributes: dict[str, Any]) -> None:
    """Of the `attributes`, only the fitted ones are kept."""
    portable = {key: _portable(key, value) for key, value in parameters.items()}
    fitted = {key: value for key, value in attributes.items() if _is_fitted_state(key)}
    arrays: list[np.ndarray] = []
    document = {"model": name, "parameters": _encode(portable, arrays), "fitted": _encode(fitted, arrays)}
    restore(document, arrays)  # what would not load is never written
    container.write(path, document, arrays)


def restore(document: dict[str, Any], arrays: list[np.ndarray]) -> Saved:
    fitted = _decode(document["fitted"], arrays)
    require([_is_fitted_state(name) for name in fitted], "it holds an attribute that is not fitted state")
    return Saved(document["model"], _decode(document["parameters"], arrays), fitted)


def _portable(name: str, value: Any) -> Any:
    if name == "device" and not isinstance(value, str):
        return "auto"  # a JAX device belongs to its process, and every device grows the same tree
    if name == "oob_score" and callable(value):
        return True  # the score that it gave is kept, as oob_score_
    if name in ("loss", "scoring") and callable(value):
        return UNSAVED_FUNCTION
    if isinstance(value, pd.Index | pd.Series):
        return value.tolist()
    if name == "class_weight" and isinstance(value, list):
        return [dict(one) for one in value]
    return dict(value) if isinstance(value, dict) else value


def _is_fitted_state(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _encode(state: dict[str, Any], arrays: list[np.ndarray]) -> dict[str, Any]:
    encoded = {}
    for name, value in state.items():
        try:
            encoded[name] = values.encode(value, arrays)
        except TypeError as error:
            raise ValueError(f"in {'the categories of a column' if name == 'schema_' else name}, {error}") from error
    return encoded


def _decode(state: dict[str, Any], arrays: list[np.ndarray]) -> dict[str, Any]:
    return {name: values.decode(node, arrays) for name, node in state.items()}
