"""A tree as HTML that folds open and shut, with no script and no style sheet."""

from html import escape
from typing import Any

import numpy as np

from jaxtree.export.cards import Cards
from jaxtree.export.colors import bar
from jaxtree.export.view import View
from jaxtree.export.words import Wording

MAX_NODES = 400  # whole levels are shown while they fit
MAX_DEPTH = 10
OPEN_DEPTH = 3
FAINT = 'style="opacity:.65"'


def to_html(model: Any) -> str:
    view = View.of(model)
    wording = Wording(max_levels=8)
    tree = view.tree
    max_depth = min(MAX_DEPTH, int(np.searchsorted(tree.depth_start, MAX_NODES, "right")) - 2)
    parts = [f"<div><code>{escape(repr(model))}</code></div>"]
    n_open = 0
    for node, condition in view.walk(max_depth):
        depth = int(tree.depth[node])
        is_open = view.is_open(node, max_depth)
        head = _bar(view, node) + escape(wording.sentence(condition) if condition else "all rows")
        parts += ["</details>" * (n_open - depth), (_split if is_open else _end)(view, node, head)]
        n_open = depth + is_open
    parts.append("</details>" * n_open)
    parts += [f"<div {FAINT}>{escape(note)}</div>" for note in view.notes(max_depth)]
    # The classes keep MathJax from reading what lies between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.6">{"".join(parts)}</div>'


def _split(view: View, node: int, head: str) -> str:
    """Its tag stays open, for the children."""
    details = f'<details style="margin-left:1.4em"{" open" if view.tree.depth[node] < OPEN_DEPTH else ""}>'
    rest = f"({escape(view.answer(node))}, {Cards(view).evidence(node)})"
    return f'{details}<summary style="display:list-item">{head} <span {FAINT}>{rest}</span></summary>'


def _end(view: View, node: int, head: str) -> str:
    answer = escape(view.answer(node))
    rest = f"({Cards(view).evidence(node)})" + " ..." * (not view.tree.is_leaf[node])
    return f'<div style="margin-left:2.45em">{head} &rarr; <b>{answer}</b> <span {FAINT}>{rest}</span></div>'


def _bar(view: View, node: int) -> str:
    visible = [(color, share) for color, share in bar(view, node) if share > 0.005]
    spans = [f'<span style="width:{share:.1%};background:{color}"></span>' for color, share in visible]
    style = "display:inline-flex;width:4em;height:.7em;margin-right:.5em;background:#8883"
    return f'<span style="{style}">{"".join(spans)}</span>'
