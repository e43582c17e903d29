"""Seeded tables of mixed columns, for the tests that compare trees."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Spec(NamedTuple):
    """One column."""

    kind: str  # "number", "bool", "ordinal" or "text"
    n_values: int
    missing: float = 0.0  # the share of rows


def make_table(rng, n_rows, specs, n_classes=2, noise=1.0):
    """X, and a y that depends on each of its columns. With `n_classes=0`, y is a count."""
    columns, signal = {}, rng.normal(0, noise, n_rows)
    for index, spec in enumerate(specs):
        # Squaring makes some values common and others rare.
        codes = np.where(rng.random(n_rows) < spec.missing, -1, (rng.random(n_rows) ** 2 * spec.n_values).astype(int))
        effects = rng.normal(size=spec.n_values + 1)
        signal += (effects if spec.kind == "text" else np.sort(effects))[codes] / np.sqrt(len(specs))
        columns[f"{spec.kind}{index}"] = _column(spec, codes)
    ranks = signal.argsort().argsort()
    return pd.DataFrame(columns), ranks * n_classes // n_rows if n_classes else np.floor(np.exp(signal.clip(max=3)))


def make_new_rows(rng, n_rows, specs):
    """Rows with missing values in every column, unseen categories, and numbers on and between the thresholds."""
    wider = [Spec(kind, n_values + 2 * (kind == "text"), 0.2) for kind, n_values, _ in specs]
    X, _ = make_table(rng, n_rows, wider)
    for name in X.columns[X.columns.str.startswith("number")]:
        X[name] += rng.choice([0, 0.25, 0.5, -1], n_rows)
    return X


def make_weights(rng, n_rows, kind):
    if kind is None:
        return None
    weights = {
        "whole": lambda: rng.integers(0, 4, n_rows).astype(float),
        "fractions": lambda: rng.uniform(0.1, 3, n_rows),
        "uneven": lambda: 2.0 ** rng.choice([-7, 0, 0, 7], n_rows),
    }[kind]()
    weights[0] = 1
    return weights


def _column(spec, codes):
    if spec.kind == "number":
        return np.where(codes < 0, np.nan, codes * 0.5 - 1)
    if spec.kind == "bool":
        return pd.arrays.BooleanArray(codes > 0, codes < 0)
    # The names sort in the opposite order to the codes, and so to an ordinal column's own.
    categories = pd.Categorical.from_codes(codes, [f"v{99_999 - code}" for code in range(spec.n_values)], ordered=True)
    return categories if spec.kind == "ordinal" else pd.Series(categories).astype(object)
