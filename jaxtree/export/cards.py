"""What is said of one node: its answer, and the evidence for it."""

from dataclasses import dataclass

from jaxtree import parameters
from jaxtree.export.view import View, listed
from jaxtree.export.words import amount, one_line, percent
from jaxtree.parameters import BOOL, one_of
from jaxtree.tree import Tree

ALLOWED = {"label": (one_of("all", "root", "none"),), "impurity": (BOOL,), "node_ids": (BOOL,), "proportion": (BOOL,)}

# What a node's impurity is, by criterion. C4.5 has no such parameter.
IMPURITIES = dict.fromkeys(("entropy", "log_loss", "gain", "gain_ratio", None), "entropy") | {
    "gini": "gini",
    "squared_error": "squared error",
    "absolute_error": "mean absolute error",
    "poisson": "half Poisson deviance",
}


@dataclass(frozen=True)
class Cards:
    """The options are scikit-learn's."""

    view: View
    label: str = "all"  # the nodes in which a figure comes with its name
    impurity: bool = False
    node_ids: bool = False
    proportion: bool = False  # whether a node's size is a share of the root's

    def __post_init__(self) -> None:
        parameters.check(vars(self), ALLOWED)

    def lines(self, node: int, max_depth: int | None) -> list[str]:
        """A node's box: first the column that it tests or else its answer, and then its evidence."""
        view, tree = self.view, self.view.tree
        if view.is_open(node, max_depth):
            lines = [one_line(view.schema.columns[tree.feature[node]].name), self._answer(node, "predicts")]
        else:
            lines = [self._answer(node, "") + ("" if tree.is_leaf[node] else " ...")]
        lines += self._spread(node) + self._evidence(node)
        return [*lines, self._named(node, "node", f"#{node}")] if self.node_ids else lines

    def evidence(self, node: int) -> str:
        """Such as `90.7% of 54 rows`."""
        return ", ".join(self._evidence(node))

    def class_weights(self, node: int) -> str:
        return f"weights {listed([_class_weights(output.tree, node) for output in self.view.outputs])}"

    def _answer(self, node: int, verb: str) -> str:
        view = self.view
        if view.classes is not None:
            return f"{verb} {view.answer(node)}" if verb else view.answer(node)
        average = "median" if view.criterion == "absolute_error" else "mean"
        name = average if view.target is None else f"{average} {one_line(view.target)}"
        return self._named(node, f"{name} =", view.answer(node))

    def _spread(self, node: int) -> list[str]:
        """A regression box always has one."""
        impurity = float(self.view.tree.impurity[node])
        if self.view.criterion == "squared_error" and not (self.impurity or self.view.has_several_outputs):
            return [self._named(node, "standard deviation", _rough(impurity**0.5))]
        if self.impurity or self.view.classes is None:
            return [self._named(node, IMPURITIES.get(self.view.criterion, "impurity"), _rough(impurity))]
        return []

    def _evidence(self, node: int) -> list[str]:
        """The node's rows and, if they differ, its weight. Each comes with the predicted class's share of it."""
        view, weights = self.view, self.view.tree.weighted_n_node_samples
        if self.proportion:
            rows = f"{percent(view.rows[node] / view.rows[0])} of all rows"
            weight = f"{percent(weights[node] / weights[0])} of all weight"
        else:
            rows = f"{_quantity(view.rows[node])} {'row' if view.rows[node] == 1 else 'rows'}"
            weight = f"weight {_quantity(weights[node])}"
        if view.classes is not None and weights[node]:
            votes = [(output, output.tree.vote[node]) for output in view.outputs]
            weight = self._share_of([output.tree.output[node, vote] for output, vote in votes], weight)
            if view.class_rows is not None:
                rows = self._share_of([output.shares[node, vote] for output, vote in votes], rows)
        return [rows, weight] if view.is_weighted else [rows]

    def _share_of(self, shares: list[float], size: str) -> str:
        share = listed([percent(share) for share in shares])
        return f"{size}, {share} in this class" if self.proportion else f"{share} of {size}"

    def _named(self, node: int, name: str, figure: str) -> str:
        return f"{name} {figure}" if self.label == "all" or (self.label == "root" and node == 0) else figure


def _class_weights(tree: Tree, node: int) -> str:
    weights = tree.output[node] * tree.weighted_n_node_samples[node]
    return f"[{', '.join(_quantity(weight).replace(',', '') for weight in weights.tolist())}]"


def _quantity(value: float) -> str:
    """Rows or weight, with little of any fraction."""
    if value == round(value) < 1e16:
        return f"{value:,.0f}"
    return amount(round(value, 2) if value >= 1 else float(f"{value:.2g}"))


def _rough(value: float) -> str:
    return amount(float(f"{value:.3g}"))
