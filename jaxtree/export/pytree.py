"""A fitted model as a function of JAX's, to call inside a program of the user's own."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtree.data.schema import Column
from jaxtree.ensemble import Ensemble, Link
from jaxtree.kernels.xla.table import Coding, coded, codings_of, holds, in_float64, widened
from jaxtree.kernels.xla.traverse import JoinedNodes, Sums, raw_scores
from jaxtree.outputs import Widths, by_output
from jaxtree.predict import spreads
from jaxtree.predict_on_device import is_plain_number, suits_float32

IN_64_BITS = "Call to_jax, and the function that it gives, under jax.enable_x64."


def to_jax(model: Any) -> "JaxModel":
    """The model as a callable pytree, from rows [..., features] to `predict_proba` or a regressor's `predict`.

    It works in float32, or in float64 if it is made under `jax.enable_x64`.
    """
    ensemble = Ensemble.of(model)
    dtype = jax.dtypes.canonicalize_dtype(np.float64)
    _refuse_inexpressible(ensemble, dtype)
    trees = list(ensemble.trees)
    nodes = JoinedNodes.of(trees, [tree.output.astype(dtype) for tree in trees], dtype)
    sums = Sums.of(ensemble, dtype)
    codings = codings_of(ensemble.schema.columns, dtype)
    is_regression = ensemble.classes is None
    static = ensemble.link, is_regression, ensemble.widths, len(ensemble.schema), dtype
    return jax.device_put(JaxModel(nodes, sums, codings, *static))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class JaxModel:
    """Made by `to_jax`."""

    nodes: JoinedNodes
    sums: Sums
    codings: dict[int, Coding]
    link: Link = field(metadata={"static": True})
    is_regression: bool = field(metadata={"static": True})
    widths: Widths = field(metadata={"static": True})
    n_features: int = field(metadata={"static": True})
    dtype: np.dtype = field(metadata={"static": True})

    def __call__(self, rows: Any) -> Any:
        """[..., classes], or [...] for a regressor. With several outputs, a list of the one, or [..., outputs]."""
        if jax.dtypes.canonicalize_dtype(self.dtype) != self.dtype:
            raise TypeError("This function was made under jax.enable_x64, and works only there. Call to_jax again.")
        rows = jnp.asarray(rows)
        if rows.shape[-1:] != (self.n_features,):
            raise ValueError(f"rows must have {self.n_features} features on the last axis, not the shape {rows.shape}.")
        return _predict(self, rows)


@jax.jit
def _predict(model: JaxModel, rows: Array) -> Any:
    # The caller's stricter rules are for their own code.
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        values = _as_floats(rows.reshape(-1, model.n_features), model.dtype)
        outputs = model.link.apply(raw_scores(model.nodes, model.sums, coded(values, model.codings, model.dtype)))
        outputs = outputs.reshape(rows.shape[:-1] + outputs.shape[1:])
        if len(model.widths) == 1:
            return outputs[..., 0] if model.is_regression else outputs
        return outputs if model.is_regression else by_output(outputs, model.widths)


def _as_floats(rows: Array, dtype: np.dtype) -> Array:
    if not jnp.isdtype(rows.dtype, ("bool", "integral", "real floating")):
        raise TypeError(f"rows must be real numbers, not {rows.dtype}.")
    if not np.can_cast(rows.dtype, dtype):
        raise TypeError(f"{dtype} would round rows of {rows.dtype}. Convert them yourself, or keep them: {IN_64_BITS}")
    if not jnp.issubdtype(rows.dtype, jnp.floating):
        return rows.astype(dtype)
    return in_float64(widened(rows)) if dtype == np.float64 else widened(rows)


def _refuse_inexpressible(ensemble: Ensemble, dtype: np.dtype) -> None:
    if spreads(ensemble.trees[0]):
        raise ValueError(
            "to_jax cannot express C4.5, which sends a row with a missing value down any number of paths. "
            "Use its predict_proba, or fit a DecisionTreeClassifier."
        )
    for column in ensemble.schema.columns:
        _require_numbers(column, dtype)
    if ensemble.classes is None and dtype == np.float32:
        for output in range(ensemble.n_outputs):
            _require_float32(ensemble.of_output(output))


def _require_float32(ensemble: Ensemble) -> None:
    is_constant = not any(np.ptp(tree.output) for tree in ensemble.trees)
    if not (is_constant or suits_float32(ensemble)):
        raise ValueError(f"float32 would blur or overflow this model's predictions. {IN_64_BITS}")


def _require_numbers(column: Column, dtype: np.dtype) -> None:
    if not is_plain_number(column):
        raise ValueError(
            f"to_jax cannot express column {column.name!r}: a JAX array of floats holds no text, dates, durations or "
            "whole numbers above 2^53. Encode it as numbers and fit again, naming codes in categorical_features."
        )
    if not all(holds(dtype, category) for category in column.levels):
        fix = IN_64_BITS if dtype == np.float32 else "Number them from 0, and fit again."
        raise ValueError(f"to_jax cannot express column {column.name!r}: {dtype} would round its categories. {fix}")
