"""A tree as boxes and branches. Lengths are in ems, so that one scale fits the drawing and its text to the axes."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxtree import parameters
from jaxtree.export.cards import Cards
from jaxtree.export.colors import bar, class_color, fill
from jaxtree.export.view import View
from jaxtree.export.words import Wording, value_text
from jaxtree.parameters import BOOL, NONE, real
from jaxtree.plot import canvas
from jaxtree.plot.layout import place
from jaxtree.tree import Tree

POINTS = 10  # the size of an em in a figure of our own
MAX_INCHES = 120  # a wider tree is drawn smaller
MAX_NODES = 2_000
LINE, PAD, BAR, SPACING, FORK = 1.35, 0.55, 0.55, 0.9, 1.0
SMALL = 0.85
WRAP = 26
PEN_UP = (np.nan, np.nan)  # breaks a line, as around a branch's label
ALLOWED = {"filled": (BOOL,), "rounded": (BOOL,), "fontsize": (real(1), NONE)}


@dataclass
class Box:
    node: int
    lines: list[str]
    branch: list[str]  # the condition that leads here, written above the box
    width: float
    is_split: bool
    x: float = 0.0
    y: float = 0.0  # of its top, downwards
    fork: float = 0.0  # the y of the line that it hangs from

    @property
    def bottom(self) -> float:
        return self.y + len(self.lines) * LINE + BAR + 2.5 * PAD


def plot_tree(
    model: Any,
    max_depth: int | None = 3,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = True,
    impurity: bool = False,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = True,
    fontsize: float | None = None,
    precision: int | None = None,
    max_levels: int | None = 6,
    ax: Any = None,
) -> Any:
    """Each box shows a column or a prediction, and a bar of class shares. The result is the axes.

    `precision` and `max_levels` are those of `export_text`, and the other options scikit-learn's.
    """
    parameters.check(locals(), ALLOWED)
    view = View.of(model).renamed(feature_names, class_names)
    boxes = _boxes(Cards(view, label, impurity, node_ids, proportion), Wording(precision, max_levels), max_depth)
    _arrange(view.tree, boxes)
    notes = view.notes(max_depth)
    legend = _legend(view, boxes)
    left = min(box.x - _span(box) / 2 for box in boxes)
    width = max(max(box.x + _span(box) / 2 for box in boxes) - left, SMALL * _width(notes), 12)
    keys = _flow([SMALL * _width([name]) + 2.4 for _, name in legend], width)
    top = max(box.bottom for box in boxes) + 1.6
    notes_top = top + (keys[-1][1] + 1) * LINE if keys else top
    pen = Pen(ax, left - PAD, width + 2 * PAD, notes_top + len(notes) * LINE + PAD, fontsize)
    for box in boxes:
        _draw_box(pen, view, box, filled, rounded)
    _draw_branches(pen, view, boxes)
    for (color, name), (x, row) in zip(legend, keys, strict=True):
        pen.rectangle(left + x, top + row * LINE - 0.4, 0.8, 0.8, color)
        pen.text(left + x + 1.2, top + row * LINE, name, SMALL, ha="left")
    for row, note in enumerate(notes):
        pen.text(left, notes_top + row * LINE, note, SMALL, ha="left", color=canvas.FAINT)
    return pen.ax


class Pen:
    def __init__(self, ax: Any, left: float, width: float, height: float, fontsize: float | None) -> None:
        """Text is as large as fits, up to `fontsize`."""
        ax = canvas.waiting_axes() if ax is None else ax
        if ax is None:
            inches = min((fontsize or POINTS) / 72, MAX_INCHES / max(width, height))
            ax = canvas.matplotlib().pyplot.figure(figsize=(width * inches, height * inches)).add_axes((0, 0, 1, 1))
        extent = ax.get_window_extent()
        self.ax = ax
        self.families = canvas.font_families()
        self.patches = canvas.matplotlib().patches
        self.points = min(extent.width / width, extent.height / height) * 72 / ax.figure.dpi
        self.points = min(self.points, fontsize or self.points)
        ax.set(xlim=(left, left + width), ylim=(height - PAD, -PAD), aspect="equal")
        ax.set_axis_off()

    def text(self, x: float, y: float, text: str, size: float = 1, **style: Any) -> None:
        style = {"ha": "center", "va": "center_baseline", "color": canvas.INK, "parse_math": False} | style
        self.ax.text(x, y, text, fontsize=size * self.points, fontfamily=self.families, **style)

    def rectangle(self, x: float, y: float, width: float, height: float, color: str) -> None:
        self.ax.add_artist(self.patches.Rectangle((x, y), width, height, facecolor=color, linewidth=0, zorder=2.5))

    def outline(self, x: float, y: float, width: float, height: float, color: str, rounded: bool) -> None:
        shape = "round,pad=0,rounding_size=0.4" if rounded else "square,pad=0"
        style = {"facecolor": color, "edgecolor": canvas.LINE, "linewidth": self.points / 12, "zorder": 2.2}
        self.ax.add_artist(self.patches.FancyBboxPatch((x, y), width, height, shape, **style))


def _boxes(cards: Cards, wording: Wording, max_depth: int | None) -> list[Box]:
    view = cards.view
    boxes: list[Box] = []
    for node, condition in view.walk(max_depth):
        if len(boxes) == MAX_NODES:
            raise ValueError(f"The picture would have over {MAX_NODES:,} nodes. Lower max_depth, or use export_text.")
        lines = cards.lines(node, max_depth)
        phrase = wording.phrase(condition) if condition else ""
        branch = textwrap.wrap(phrase, WRAP, break_long_words=False, break_on_hyphens=False)
        width = max(_width(lines[:1], "bold"), SMALL * _width(lines[1:])) + 2 * PAD
        boxes.append(Box(node, lines, branch, width, view.is_open(node, max_depth)))
    return boxes


def _arrange(tree: Tree, boxes: list[Box]) -> None:
    position = {box.node: at for at, box in enumerate(boxes)}
    centres = place([position.get(tree.parent[box.node], -1) for box in boxes], [_span(box) for box in boxes], SPACING)
    rows: dict[int, list[Box]] = {}
    for box, x in zip(boxes, centres, strict=True):
        box.x = x
        rows.setdefault(int(tree.depth[box.node]), []).append(box)
    for depth in range(1, len(rows)):
        fork = max(box.bottom for box in rows[depth - 1]) + FORK
        y = fork + max(len(box.branch) for box in rows[depth]) * LINE + FORK + PAD
        for box in rows[depth]:
            box.fork, box.y = fork, y


def _draw_box(pen: Pen, view: View, box: Box, filled: bool, rounded: bool) -> None:
    left = box.x - box.width / 2
    tint = fill(view, box.node) if filled and not box.is_split else "white"
    pen.outline(left, box.y, box.width, box.bottom - box.y, tint, rounded)
    for row, line in enumerate(box.lines):
        emphasis: dict[str, Any] = {"size": SMALL, "color": canvas.FAINT} if row else {"fontweight": "bold"}
        pen.text(box.x, box.y + PAD + (row + 0.45) * LINE, line, **emphasis)
    x = left + PAD
    y = box.bottom - PAD - BAR
    length = box.width - 2 * PAD
    pen.rectangle(x, y, length, BAR, "#dddddd")
    for color, share in bar(view, box.node):
        pen.rectangle(x, y, share * length, BAR, color)
        x += share * length


def _draw_branches(pen: Pen, view: View, boxes: list[Box]) -> None:
    by_node = {box.node: box for box in boxes}
    points = []
    for box in boxes[1:]:
        parent = by_node[view.tree.parent[box.node]]
        label_top = box.y - PAD - len(box.branch) * LINE
        points += [(parent.x, parent.bottom), (parent.x, box.fork), (box.x, box.fork), (box.x, label_top), PEN_UP]
        points += [(box.x, box.y - PAD), (box.x, box.y), PEN_UP]
        for row, line in enumerate(box.branch):
            pen.text(box.x, label_top + (row + 0.5) * LINE, line, SMALL)
    pen.ax.plot(*np.reshape(points, (-1, 2)).T, color=canvas.LINE, linewidth=pen.points / 10)


def _legend(view: View, boxes: list[Box]) -> list[tuple[str, str]]:
    if view.has_several_outputs:
        return [(class_color(0), "purity")]
    if view.classes is None:
        return []
    voted = np.unique(view.tree.vote[[box.node for box in boxes]]).tolist()
    listed = range(len(view.classes)) if len(view.classes) <= canvas.MAX_LEGEND else voted
    return [(class_color(index), value_text(view.classes[index])) for index in listed]


def _flow(widths: list[float], max_width: float) -> list[tuple[float, int]]:
    """The x and the row of items that are set like words."""
    places = []
    x = 0.0
    row = 0
    for width in widths:
        if x and x + width > max_width:
            x = 0.0
            row = row + 1
        places.append((x, row))
        x += width
    return places


def _span(box: Box) -> float:
    return max(box.width, SMALL * _width(box.branch))


def _width(lines: list[str], weight: Any = "normal") -> float:
    matplotlib = canvas.matplotlib()
    measure = matplotlib.textpath.text_to_path.get_text_width_height_descent
    font = matplotlib.font_manager.FontProperties(family=canvas.font_families(), weight=weight, size=POINTS)
    widths = [measure(line, font, ismath=False)[0] for line in lines]
    return 1.04 * max(widths, default=0) / POINTS  # hinting widens small text a little
