"""Whether what a file holds is valid. The kernels index with these arrays and check no bounds."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from jaxtree import ragged
from jaxtree.data.schema import Column, Kind, Schema
from jaxtree.ensemble import Link
from jaxtree.outputs import Widths, by_output
from jaxtree.tree import LEAF_FIELDS, MULTIWAY, ORDINAL, SPREAD, STAY, SUBSET, THRESHOLD, Tree

DTYPES = {name: value.dtype for name, value in LEAF_FIELDS.items()} | {
    "output": np.dtype(np.float64),
    "class_rows": np.dtype(np.float64),
    "impurity": np.dtype(np.float64),
    "n_node_samples": np.dtype(np.int64),
    "weighted_n_node_samples": np.dtype(np.float64),
    "level": np.dtype(np.int32),
    "level_branch": np.dtype(np.int32),
}
SPLITS_OF = {Kind.NOMINAL: (ORDINAL, SUBSET, MULTIWAY), Kind.ORDINAL: (ORDINAL,), Kind.IGNORED: ()}  # others: THRESHOLD


def require(holds: Any, fault: str) -> None:
    if not np.all(holds):
        raise ValueError(f"{fault}.")


def require_array(array: Any, dtype: Any, shape: tuple[int, ...], name: str) -> None:
    fits = isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == shape
    require(fits and array.flags.aligned, f"its {name} has the wrong type or shape")


def check_schema(schema: Any) -> None:
    require(isinstance(schema, Schema) and isinstance(schema.columns, Sequence) and len(schema), "it has no columns")
    require([_is_column(column) for column in schema.columns], "a column is invalid")
    require(len(set(schema.names)) == len(schema), "two columns have the same name")


def count_classes(classes: Any) -> int:
    require(isinstance(classes, np.ndarray) and classes.ndim == 1 and classes.size, "it has no classes")
    return len(classes)


def check_trees(trees: Any, schema: Schema, classes: Any, has_classes: bool, takes_several: bool) -> None:
    """Those of a forest, or a single tree."""
    require(len(trees) and isinstance(trees[0], Tree), "it holds no tree")
    if has_classes:
        is_several = isinstance(classes, list) and len(classes) > 1
        widths = tuple(map(count_classes, classes if is_several else [classes]))
    else:
        require(classes is None, "a regressor has classes")
        widths = (1,) * max(1, np.shape(trees[0].output)[-1])
    require(takes_several or len(widths) == 1, "this kind of model has only one output")
    for tree in trees:
        check_tree(tree, schema, widths, has_classes)


def check_tree(tree: Any, schema: Schema, widths: Widths, has_classes: bool) -> None:
    """Each step relies on those before it."""
    require(isinstance(tree, Tree), "it holds no tree")
    _check_arrays(tree, sum(widths))
    _check_structure(tree)
    _check_splits(tree, schema)
    _check_categories(tree, schema)
    weight = tree.weighted_n_node_samples
    require(np.isfinite(weight) & (weight >= 0) & ((weight > 0) | tree.is_leaf), "a node's weight is invalid")
    require(np.isfinite(tree.output), "a node's output is not finite")
    require(np.isfinite(tree.class_rows) & (tree.class_rows >= 0), "a node's count of rows is invalid")
    for shares in by_output(tree.output, widths) if has_classes else []:
        require((shares >= 0).all() and np.allclose(shares.sum(1), 1), "class shares do not sum to 1")


def check_booster(trees: Any, baseline: Any, link: Any, schema: Schema, n_classes: int | None) -> None:
    n_scores = 1 if n_classes in (None, 2) else n_classes
    links = {None: (Link.IDENTITY, Link.EXP), 2: (Link.SIGMOID,)}.get(n_classes, (Link.SOFTMAX,))
    require(isinstance(link, str) and link in links, "its link does not suit its target")
    is_vector = isinstance(baseline, np.ndarray) and baseline.dtype == np.float64 and baseline.shape == (n_scores,)
    require(is_vector and np.isfinite(baseline).all(), "its baseline is invalid")
    require(len(trees) and len(trees) % len(baseline) == 0, "its trees do not make whole rounds")
    for tree in trees:
        check_tree(tree, schema, (1,), has_classes=False)
        require(tree.missing_branch != SPREAD, "a booster's tree spreads its missing values")


def _is_column(column: Any) -> bool:
    types = {"name": str, "kind": Kind, "levels": tuple, "origin": int, "zone": str | None}
    typed = isinstance(column, Column) and all(isinstance(getattr(column, name), kind) for name, kind in types.items())
    return typed and all(isinstance(category, Hashable) for category in column.levels)


def _check_arrays(tree: Tree, n_columns: int) -> None:
    for name, dtype in DTYPES.items():
        array = getattr(tree, name)
        require(isinstance(array, np.ndarray) and array.dtype == dtype, f"the tree's {name} is not an array of {dtype}")
    n_nodes = tree.kind.size
    n_items = int(tree.n_levels.sum(dtype=np.int64))
    shapes = {"output": (n_nodes, n_columns), "level": (n_items,), "level_branch": (n_items,)}
    shapes["class_rows"] = (n_nodes, n_columns if tree.class_rows.size else 0)
    for name in DTYPES:
        require(getattr(tree, name).shape == shapes.get(name, (n_nodes,)), f"the tree's {name} has the wrong shape")


def _check_structure(tree: Tree) -> None:
    """Every node but the root has one parent, which comes before it. So no walk leaves the arrays or runs for ever."""
    require((tree.kind >= 0) & (tree.kind <= MULTIWAY), "a node is of an unknown kind")
    for name, value in LEAF_FIELDS.items():
        require(getattr(tree, name)[tree.is_leaf] == value, f"a leaf has the {name} of a split")
    fits = np.where(tree.kind == MULTIWAY, tree.n_children >= 2, tree.n_children == 2)
    require(fits | tree.is_leaf, "a split has the wrong number of branches")
    require(tree.n_children.sum(dtype=np.int64) == tree.node_count - 1, "the branches do not match the nodes")
    require(tree.first_child > np.arange(tree.node_count), "a node has no parent before it")


def _check_splits(tree: Tree, schema: Schema) -> None:
    inner = ~tree.is_leaf
    feature = tree.feature[inner]
    kind = tree.kind[inner]
    require((feature >= 0) & (feature < len(schema)), "a split names a column that the model lacks")
    allowed = np.zeros((len(schema), MULTIWAY + 1), bool)
    for index, column in enumerate(schema.columns):
        allowed[index, list(SPLITS_OF.get(column.kind, (THRESHOLD,)))] = True
    require(allowed[feature, kind], "a split does not suit the type of its column")
    require(~np.isnan(tree.threshold[inner][kind <= ORDINAL]), "a threshold is NaN")
    for branch, lowest in ((tree.missing_branch, SPREAD), (tree.unseen_branch, STAY)):
        require((branch >= lowest) & (branch < tree.n_children), "a split names a branch that it lacks")
    spread = tree.missing_branch[inner] == SPREAD
    require(spread.all() or not spread.any(), "only some splits spread their missing values")


def _check_categories(tree: Tree, schema: Schema) -> None:
    require(np.where(tree.kind > ORDINAL, tree.n_levels >= 0, tree.n_levels == 0), "a split has misplaced categories")
    node = ragged.owners(tree.n_levels)
    n_known = schema.n_categories
    require((tree.level >= 0) & (tree.level < n_known[tree.feature[node]]), "a split names an unknown category")
    require((np.diff(tree.level) > 0) | (np.diff(node) > 0), "a split's categories are out of order")
    has_branch = (tree.level_branch >= 0) & (tree.level_branch < tree.n_children[node])
    require(has_branch, "a category takes an unknown branch")
