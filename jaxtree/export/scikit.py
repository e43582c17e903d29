"""A tree or a forest as scikit-learn's own, for the tools that accept no other."""

import copy
from types import ModuleType
from typing import Any

import numpy as np
import sklearn.tree
from sklearn.base import is_classifier

from jaxtree.data.inputs import follow_schema
from jaxtree.data.schema import Kind
from jaxtree.data.tables import Table
from jaxtree.ensemble import Ensemble, require_model
from jaxtree.export.view import View
from jaxtree.outputs import as_y
from jaxtree.predict import descend, spreads
from jaxtree.split.criteria import CRITERIA
from jaxtree.tree import Tree

FLOAT32_INTEGERS = 2**24  # from here on float32 skips whole numbers
SPARE_BITS = (1 << 16) - 1  # of a float64's last bits, these are zero midway between two float32s
SAME_MEANING = (
    *("max_depth", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf", "min_impurity_decrease"),
    *("splitter", "max_features", "max_leaf_nodes", "class_weight", "bootstrap", "max_samples"),
)


def to_sklearn(model: Any, X: Any = None) -> Any:
    """A fitted scikit-learn tree or forest with the same nodes. The model's splits must all be on numbers or bools.

    scikit-learn rounds its input to float32. Given `X`, such as the training table, this checks that no row takes
    another branch for it. Without `X` it judges by what the tree knows of the values next to each threshold.
    """
    model = copy.copy(model)  # another thread may fit it again
    require_model(model)
    if hasattr(model, "baseline_"):
        raise ValueError("to_sklearn takes a tree or a forest, not a booster. For a booster, use to_onnx.")
    table = None if X is None else follow_schema(X, model.schema_, "the model")
    twin = _forest(model, table) if hasattr(model, "estimators_") else _single(model, table)
    if model.schema_.named:
        twin.feature_names_in_ = model.feature_names_in_
    if is_classifier(model):
        twin.classes_ = copy.deepcopy(model.classes_)
    return twin


def _single(model: Any, table: Table | None) -> Any:
    view = View.of(model)
    _refuse_other_splits(view)
    thresholds = _float32_thresholds(view.tree)
    _refuse_nodes(view, _too_fine(view.tree, thresholds) if table is None else _crossed(view.tree, thresholds, table))
    twin = _namesake(model, sklearn.tree) or sklearn.tree.DecisionTreeClassifier()  # it has no ID3 and no C4.5
    _fit_blank(twin, model)
    twin.tree_ = _sklearn_tree(twin.tree_, view.tree, thresholds)
    return twin


def _forest(model: Any, table: Table | None) -> Any:
    from sklearn import ensemble

    twin = _namesake(model, ensemble).set_params(n_estimators=1)
    _fit_blank(twin, model)
    twin.estimators_ = [_single(member, table) for member in model.estimators_]
    twin.n_estimators = len(twin.estimators_)
    vars(twin).pop("_n_samples", None)  # from which estimators_samples_ would make up rows that no tree drew
    return twin


def _namesake(model: Any, module: ModuleType) -> Any:
    """A new estimator of the module's that is named as the model's class, or as its nearest base. None if none is."""
    names = (kind.__name__ for kind in type(model).__mro__)
    return next((getattr(module, name)() for name in names if name in module.__all__), None)


def _fit_blank(twin: Any, model: Any) -> None:
    """A fit on a row of zeros for each class sets up whatever private state this release of scikit-learn has."""
    widths = Ensemble.of(model).widths
    y = as_y([(np.arange(max(widths)) % width).repeat(2) for width in widths])  # a class of one row would be warned of
    twin.set_params(random_state=0).fit(np.zeros((len(y), model.n_features_in_), np.float32), y)
    twin.set_params(**{name: value for name, value in model.get_params().items() if name in SAME_MEANING})
    if isinstance(criterion := getattr(model, "criterion", "gain_ratio"), str):
        twin.criterion = criterion if criterion in CRITERIA else "entropy"


def _refuse_other_splits(view: View) -> None:
    for feature in np.unique(view.tree.feature[~view.tree.is_leaf]):
        if (column := view.schema.columns[feature]).kind not in (Kind.NUMBER, Kind.BOOL):
            raise ValueError(
                f"scikit-learn's trees split at thresholds on numbers only, and this one splits on the {column.kind} "
                f"column {column.name!r}. Encode it as numbers before fitting, or use export_sql."
            )
        if column.origin:
            raise ValueError(
                f"float32 cannot keep apart the large numbers of {column.name!r}. Shift them, or use to_onnx."
            )
    if spreads(view.tree) and view.tree.saw_missing.any():
        raise ValueError("C4.5 sends missing values down every branch, and scikit-learn cannot. Use export_sql.")


def _float32_thresholds(tree: Tree) -> np.ndarray:
    """ONNX holds thresholds in float32 too, so they are rounded here, once and in the right direction.

    One that came from float32 data is rounded down, which routes every float32 as before. Any other is rounded as
    the data will be, so that a value equal to it still goes left, unless the next training value would too.
    """
    with np.errstate(over="ignore"):
        nearest = tree.threshold.astype(np.float32)
        higher = (tree.threshold + tree.margin).astype(np.float32)
    down = (nearest > tree.threshold) & (tree.threshold.view(np.int64) & SPARE_BITS == 0)
    down |= (tree.margin > 0) & (nearest == higher)
    return np.where(down, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _too_fine(tree: Tree, rounded: np.ndarray) -> np.ndarray:
    """The splits whose nearest values merge. Where those are unknown, the splits whose threshold is out of float32's
    range, or between its integers, or merges with one above it."""
    size = np.abs(np.where(np.isfinite(tree.threshold), tree.threshold, 0))
    limits = np.finfo(np.float32)
    faulty = (size > limits.max) | ((size > 0) & (size < limits.smallest_subnormal))
    with np.errstate(over="ignore", invalid="ignore"):
        step = np.spacing(np.abs(rounded)).astype(float)
        faulty |= (size >= FLOAT32_INTEGERS) & (size % (step / 2) != 0)
    nodes = above = np.flatnonzero(~tree.is_leaf)
    while (below := above > 0).any():
        nodes = nodes[below]
        above = tree.parent[above[below]]
        faulty[nodes] |= (tree.feature[nodes] == tree.feature[above]) & (rounded[nodes] == rounded[above])
    with np.errstate(over="ignore"):
        lower, higher = (tree.threshold + np.outer([-1, 1], tree.margin)).astype(np.float32)
    merged = (lower > rounded) | (higher <= rounded) | (size > limits.max)
    return np.flatnonzero(np.where(tree.margin > 0, merged, faulty))


def _crossed(tree: Tree, rounded: np.ndarray, table: Table) -> np.ndarray:
    """The splits at which a row of the table changes sides."""
    faulty = []
    for block in map(table.read, table.blocks()):
        rows = np.arange(len(block))
        nodes = descend(tree, block)
        while (below := nodes > 0).any():
            rows = rows[below]
            nodes = tree.parent[nodes[below]]
            values = block[rows, tree.feature[nodes]]
            with np.errstate(over="ignore"):
                faulty.append(nodes[(values <= tree.threshold[nodes]) != (values.astype(np.float32) <= rounded[nodes])])
    return np.unique(np.concatenate([np.empty(0, int), *faulty]))


def _refuse_nodes(view: View, nodes: np.ndarray) -> None:
    if len(nodes):
        name = view.schema.columns[view.tree.feature[nodes[0]]].name
        threshold = float(view.tree.threshold[nodes[0]])
        raise ValueError(
            f"scikit-learn rounds to float32, which cannot keep apart the two sides of {name!r} <= {threshold!r}. "
            "Shift or scale that column, or fit on float32. If no row lies that near, pass the table as X to check it."
        )


def _sklearn_tree(blank: Any, tree: Tree, thresholds: np.ndarray) -> Any:
    """Built as unpickling would build it: scikit-learn has no public way to make a tree from arrays."""
    make, arguments, state = blank.__reduce__()
    # Zeros, in the fields that later releases add, mean a split on a number. The blank's one node is a leaf.
    nodes = np.zeros(tree.node_count, state["nodes"].dtype)
    nodes[tree.is_leaf] = state["nodes"][0]
    nodes["left_child"] = tree.children_left
    nodes["right_child"] = tree.children_right
    nodes["threshold"] = thresholds
    for name in ("feature", "impurity", "n_node_samples", "weighted_n_node_samples"):
        nodes[name] = getattr(tree, name)
    nodes["missing_go_to_left"] = (tree.unseen_branch if spreads(tree) else tree.missing_branch) == 0
    sizes = {"max_depth": tree.max_depth, "node_count": tree.node_count}
    filled = make(*arguments)  # only a new one makes room for the nodes
    filled.__setstate__(state | sizes | {"nodes": nodes, "values": tree.value.copy()})
    return filled
