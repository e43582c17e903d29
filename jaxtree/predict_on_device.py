"""Predicting where a JAX array already is. It is imported only when needed, as the xla engine is."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import jax
import numpy as np
from jax import Array

from jaxtree import predict
from jaxtree.data.schema import Column, Schema
from jaxtree.data.tables import exact_float
from jaxtree.ensemble import Ensemble, Link, tied_by_output
from jaxtree.kernels.xla.arrays import padded, take
from jaxtree.kernels.xla.strategy import size_class
from jaxtree.kernels.xla.table import DeviceTable, block_height, blocks_of, join_rows, put_on
from jaxtree.kernels.xla.traverse import JoinedNodes, Sums, raw_scores, walk
from jaxtree.outputs import Widths, by_output, column_classes, likeliest
from jaxtree.runtime.programs import program
from jaxtree.tree import Tree

ROUNDING = 2.0**-12  # the most that float32 may move a regressor's prediction, as a share of the range of them all


class Answer(Enum):
    STOP = auto()  # [rows], of the one tree
    STOPS = auto()  # [rows, trees]
    SCORES = auto()  # [rows, scores]
    OUTPUTS = auto()  # [rows, columns]
    VALUE = auto()  # [rows], or [rows, outputs] for several
    VOTE = auto()  # likewise: the likeliest class's label


class Question(NamedTuple):
    answer: Answer
    dtype: np.dtype
    link: Link
    is_one_tree: bool
    averages_shares: bool
    widths: Widths


class Predictor:
    """An ensemble's predictions for a JAX array, on its device and in the caller's precision."""

    def __init__(self, ensemble: Ensemble, X: Array) -> None:
        (self._device,) = X.devices()
        self._ensemble = ensemble
        self._table = DeviceTable(X, self._device, ensemble.schema.columns)
        self._float = jax.dtypes.canonicalize_dtype(np.float64)

    def stops(self) -> Array:
        return self._ask(Answer.STOP, np.int32)

    def stops_by_tree(self) -> Array:
        return self._ask(Answer.STOPS, np.int32)

    def scores(self) -> Array:
        return self._ask(Answer.SCORES, self._float)

    def shares(self) -> Any:
        """With several outputs, a list."""
        shares = self._ask(Answer.OUTPUTS, self._float)
        widths = self._ensemble.widths
        return shares if len(widths) == 1 else split_outputs(widths, shares, on=self._device)

    def values(self) -> Any:
        """NumPy's float64, if the caller's float32 would blur the predictions."""
        if self._float == np.float64 or suits_float32(self._ensemble):
            return self._ask(Answer.VALUE, self._float)
        return np.array(jax.device_get(self._ask(Answer.VALUE, np.float64)))

    def classes(self) -> Any:
        """NumPy's, if JAX cannot hold them as they are."""
        classes = column_classes(self._ensemble.classes)
        if classes.dtype.kind in "biuf" and classes.dtype.isnative and classes.itemsize <= 8:
            with np.errstate(all="ignore"):
                narrowed = classes.astype(jax.dtypes.canonicalize_dtype(classes.dtype))
            if np.array_equal(narrowed, classes):
                return self._ask(Answer.VOTE, narrowed.dtype, narrowed)
        return classes.take(jax.device_get(self._ask(Answer.VOTE, np.int32, np.arange(len(classes)))))

    def _ask(self, answer: Answer, dtype: Any, labels: np.ndarray | None = None) -> Array:
        ensemble = self._ensemble
        question = Question(
            answer, np.dtype(dtype), ensemble.link, ensemble.is_one_tree, ensemble.averages_shares, ensemble.widths
        )
        nodes = _nodes_on(self._device, ensemble.trees, np.dtype(exact_float(self._table.dtype)))
        sums = Sums.of(ensemble)
        n_rows, n_features = self._table.shape
        width = max(n_features, len(ensemble.trees) if answer is Answer.STOPS else ensemble.n_scores)
        is_spreading = predict.spreads(ensemble.trees[0]) and answer is not Answer.STOP

        def of_block(rows: slice) -> Array:
            block = self._table.block(rows.start, block_height(n_rows, width))
            found, is_spread = evaluate(question, block, nodes, sums, labels, on=self._device)
            return self._with_spread_rows(found, rows, is_spread, labels) if is_spreading else found

        blocks = blocks_of(n_rows, width)
        lengths = tuple(rows.stop - rows.start for rows in blocks)
        return join_rows(lengths, [of_block(rows) for rows in blocks], on=self._device)

    def _with_spread_rows(self, found: Array, rows: slice, is_spread: Array, labels: np.ndarray | None) -> Array:
        """A row that C4.5 spreads takes any number of paths, which no fixed shape holds. The host takes its vote."""
        spread = np.flatnonzero(jax.device_get(is_spread)[: rows.stop - rows.start])
        if not len(spread):
            return found
        spread = padded(spread, size_class(len(spread), 64, 2), spread[0])
        shares = predict.outputs(self._ensemble, self._table.fetch(rows.start + spread))
        answers = shares if labels is None else labels.take(shares.argmax(1))
        return replace_rows(None, found, spread, answers, on=self._device)


@program()
def evaluate(
    question: Question, block: Array, nodes: JoinedNodes, sums: Sums, labels: Array | None
) -> tuple[Array, Any]:
    """Each row's answer and, of a single tree, whether the row is to be spread."""
    if question.answer is Answer.STOPS:
        return walk(nodes, nodes.roots, block)[0] - nodes.roots, None
    if not question.is_one_tree:
        scores = raw_scores(nodes, sums, block)
        scores = tied_by_output(scores, question.widths) if question.averages_shares else scores
        return _answer(question, scores, labels), None
    stop, is_spread = (found[:, 0] for found in walk(nodes, nodes.roots, block))
    return stop if question.answer is Answer.STOP else _answer(question, take(nodes.output, stop), labels), is_spread


@program()
def split_outputs(widths: Widths, shares: Array) -> list[Array]:
    return by_output(shares, widths)


@program(donates=(0,))
def replace_rows(_: None, array: Array, rows: Array, values: Array) -> Array:
    return array.at[rows].set(values.astype(array.dtype))


def _answer(question: Question, scores: Array, labels: Any) -> Array:
    is_single = len(question.widths) == 1
    if question.answer is Answer.VOTE:
        votes = question.link.vote(scores) if is_single else likeliest(scores, question.widths)
        return take(labels, votes).astype(question.dtype)
    found = scores if question.answer is Answer.SCORES else question.link.apply(scores)
    return (found[:, 0] if question.answer is Answer.VALUE and is_single else found).astype(question.dtype)


def can_follow(schema: Schema) -> bool:
    """If an array of numbers cannot stand for the columns, the host converts it, or refuses it."""
    return all(map(is_plain_number, schema.columns))


def is_plain_number(column: Column) -> bool:
    """Whether the column's values, or its categories, are numbers that trees see as they are."""
    if column.is_time or column.origin:
        return False
    return all(isinstance(category, int | float) for category in column.levels)


def suits_float32(ensemble: Ensemble) -> bool:
    """Whether a regressor's predictions do, judged by how far a single tree moves them."""
    if ensemble.n_outputs > 1:
        return all(suits_float32(ensemble.of_output(output)) for output in range(ensemble.n_outputs))
    lowest = min(tree.output.min() for tree in ensemble.trees)
    highest = max(tree.output.max() for tree in ensemble.trees)
    with np.errstate(over="ignore"):
        low, high = ensemble.link.apply(ensemble.bias + np.array([lowest, highest])).tolist()
    largest = max(-low, high)
    limits = np.finfo(np.float32)
    error = max(largest * float(limits.eps), float(limits.smallest_normal))
    return largest * ensemble.divisor <= float(limits.max) and error <= ROUNDING * (high - low)


# By an ensemble's last tree, and then by device and type: which trees it was, and their nodes.
_uploaded: WeakKeyDictionary[Tree, dict[Any, tuple[list[Any], JoinedNodes]]] = WeakKeyDictionary()


def _nodes_on(device: jax.Device, trees: Sequence[Tree], dtype: np.dtype) -> JoinedNodes:
    """They go up once, and stay for as long as the trees live."""
    kept = _uploaded.setdefault(trees[-1], {})
    which = [ref(tree) for tree in trees]
    found = kept.get((device, dtype))
    if found is None or found[0] != which:
        outputs = [predict.node_outputs(tree) for tree in trees]
        nodes = JoinedNodes.of(list(trees), outputs, dtype, partial(size_class, least=256, growth=2))
        found = kept[device, dtype] = which, put_on(device, nodes)
    return found[1]
