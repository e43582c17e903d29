"""A tree as a table of if-then rules."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from jaxtree.export.conditions import paths
from jaxtree.export.view import View
from jaxtree.export.words import Wording, native

Columns = dict[str, np.ndarray]


def export_rules(model: Any, *, precision: int | None = None) -> pd.DataFrame:
    """One row a leaf, indexed by its node. A `rule` tests each column once, however often the path does.

    `support`, `confidence` and `lift` count rows, whatever they weigh. docs/exports.md lists the columns.
    """
    view = View.of(model)
    wording = Wording(precision)
    tree = view.tree
    rules = {
        node: " and ".join(_grouped(wording.sentence(condition), len(path)) for condition in path.values()) or "always"
        for node, path in paths(tree, view.schema)
        if tree.is_leaf[node]
    }
    leaves = np.array(list(rules))
    columns = {
        "rule": list(rules.values()),
        **_for_each_output(view, leaves, _prediction),
        "rows": tree.n_node_samples[leaves],
        "support": view.rows[leaves] / view.rows[tree.is_leaf].sum(),
    }
    columns |= (
        {"impurity": tree.impurity[leaves]} if view.classes is None else _for_each_output(view, leaves, _of_classes)
    )
    if view.is_weighted:
        columns["weight"] = tree.weighted_n_node_samples[leaves]
    return pd.DataFrame(columns, pd.Index(leaves, name="node"))


def _for_each_output(view: View, leaves: np.ndarray, columns_of: Callable[[View, np.ndarray], Columns]) -> Columns:
    if not view.has_several_outputs:
        return columns_of(view, leaves)
    return {
        f"output {index}: {name}": column
        for index, output in enumerate(view.outputs)
        for name, column in columns_of(output, leaves).items()
    }


def _prediction(view: View, leaves: np.ndarray) -> Columns:
    tree = view.tree
    return {"prediction": tree.output[leaves, 0] if view.classes is None else view.classes[tree.vote[leaves]]}


def _of_classes(view: View, leaves: np.ndarray) -> Columns:
    votes = view.tree.vote[leaves]
    confidence = view.shares[leaves, votes]
    columns = {"confidence": confidence, "lift": confidence / view.shares[0, votes]}
    if view.class_rows is not None:
        counts = view.class_rows[leaves]
        counts = counts if (counts % 1).any() else counts.astype(np.int64)
        columns |= {f"rows of {native(name)}": column for name, column in zip(view.classes, counts.T, strict=True)}
    if view.is_weighted:
        columns["probability"] = view.tree.output[leaves, votes]
    return columns


def _grouped(sentence: str, n_sentences: int) -> str:
    return f"({sentence})" if n_sentences > 1 and " or " in sentence else sentence
