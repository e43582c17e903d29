"""A tree as indented text."""

from typing import Any

from jaxtree.export.view import View
from jaxtree.export.words import Wording


def export_text(
    model: Any, max_depth: int | None = 10, *, precision: int | None = None, max_levels: int | None = 20
) -> str:
    """One line a node: the condition of its branch, what it predicts, and on what evidence.

    Thresholds are exact unless `precision` rounds them to that many significant digits. `max_levels` cuts long lists
    of levels short.
    """
    view, wording = View.of(model), Wording(precision, max_levels)
    tree, lines = view.tree, []
    indents = {-1: ""}  # what precedes the lines of each open node's children
    for node, condition in view.walk(max_depth):
        parent = tree.parent[node]
        if condition is None:
            head, indent = "all rows", ""
        else:
            fork, indent = ("`-- ", "    ") if node == tree.children(parent)[-1] else ("|-- ", "|   ")
            head = indents[parent] + fork + wording.sentence(condition)
        if view.is_open(node, max_depth):
            indents[node] = indents[parent] + indent
            lines.append(f"{head}  ({view.answer(node)}, {view.evidence(node)})")
        else:
            lines.append(f"{head} -> {view.answer(node)}  ({view.evidence(node)})" + " ..." * (not tree.is_leaf[node]))
    notes = view.notes(max_depth)
    return "\n".join(lines + [""] * bool(notes) + notes) + "\n"
