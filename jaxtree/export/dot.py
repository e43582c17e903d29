"""A tree in Graphviz's dot language."""

from os import PathLike
from pathlib import Path
from typing import Any

from jaxtree import parameters
from jaxtree.export.cards import Cards
from jaxtree.export.colors import fill
from jaxtree.export.view import View
from jaxtree.export.words import Wording

# Graphviz reads escapes such as \N and entities such as &lt; even in a plain label.
ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
SYMBOLS = {"<=": "≤", ">=": "≥", "!=": "≠"}

ALLOWED = dict.fromkeys(("filled", "leaves_parallel", "rotate", "rounded", "special_characters"), (parameters.BOOL,))
ALLOWED["fontname"] = (parameters.instance(str, "the name of a font"),)


def export_graphviz(
    model: Any,
    max_depth: Any = None,
    *,
    out_file: Any = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = True,
    leaves_parallel: bool = False,
    impurity: bool = False,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = True,
    special_characters: bool = False,
    fontname: str = "sans-serif",
    precision: int | None = None,
    max_levels: int | None = 20,
) -> Any:
    """The source for `dot`, or None once it is written to `out_file`. Its nodes have the numbers of `tree_`.

    `precision` and `max_levels` are those of `export_text`, and the other options scikit-learn's.
    """
    parameters.check(locals(), ALLOWED)
    if out_file is None and _is_file(max_depth):  # scikit-learn's second argument
        out_file = max_depth
        max_depth = None
    view = View.of(model).renamed(feature_names, class_names)
    wording = Wording(precision, max_levels)
    cards = Cards(view, label, impurity, node_ids, proportion)
    font = f"fontname={_label([fontname])}"
    lines = [
        f'node [shape=box, style="{"rounded," * int(rounded)}filled", color="#888888", {font}, fontsize=11]',
        f'edge [color="#888888", {font}, fontsize=10]',
    ]
    ends = []
    for node, condition in view.walk(max_depth):
        color = fill(view, node) if filled else "white"
        lines.append(f'{node} [label={_label(cards.lines(node, max_depth))}, fillcolor="{color}"]')
        if condition is not None:
            phrase = _with_symbol(wording.phrase(condition)) if special_characters else wording.phrase(condition)
            lines.append(f"{view.tree.parent[node]} -> {node} [label={_label([' ' + phrase])}]")
        if not view.is_open(node, max_depth):
            ends.append(str(node))
    if leaves_parallel:
        lines.append(f"{{rank=same; {'; '.join(ends)}}}")
    if rotate:
        lines.append("rankdir=LR")
    lines.append(f"graph [label={_label(view.notes(max_depth))}, ordering=out, {font}, fontsize=9]")
    source = "digraph tree {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"
    if out_file is None:
        return source
    _write(source, out_file)
    return None


def _is_file(value: Any) -> bool:
    return isinstance(value, str | PathLike) or hasattr(value, "write")


def _write(source: str, out_file: Any) -> None:
    if not _is_file(out_file):
        parameters.refuse(f"out_file must be a path or an open file, not {out_file!r}.")
    if hasattr(out_file, "write"):
        out_file.write(source)
    else:
        Path(out_file).write_text(source, encoding="utf-8")


def _with_symbol(phrase: str) -> str:
    """Only the first word is the operator. The rest may be the user's text."""
    operator, space, rest = phrase.partition(" ")
    return SYMBOLS.get(operator, operator) + space + rest


def _label(lines: list[str]) -> str:
    return '"' + "\\n".join(line.translate(ESCAPES) for line in lines) + '"'
