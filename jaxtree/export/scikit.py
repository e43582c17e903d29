"""A tree as scikit-learn's own, for the tools that accept no other."""

from typing import Any

import numpy as np
from sklearn import tree as sklearn_tree
from sklearn.tree._tree import NODE_DTYPE
from sklearn.tree._tree import Tree as SklearnTree

from jaxtree.data.inputs import follow_schema
from jaxtree.data.schema import Kind
from jaxtree.export.view import View
from jaxtree.predict import descend, spreads
from jaxtree.split.criteria import CRITERIA
from jaxtree.tree import Tree

FLOAT32_INTEGERS = 2**24  # from here on float32 skips whole numbers
SPARE_BITS = (1 << 16) - 1  # of a float64's last bits, these are zero midway between two float32s


def to_sklearn(model: Any, X: Any = None) -> Any:
    """A fitted scikit-learn tree with the same nodes. The model's splits must all be on numbers or bools.

    scikit-learn rounds its input to float32. Given `X`, such as the training table, this checks that no row takes
    another branch for it. Without `X` it judges by what the tree knows of the values next to each threshold.
    """
    view = View.of(model)
    _refuse_other_splits(view)
    thresholds = _float32_thresholds(view.tree)
    _refuse_nodes(view, _too_fine(view.tree, thresholds) if X is None else _crossed(view, thresholds, X))
    copy = sklearn_tree.DecisionTreeRegressor() if view.classes is None else sklearn_tree.DecisionTreeClassifier()
    if isinstance(criterion := getattr(model, "criterion", "gain_ratio"), str):
        copy.criterion = criterion if criterion in CRITERIA else "entropy"
    copy.tree_, copy.n_outputs_ = _sklearn_tree(view, thresholds), 1
    copy.n_features_in_ = copy.max_features_ = len(view.schema)
    if view.schema.named:
        copy.feature_names_in_ = model.feature_names_in_
    if view.classes is not None:
        copy.classes_, copy.n_classes_ = view.classes.copy(), len(view.classes)
    return copy


def _refuse_other_splits(view: View) -> None:
    for feature in np.unique(view.tree.feature[~view.tree.is_leaf]):
        if (column := view.schema.columns[feature]).kind not in (Kind.NUMBER, Kind.BOOL):
            raise ValueError(
                f"scikit-learn's trees split at thresholds on numbers only, and this one splits on the {column.kind} "
                f"column {column.name!r}. Encode it as numbers before fitting, or use export_sql."
            )
    if spreads(view.tree) and view.tree.saw_missing.any():
        raise ValueError("C4.5 sends missing values down every branch, and scikit-learn cannot. Use export_sql.")


def _float32_thresholds(tree: Tree) -> np.ndarray:
    """ONNX holds thresholds in float32 too, so they are rounded here, once and in the right direction.

    One that came from float32 data is rounded down, which routes every float32 as before. Any other is rounded as
    the data will be, so that a value equal to it still goes left, unless the next training value would too.
    """
    with np.errstate(over="ignore"):
        nearest, higher = tree.threshold.astype(np.float32), (tree.threshold + tree.margin).astype(np.float32)
    down = (nearest > tree.threshold) & (tree.threshold.view(np.int64) & SPARE_BITS == 0)
    down |= (tree.margin > 0) & (nearest == higher)
    return np.where(down, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _too_fine(tree: Tree, rounded: np.ndarray) -> np.ndarray:
    """The splits whose nearest values merge. Where those are unknown, the splits whose threshold is out of float32's
    range, or between its integers, or merges with one above it."""
    size, limits = np.abs(np.where(np.isfinite(tree.threshold), tree.threshold, 0)), np.finfo(np.float32)
    faulty = (size > limits.max) | ((size > 0) & (size < limits.smallest_subnormal))
    with np.errstate(over="ignore", invalid="ignore"):
        step = np.spacing(np.abs(rounded)).astype(float)
        faulty |= (size >= FLOAT32_INTEGERS) & (size % (step / 2) != 0)
    nodes = above = np.flatnonzero(~tree.is_leaf)
    while (below := above > 0).any():
        nodes, above = nodes[below], tree.parent[above[below]]
        faulty[nodes] |= (tree.feature[nodes] == tree.feature[above]) & (rounded[nodes] == rounded[above])
    with np.errstate(over="ignore"):
        lower, higher = (tree.threshold + np.outer([-1, 1], tree.margin)).astype(np.float32)
    merged = (lower > rounded) | (higher <= rounded) | (size > limits.max)
    return np.flatnonzero(np.where(tree.margin > 0, merged, faulty))


def _crossed(view: View, rounded: np.ndarray, X: Any) -> np.ndarray:
    """The splits at which a row of `X` changes sides."""
    tree, table, faulty = view.tree, follow_schema(X, view.schema, "the model"), []
    for block in map(table.read, table.blocks()):
        rows, nodes = np.arange(len(block)), descend(tree, block)
        while (below := nodes > 0).any():
            rows, nodes = rows[below], tree.parent[nodes[below]]
            values = block[rows, tree.feature[nodes]]
            with np.errstate(over="ignore"):
                faulty.append(nodes[(values <= tree.threshold[nodes]) != (values.astype(np.float32) <= rounded[nodes])])
    return np.unique(np.concatenate([np.empty(0, int), *faulty]))


def _refuse_nodes(view: View, nodes: np.ndarray) -> None:
    if len(nodes):
        name, threshold = view.schema.columns[view.tree.feature[nodes[0]]].name, float(view.tree.threshold[nodes[0]])
        raise ValueError(
            f"scikit-learn rounds to float32, which cannot keep apart the two sides of {name!r} <= {threshold!r}. "
            "Shift or scale that column, or fit on float32. If no row lies that near, pass the table as X to check it."
        )


def _sklearn_tree(view: View, thresholds: np.ndarray) -> Any:
    """Built as unpickling would build it: scikit-learn has no public way to make a tree from arrays."""
    tree, nodes = view.tree, np.zeros(view.tree.node_count, NODE_DTYPE)
    nodes["left_child"], nodes["right_child"], nodes["threshold"] = tree.children_left, tree.children_right, thresholds
    for name in ("feature", "impurity", "n_node_samples", "weighted_n_node_samples"):
        nodes[name] = getattr(tree, name)
    nodes["missing_go_to_left"] = (tree.unseen_branch if spreads(tree) else tree.missing_branch) == 0
    copy = SklearnTree(len(view.schema), np.array([tree.output.shape[1]], np.intp), 1)
    state = {"max_depth": tree.max_depth, "node_count": tree.node_count, "nodes": nodes, "values": tree.value.copy()}
    copy.__setstate__(state)
    return copy
