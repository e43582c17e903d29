"""Predicting where a JAX array already is. This imports JAX, so it is imported only when needed."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtree import predict
from jaxtree.data.schema import Kind, Schema
from jaxtree.kernels.xla.arrays import padded, take
from jaxtree.kernels.xla.shards import Shards
from jaxtree.kernels.xla.strategy import size_class
from jaxtree.kernels.xla.table import Block, DeviceTable
from jaxtree.kernels.xla.traverse import descend, look_up, mean
from jaxtree.runtime.programs import exact
from jaxtree.tree import Tree

ROUNDING = 2.0**-12  # the most that float32 may move a regressor's prediction, as a share of the range of them all

_VOTES = attrgetter("vote")


def can_follow(schema: Schema) -> bool:
    """Whether an array of numbers can stand for these columns. If not, the host converts it, or refuses it."""
    return not any(column.origin for column in schema.columns) and all(
        column.kind not in (Kind.DATE, Kind.DURATION) and all(isinstance(level, int | float) for level in column.levels)
        for column in schema.columns
    )


class Predictor:
    """The predictions of some trees for a JAX array, on its device and in the caller's precision."""

    def __init__(self, trees: Sequence[Tree], X: Array, schema: Schema) -> None:
        (self._device,) = X.devices()
        self._trees, self._shards = trees, Shards([self._device])
        self._table = DeviceTable(X, self._device, schema.columns)
        self._float = jax.dtypes.canonicalize_dtype(np.float64)

    def stops(self) -> Array:
        """[rows], of the one tree."""
        return self._map(lambda block: self._stops(self._trees[0], block))

    def stops_by_tree(self) -> Array:
        """[rows, trees]"""
        return self._map(lambda block: jnp.column_stack([self._stops(tree, block) for tree in self._trees]))

    def shares(self) -> Array:
        return self._map(lambda block: self._outputs(block).astype(self._float))

    def values(self) -> Any:
        """NumPy's float64, if the caller's float32 would blur the predictions."""
        if self._float == np.float64 or _suits_float32(self._trees):
            return self._map(lambda block: self._outputs(block)[:, 0].astype(self._float))
        return np.array(self._shards.fetch(self._map(lambda block: self._outputs(block)[:, 0])))

    def classes(self, classes: np.ndarray) -> Any:
        """NumPy's, if JAX cannot hold them as they are."""
        if classes.dtype.kind in "biuf" and classes.dtype.isnative and classes.itemsize <= 8:
            with np.errstate(all="ignore"):
                narrowed = classes.astype(jax.dtypes.canonicalize_dtype(classes.dtype))
            if np.array_equal(narrowed, classes):
                return self._map(lambda block: take(self._shards.share(narrowed), self._votes(block)))
        return classes.take(self._shards.fetch(self._map(self._votes)))

    def _map(self, work: Callable[[Block], Array]) -> Array:
        with exact():
            parts = [work(self._table.read(rows))[: rows.stop - rows.start] for rows in self._table.blocks()]
            return jax.device_put(jnp.concatenate(parts), self._device)

    def _stops(self, tree: Tree, block: Block) -> Array:
        return descend(self._shards, tree, block.values)[0]

    def _votes(self, block: Block) -> Array:
        tree, *others = self._trees
        if others or predict.spreads(tree):
            return self._outputs(block).argmax(1)
        return look_up(self._shards, tree, _VOTES, self._stops(tree, block))

    def _outputs(self, block: Block) -> Array:
        return mean(self._shards, self._trees, partial(self._outputs_of, block))

    def _outputs_of(self, block: Block, tree: Tree) -> Array:
        """A row that C4.5 spreads takes any number of paths, which no fixed shape holds. The host takes its vote."""
        nodes, is_spread = descend(self._shards, tree, block.values)
        outputs = look_up(self._shards, tree, predict.node_outputs, nodes)
        if predict.spreads(tree) and len(rows := np.flatnonzero(self._shards.fetch(is_spread)[: block.shape[0]])):
            rows = padded(rows, size_class(len(rows), 64, 2), rows[0])
            return outputs.at[rows].set(predict.outputs(tree, block.fetch(rows)))
        return outputs


def _suits_float32(trees: Sequence[Tree]) -> bool:
    low, high = float(min(tree.output.min() for tree in trees)), float(max(tree.output.max() for tree in trees))
    largest, limits = max(-low, high), np.finfo(np.float32)
    error = max(largest * float(limits.eps), float(limits.smallest_normal))
    return largest <= float(limits.max) and error <= ROUNDING * (high - low)
