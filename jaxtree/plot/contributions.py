"""What the features add to one row's prediction, and to every row's."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from jaxtree.data.schema import UNSEEN, Column, Kind
from jaxtree.data.tables import EVERY
from jaxtree.ensemble import Ensemble, Link
from jaxtree.explain.reasons import cell_text
from jaxtree.explain.values import explain, read_rows
from jaxtree.export.colors import PALETTE
from jaxtree.export.words import amount, native, one_line, value_text
from jaxtree.hashing import mix
from jaxtree.plot import canvas

LOW, HIGH = PALETTE[0], PALETTE[5]
LONGEST_VALUE = 30  # characters of a value in a label
SWARM_BINS = 60  # across a feature's dots, to measure how crowded they are
SWARM_HEIGHT = 0.8  # of the space between two features


class _Score(NamedTuple):
    """The one output that a plot explains."""

    name: str
    values: np.ndarray  # [rows, features]
    base: float


def plot_shap_row(
    model: Any,
    X: Any,
    row: int = 0,
    *,
    for_class: Any = None,
    output: int | None = None,
    max_features: int | None = 10,
    ax: Any = None,
) -> Any:
    """A waterfall from the base to the prediction for the row at that position in X, largest contribution first.

    A classifier is explained `for_class`: by default the second of two classes, or the predicted one of more.
    `output` chooses one of several targets, by its position.
    """
    ensemble, table = read_rows(model, X)
    ensemble = ensemble.of_output(output)
    if not (isinstance(row, Integral) and -len(table) <= row < len(table)):
        raise ValueError(f"row must be a position in X, from 0 to {len(table) - 1}, not {row!r}.")
    table = table.select(np.array([row % len(table)]))
    values, base = explain(ensemble, table, model.n_jobs)
    score = _choose_score(ensemble, values, base, for_class, base + values[0].sum(0))
    shown, others = _by_size(score, max_features)
    cells = table.read(EVERY)[0]
    labels = [cell_text(ensemble.schema.columns[feature], float(cells[feature]), LONGEST_VALUE) for feature in shown]
    steps = score.values[0, shown]
    if len(others):
        labels.append(f"{len(others):,} more")
        steps = np.append(steps, score.values[0, others].sum())
    ax = _feature_axes(ax, labels, score.name)
    _draw_waterfall(ax, score.base, steps)
    return canvas.finish(ax)


def plot_shap_summary(
    model: Any,
    X: Any,
    *,
    for_class: Any = None,
    output: int | None = None,
    max_features: int | None = 15,
    ax: Any = None,
) -> Any:
    """For each of the features that contribute most, a dot for each row of X, coloured by the row's value.

    A classifier is explained `for_class`: by default the second of two classes, or of more the one that moves most.
    `output` chooses one of several targets, by its position.
    """
    ensemble, table = read_rows(model, X)
    ensemble = ensemble.of_output(output)
    values, base = explain(ensemble, table, model.n_jobs)
    score = _choose_score(ensemble, values, base, for_class, np.abs(values).sum((0, 1)))
    shown, others = _by_size(score, max_features)
    columns = [ensemble.schema.columns[feature] for feature in shown]
    part = f" ({len(shown)} of {len(ensemble.schema):,} features)" if len(others) else ""
    ax = _feature_axes(ax, [one_line(column.name) for column in columns], f"contribution to the {score.name}{part}")
    cells = np.concatenate([table.read(rows)[:, shown] for rows in table.blocks()])
    ranks = np.array([_ranks(column, own) for column, own in zip(columns, cells.T, strict=True)])
    _draw_swarms(ax, score.values[:, shown].T, ranks)
    return canvas.finish(ax)


def _choose_score(
    ensemble: Ensemble, values: np.ndarray, base: np.ndarray, for_class: Any, merit: np.ndarray
) -> _Score:
    """Of more than two classes, the default is the one of most `merit`."""
    classes = [] if ensemble.classes is None else [native(each) for each in ensemble.classes]
    if for_class is not None and for_class not in classes:
        raise ValueError(f"for_class must be one of the classes_ of a classifier, not {for_class!r}.")
    if not classes:
        name = "prediction" if ensemble.link is Link.IDENTITY else "raw score"
        return _Score(name, values[:, :, 0], base[0])
    default = 1 if len(classes) == 2 else int(merit.argmax())
    index = default if for_class is None else classes.index(for_class)
    label = value_text(classes[index])
    if ensemble.link is Link.SIGMOID:
        sign = 1 if index else -1
        return _Score(f"log odds of {label}", sign * values[:, :, 0], sign * base[0])
    kind = "probability" if ensemble.link is Link.IDENTITY else "raw score"
    return _Score(f"{kind} of {label}", values[:, :, index], base[index])


def _by_size(score: _Score, max_features: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The features to show, from the largest mean contribution down, and the others."""
    if max_features is not None and not (isinstance(max_features, Integral) and max_features > 0):
        raise ValueError(f"max_features must be an integer from 1 or None, not {max_features!r}.")
    order = np.argsort(-np.abs(score.values).mean(0), kind="stable")
    shown = order[:max_features]
    return shown, order[len(shown) :]


def _feature_axes(ax: Any, labels: list[str], xlabel: str) -> Any:
    ax = canvas.axes(ax, width=7.2, height=1.5 + 0.32 * len(labels))
    ax.set_yticks(range(len(labels)), [canvas.as_typed(label) for label in labels])
    ax.set(xlabel=canvas.as_typed(xlabel), ylim=(len(labels) - 0.4, -0.6))
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(axis="y", length=0)
    return ax


def _draw_waterfall(ax: Any, base: float, steps: np.ndarray) -> None:
    ends = base + steps.cumsum()
    bars = ax.barh(range(len(steps)), steps, left=ends - steps, color=np.where(steps > 0, HIGH, LOW), height=0.7)
    ax.bar_label(bars, [_signed(step) for step in steps], padding=3, color=canvas.FAINT)
    line = {"linewidth": 1, "zorder": 0}
    ax.axvline(base, color=canvas.LINE, linestyle="--", label=f"base: {amount(base)}", **line)
    ax.axvline(ends[-1], color=canvas.FAINT, label=f"this row: {amount(ends[-1])}", **line)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    ax.use_sticky_edges = False
    ax.margins(x=0.18)


def _signed(step: float) -> str:
    if not step:
        return "0"
    return f"{step:+,.0f}" if 100 <= abs(step) < 1e12 else f"{step:+.3g}"


def _ranks(column: Column, cells: np.ndarray) -> np.ndarray:
    """From 0 to 1, so that no outlier takes the whole range of colours. NaN for a value that has no order."""
    if column.kind in (Kind.NOMINAL, Kind.IGNORED):
        return np.full(len(cells), np.nan)
    if column.levels:
        cells = np.where(cells == UNSEEN, np.nan, cells)
    ranks = rankdata(cells, nan_policy="omit")
    ranks -= np.fmin.reduce(ranks)
    return ranks / (np.fmax.reduce(ranks) or 1)


def _draw_swarms(ax: Any, values: np.ndarray, ranks: np.ndarray) -> None:
    """Both are [features, rows]."""
    heights = np.array([place + _offsets(own) for place, own in enumerate(values)])
    colors = canvas.matplotlib().colors.LinearSegmentedColormap.from_list("", [LOW, PALETTE[3], HIGH])
    scale = {"cmap": colors.with_extremes(bad=canvas.LINE), "vmin": 0, "vmax": 1, "plotnonfinite": True}
    dots = ax.scatter(values.ravel(), heights.ravel(), c=ranks.ravel(), s=7, linewidths=0, rasterized=True, **scale)
    ax.axvline(0, color=canvas.LINE, linewidth=1, zorder=0)
    bar = ax.figure.colorbar(dots, ax=ax, aspect=40, label="value (grey: no order)")
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.outline.set_visible(False)


def _offsets(values: np.ndarray) -> np.ndarray:
    """Dots scatter more widely where there are more of them."""
    bins = ((values - values.min()) / (np.ptp(values) or 1) * SWARM_BINS).astype(np.intp)
    crowding = np.bincount(bins)[bins]
    jitter = mix(0, np.arange(len(values))) / 2.0**64 - 0.5
    return SWARM_HEIGHT * jitter * np.sqrt(crowding / crowding.max())
