"""Models and tables for the tests of prediction outside Numba: in JAX, and in the exports."""

import numpy as np
import pandas as pd
from random_tables import Spec, make_new_rows, make_table
from scipy.special import expit, softmax

from jaxtree import HistGradientBoostingClassifier, HistGradientBoostingRegressor, RandomForestRegressor
from jaxtree.ensemble import Ensemble, Link

BOOSTED = ["squared_error", "poisson", 2, 3]
SPECS = [Spec("number", 30, 0.1), Spec("number", 5), Spec("text", 7, 0.1), Spec("text", 3)]
SPECS += [Spec("ordinal", 5, 0.1), Spec("bool", 2, 0.1)]


def mixed_tables(n_rows, n_classes):
    """X, y, and new rows with missing values and unseen categories."""
    rng = np.random.default_rng(0)
    X, y = make_table(rng, n_rows, SPECS, n_classes, noise=0.4)
    new = pd.concat([X, make_new_rows(rng, 300, SPECS)], ignore_index=True).astype({"ordinal4": object})
    new.loc[::17, "ordinal4"] = "never seen"
    return X, y, new


def ordered_categories():
    """Likewise, with a text column of 300 categories that a tree splits both by their order and by subsets."""
    rng = np.random.default_rng(0)

    def rows(codes):
        stores = pd.Series([f"s{code:03}" for code in codes]).mask(rng.random(len(codes)) < 0.25)
        return pd.DataFrame({"store": stores, "size": rng.integers(0, 9, len(codes))})

    codes = 2 * rng.integers(0, 300, 1_800)
    X = rows(codes)
    effect = np.where(X.store.isna(), X["size"] % 3 * 3, codes // 150 * 2 + 3 * (codes % 7 < 3) * (codes > 450))
    return X, effect + X["size"] + (rng.random(len(X)) < 0.02), rows(rng.integers(0, 620, 600))


def numeric_table(seed, n_categories=6):
    """A float32 array with missing values, whose last two columns can be taken for categories, and its classes."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=900), *(rng.integers(0, n_categories, (2, 900)) * 1.5 - 3)])
    y = (X[:, 0] > 0) * 1 + (X[:, 1] % 2 > 0.7) + (X[:, 2] > 0) + (rng.random(900) < 0.2)
    return np.where(rng.random(X.shape) < 0.02, np.nan, X).astype(np.float32), y


def boosted(kind, X, y, weight=None, **parameters):
    """A small booster. A number stands for log loss with so many classes."""
    parameters = {"max_iter": 4, "max_leaf_nodes": 6, "min_samples_leaf": 5, "random_state": 0} | parameters
    if kind in (2, 3):
        return HistGradientBoostingClassifier(**parameters).fit(X, y % kind, weight)
    return HistGradientBoostingRegressor(kind, **parameters).fit(X, y + 1, weight)


def linked_ensemble(link, scale):
    """Six trees that take the scores in turn, new rows, and what it should give for them as [rows, outputs]."""
    return _linked(link, scale, *mixed_tables(100, 5))


def numeric_ensemble(link, scale):
    """Likewise, of an array."""
    return _linked(link, scale, *numeric_table(0), numeric_table(1)[0])


def _linked(link, scale, X, y, new):
    forest = RandomForestRegressor(6, max_depth=3, random_state=0).fit(X, y - 2)
    n_scores = 3 if link is Link.SOFTMAX else 1
    bias = np.linspace(0.3, -0.2, n_scores)
    outputs = np.column_stack([tree.predict(new) for tree in forest.estimators_])
    raw = bias + scale * outputs.reshape(len(new), -1, n_scores).sum(1)
    if link is Link.SOFTMAX:
        classes, wanted = np.array(list("abc")), softmax(raw, axis=1)
    elif link is Link.SIGMOID:
        classes, wanted = np.array(list("ab")), expit(np.hstack([-raw, raw]))
    else:
        classes, wanted = None, np.exp(raw) if link is Link.EXP else raw
    first_score = [index % n_scores for index in range(6)]
    return Ensemble(forest.schema_, classes, forest.trees_, first_score, 1 / scale, bias, link), new, wanted


LINKS = [*((link, 0.3) for link in Link), (Link.SIGMOID, 500.0), (Link.SOFTMAX, 500.0)]
