"""A tree in Graphviz's dot language."""

from typing import Any

from jaxtree.export.colors import fill
from jaxtree.export.view import View
from jaxtree.export.words import Wording

# Graphviz reads escapes such as \N and entities such as &lt; even in a plain label.
ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def export_graphviz(
    model: Any, max_depth: int | None = None, *, precision: int | None = None, max_levels: int | None = 20
) -> str:
    """The source for `dot`. Its nodes have the numbers of `tree_`. The options are those of `export_text`."""
    view, wording = View.of(model), Wording(precision, max_levels)
    lines = [
        'node [shape=box, style="rounded,filled", color="#888888", fontname="sans-serif", fontsize=11]',
        'edge [color="#888888", fontname="sans-serif", fontsize=10]',
    ]
    for node, condition in view.walk(max_depth):
        lines.append(f'{node} [label={_label(view.card(node, max_depth))}, fillcolor="{fill(view, node)}"]')
        if condition is not None:
            lines.append(f"{view.tree.parent[node]} -> {node} [label={_label([' ' + wording.phrase(condition)])}]")
    lines.append(f'graph [label={_label(view.notes(max_depth))}, ordering=out, fontname="sans-serif", fontsize=9]')
    return "digraph tree {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _label(lines: list[str]) -> str:
    return '"' + "\\n".join(line.translate(ESCAPES) for line in lines) + '"'
