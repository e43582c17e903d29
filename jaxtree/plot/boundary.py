"""What a model of two features predicts over the plane."""

from typing import Any

import numpy as np
import pandas as pd

from jaxtree import predict
from jaxtree.data.inputs import follow_schema
from jaxtree.data.schema import Column, Kind
from jaxtree.data.target import Target, read_target
from jaxtree.ensemble import Ensemble
from jaxtree.export.colors import TINT, class_color
from jaxtree.export.times import time_text
from jaxtree.export.words import one_line, value_text
from jaxtree.plot import canvas

CELLS = 500  # along each side
MAX_POINTS = 5_000  # of more rows, an evenly spaced sample is drawn
MAX_TICKS = 30
JITTER = 0.3
DOT = {"s": 18, "edgecolors": "white", "linewidths": 0.5}


def plot_decision_boundary(model: Any, X: Any, y: Any = None, *, output: int | None = None, ax: Any = None) -> Any:
    """Colour the plane by the prediction of a tree or a forest that was fitted on two features, and draw the rows.

    `output` chooses one of several targets by its position. `y` may have all their columns, or only that one.
    """
    ensemble = Ensemble.of(model).of_output(output)
    columns = model.schema_.columns
    if len(columns) != 2:
        raise ValueError(f"A decision boundary needs a model of 2 features, not {len(columns)}. Fit one on two.")
    table = follow_schema(X, model.schema_, type(model).__name__)
    rows = np.linspace(0, len(table) - 1, min(len(table), MAX_POINTS)).astype(int)
    ax = canvas.axes(ax, 6.4, 4.8)
    values = table.read(rows).T.astype(float)
    across, up = (Side(column, each) for column, each in zip(columns, values, strict=True))
    grid = np.column_stack([side.ravel() for side in np.meshgrid(across.cells, up.cells)])
    outputs = predict.outputs(ensemble, grid).reshape(CELLS, CELLS, -1)
    image = {"extent": (*across.ends, *up.ends), "origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    points = np.array([across.points, up.points])
    target = None if y is None else _column(read_target(y, len(table), rows), output, model.n_outputs_)
    if ensemble.classes is not None:
        _draw_classes(ax, ensemble.classes, outputs.argmax(2), image, points, target)
    else:
        _draw_means(ax, outputs[..., 0], image, points, target)
    if target is None:
        ax.scatter(*points, color=canvas.FAINT, **DOT)
    across.label(ax.xaxis)
    up.label(ax.yaxis)
    return canvas.finish(ax)


def _column(target: Target, output: int | None, n_outputs: int) -> Target:
    if target.n_outputs == 1:
        return target
    if target.n_outputs != n_outputs:
        raise ValueError(f"y has {target.n_outputs} columns, but the model has {n_outputs} outputs.")
    return target.outputs[output or 0]


class Side:
    """One axis of the picture. Categories lie at whole numbers, and their rows are scattered a little round them."""

    def __init__(self, column: Column, values: np.ndarray) -> None:
        self.column = column
        self.categories = (False, True) if column.kind is Kind.BOOL else column.levels
        if self.categories:
            self.ends = -0.5, len(self.categories) - 0.5
            jitter = np.random.default_rng(list(column.name.encode(errors="replace"))).uniform(-1, 1, len(values))
            values = np.where(values < 0, np.nan, values + JITTER * jitter)
        else:
            finite = values[np.isfinite(values)]
            if not len(finite):
                raise ValueError(f"Column {column.name!r} has no finite value to draw.")
            margin = 0.05 * (np.ptp(finite) or abs(finite[0]) or 1)
            self.ends = finite.min() - margin, finite.max() + margin
        centres = np.linspace(*self.ends, 2 * CELLS + 1)[1::2]
        self.points = values
        self.cells = centres.round() if self.categories else centres

    def label(self, axis: Any) -> None:
        axis.set_label_text(canvas.as_typed(one_line(self.column.name)))
        if self.categories:
            ticks: Any = range(0, len(self.categories), -(-len(self.categories) // MAX_TICKS))
            texts = [canvas.as_typed(value_text(self.categories[code])) for code in ticks]
        elif self.column.is_time:
            unit = max(u for u in (1, 1e3, 1e6, 1e9, 6e10, 36e11, 864e11) if u == 1 or 10 * u < np.ptp(self.ends))
            ticks = (np.linspace(*self.ends, 9)[1::2] / unit).round() * unit
            texts = [time_text(self.column, tick) for tick in ticks.tolist()]
        elif self.column.origin:
            ticks = np.unique(np.linspace(*self.ends, 9)[1::2].round())
            texts = [str(self.column.origin + int(tick)) for tick in ticks]
        else:
            return
        slanted = axis.axis_name == "x" and sum(map(len, texts)) > 50
        axis.set_ticks(ticks, texts, **{"rotation": 30, "ha": "right"} if slanted else {})


def _draw_classes(
    ax: Any, classes: np.ndarray, votes: np.ndarray, image: dict[str, Any], points: np.ndarray, target: Target | None
) -> None:
    colors = canvas.matplotlib().colors.to_rgba_array([*map(class_color, range(len(classes))), canvas.FAINT])
    ax.imshow(colors[votes], alpha=TINT, **image)
    if target is not None:
        codes = pd.Index(classes).get_indexer(pd.Index(target.labels.classes))[target.labels.codes]
        ax.scatter(*points, c=colors[codes], **DOT)  # a class that the model lacks is -1, and so grey
    listed = range(len(classes)) if len(classes) <= canvas.MAX_LEGEND else np.unique(votes)[: 2 * canvas.MAX_LEGEND]
    keys = [ax.scatter([], [], color=colors[index]) for index in listed]
    names = [canvas.as_typed(value_text(classes[index])) for index in listed]
    ax.legend(keys, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _draw_means(ax: Any, means: np.ndarray, image: dict[str, Any], points: np.ndarray, target: Target | None) -> None:
    scale = canvas.matplotlib().colors.Normalize(means.min(), means.max())
    ax.figure.colorbar(ax.imshow(means, norm=scale, alpha=0.75, **image), ax=ax, label="prediction")
    if target is not None:
        ax.scatter(*points, c=target.values, norm=scale, **DOT)
