"""A tree as indented text."""

from typing import Any

from jaxtree import parameters
from jaxtree.export.cards import Cards
from jaxtree.export.view import View
from jaxtree.export.words import Wording

ALLOWED = {"spacing": (parameters.whole(1),), "show_weights": (parameters.BOOL,)}


def export_text(
    model: Any,
    max_depth: int | None = 10,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    spacing: int = 3,
    decimals: int | None = None,
    show_weights: bool = False,
    precision: int | None = None,
    max_levels: int | None = 20,
) -> str:
    """One line a node: the condition of its branch, what it predicts, and on what evidence.

    Thresholds are exact unless `precision` rounds them to significant digits, or `decimals` to places. `max_levels`
    cuts long lists of categories short. The other options are scikit-learn's.
    """
    parameters.check(locals(), ALLOWED)
    view = View.of(model).renamed(feature_names, class_names)
    wording = Wording(precision, max_levels, decimals)
    cards = Cards(view)
    tree = view.tree
    lines = []
    indents = {-1: ""}  # what precedes the lines of each open node's children
    for node, condition in view.walk(max_depth):
        parent = tree.parent[node]
        if condition is None:
            head, indent = "all rows", ""
        else:
            is_last = node == tree.children(parent)[-1]
            head = f"{indents[parent]}{'`' if is_last else '|'}{'-' * (spacing - 1)} {wording.sentence(condition)}"
            indent = (" " if is_last else "|") + " " * spacing
        evidence = cards.evidence(node)
        if show_weights and view.classes is not None:
            evidence += f", {cards.class_weights(node)}"
        if view.is_open(node, max_depth):
            indents[node] = indents[parent] + indent
            lines.append(f"{head}  ({view.answer(node)}, {evidence})")
        else:
            lines.append(f"{head} -> {view.answer(node)}  ({evidence})" + " ..." * (not tree.is_leaf[node]))
    notes = view.notes(max_depth)
    return "\n".join(lines + [""] * bool(notes) + notes) + "\n"
