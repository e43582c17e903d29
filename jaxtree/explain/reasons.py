"""Each row's largest contributions, with the values behind them in words."""

from typing import Any, NamedTuple

import numpy as np

from jaxtree.data.schema import UNSEEN, Column, Kind
from jaxtree.data.tables import EVERY
from jaxtree.ensemble import Ensemble, Link
from jaxtree.explain.values import explain, read_rows
from jaxtree.export.times import time_text
from jaxtree.export.words import amount, category_text, one_line

VALUES_AT_ONCE = 1 << 24
NEGLIGIBLE = 1e-12  # of a row's largest contribution. One that small is a zero, but for rounding.


class Reasons(NamedTuple):
    """[rows, places], largest first. Where a row has fewer reasons, the rest are None and NaN."""

    texts: np.ndarray
    contributions: np.ndarray

    @classmethod
    def none(cls, n_rows: int, count: int) -> "Reasons":
        return cls(np.full((n_rows, count), None), np.full((n_rows, count), np.nan))


def main_reasons(model: Any, X: Any, classes: np.ndarray | None, count: int) -> Reasons:
    """By the size of their SHAP values. A classifier is explained for one class a row, given by its position."""
    ensemble, table = read_rows(model, X)
    reasons = Reasons.none(len(table), count)
    n_blocks = -(-len(table) * len(ensemble.schema) * ensemble.n_scores // VALUES_AT_ONCE)
    for rows in np.array_split(np.arange(len(table)), min(n_blocks, len(table))):
        block = table.select(rows)
        values, _ = explain(ensemble, block, model.n_jobs)
        values = values[:, :, 0] if classes is None else _for_classes(values, classes[rows], ensemble.link)
        features = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
        largest = np.take_along_axis(values, features, 1)
        row, place = np.nonzero(np.abs(largest) > NEGLIGIBLE * np.abs(largest[:, :1]))
        feature = features[row, place]
        reasons.texts[rows[row], place] = _texts(ensemble, feature, block.read(EVERY)[row, feature])
        reasons.contributions[rows[row], place] = largest[row, place]
    return reasons


def _for_classes(values: np.ndarray, classes: np.ndarray, link: Link) -> np.ndarray:
    if link is Link.SIGMOID:  # its one score is for the second class, and against the first
        return values[:, :, 0] * np.where(classes, 1, -1)[:, None]
    return values[np.arange(len(values)), :, classes]


def _texts(ensemble: Ensemble, features: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each distinct value is put into words once."""
    texts = np.empty(len(cells), object)
    for feature in np.unique(features):
        column = ensemble.schema.columns[feature]
        is_own = features == feature
        distinct, position = np.unique(cells[is_own], return_inverse=True)
        texts[is_own] = np.array([cell_text(column, float(cell)) for cell in distinct], object)[position]
    return texts


def cell_text(column: Column, cell: float, longest: int | None = None) -> str:
    """Such as `age = 31`. A value of more than `longest` characters is cut short."""
    name = one_line(column.name)
    if column.kind is Kind.IGNORED:
        return name
    if np.isnan(cell):
        return f"{name} is missing"
    if column.levels and cell == UNSEEN:
        return f"{name} is unseen"
    text = _decoded(column, cell)
    return f"{name} = {text if longest is None or len(text) <= longest else text[: longest - 3] + '...'}"


def _decoded(column: Column, cell: float) -> str:
    if column.levels:
        return category_text(column, int(cell))
    if column.kind is Kind.BOOL and cell in (0, 1):
        return str(bool(cell))
    if not np.isfinite(cell):
        return str(cell)
    if column.is_time:
        return time_text(column, cell)
    return str(column.origin + int(cell)) if column.origin else amount(cell)
