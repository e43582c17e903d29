"""What only the CPU engine has: threads that share nodes, histograms on a budget, and capacities that can run out."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import jaxtree
from jaxtree.kernels.numba import engine, user, workspace

MODELS = {
    "classes": lambda: jaxtree.DecisionTreeClassifier(),
    "best first": lambda: jaxtree.DecisionTreeClassifier(max_leaf_nodes=200),
    "mean": lambda: jaxtree.DecisionTreeRegressor(min_samples_leaf=3),
    "spread": lambda: jaxtree.C45Classifier(pruned=False),
}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(40_000, 6)), columns=list("abcdef"))
    place = rng.integers(0, 300, len(X))
    y = np.digitize(X.a + X.b * X.c + place % 3 + rng.normal(size=len(X)), [0, 1.5])
    X["place"] = place.astype(str)
    X["b"] = X.b.mask(rng.random(len(X)) < 0.1)
    return jaxtree.bin_dataset(X.join(pd.get_dummies(pd.Series(place % 40)).add_prefix("is ")), y)


def assert_same(one, other):
    for name, array in one.tree_.__getstate__().items():
        assert_array_equal(array, getattr(other.tree_, name), err_msg=name)


@pytest.mark.parametrize("name", MODELS)
def test_more_threads_than_cores_grow_the_same_tree(name, data):
    alone = MODELS[name]().set_params(n_jobs=1).fit(data)
    for n_jobs in 2, 7, 16:
        assert_same(MODELS[name]().set_params(n_jobs=n_jobs).fit(data), alone)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("limit", "value"), [("HISTOGRAM_BYTES", 0), ("HISTOGRAM_BYTES", 200_000), ("FIRST_BYTES", 8)])
def test_running_short_of_histograms_or_nodes_changes_nothing(name, limit, value, data, monkeypatch):
    ample = MODELS[name]().fit(data)
    monkeypatch.setattr(workspace, limit, value)
    assert_same(MODELS[name]().fit(data), ample)


def test_a_long_chain_of_spread_splits_needs_no_more_spill(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 10))
    y = (X > 1.7).any(1)
    X[rng.random(X.shape) < 0.05] = np.nan
    monkeypatch.setattr(engine, "GROWTH", None)
    assert jaxtree.C45Classifier(pruned=False).fit(X, y).get_depth() >= 10


def test_a_callback_that_never_ran_stops_the_fit(monkeypatch):
    """As when Ctrl-C arrives just as it is entered."""
    real = user.Evaluate
    monkeypatch.setattr(user, "Evaluate", lambda _: real(lambda *_: 0))
    criterion = jaxtree.Criterion(lambda counts: jnp.sort(counts)[..., 0] / counts.sum(-1))
    with pytest.raises(KeyboardInterrupt):
        jaxtree.DecisionTreeClassifier(criterion=criterion).fit(np.arange(20)[:, None], np.arange(20) % 2)


def test_c45_copies_spread_rows_for_one_branch_at_a_time():
    """All at once, the second level would have 300 × 300 copies of each row that lacks both values."""
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 300, (30_000, 2))
    X = pd.DataFrame(codes.astype(str), columns=["a", "b"]).mask(rng.random(codes.shape) < 0.1)
    tree = jaxtree.C45Classifier(pruned=False, min_samples_branch=0.1).fit(X, codes.sum(1) % 2).tree_
    assert tree.n_node_samples[tree.depth == 2].sum() > 20_000_000
    assert tree.weighted_n_node_samples[tree.is_leaf].sum() == pytest.approx(len(X))
