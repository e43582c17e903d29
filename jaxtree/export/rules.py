"""A tree as a table of if-then rules."""

from typing import Any

import numpy as np
import pandas as pd

from jaxtree.export.conditions import paths
from jaxtree.export.view import View
from jaxtree.export.words import Wording


def export_rules(model: Any, *, precision: int | None = None) -> pd.DataFrame:
    """One row a leaf, indexed by its node. A `rule` tests each column once, however often the path does.

    `support` is the leaf's share of the training weight, and `confidence` the share of that which has the predicted
    class. A regression tree gives the leaf's `impurity` instead.
    """
    view, wording = View.of(model), Wording(precision)
    tree = view.tree
    rules = {
        node: " and ".join(_grouped(wording.sentence(condition), len(path)) for condition in path.values()) or "always"
        for node, path in paths(tree, view.schema)
        if tree.is_leaf[node]
    }
    leaves = np.array(list(rules))
    output = tree.output[leaves]
    columns = {
        "rule": list(rules.values()),
        "prediction": output[:, 0] if view.classes is None else view.classes[tree.vote[leaves]],
        "rows": tree.n_node_samples[leaves],
        "support": tree.weighted_n_node_samples[leaves] / tree.weighted_n_node_samples[0],
    }
    columns |= {"impurity": tree.impurity[leaves]} if view.classes is None else {"confidence": output.max(1)}
    return pd.DataFrame(columns, pd.Index(leaves, name="node"))


def _grouped(sentence: str, n_sentences: int) -> str:
    return f"({sentence})" if n_sentences > 1 and " or " in sentence else sentence
