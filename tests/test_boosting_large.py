"""What a booster does only on a large table: bundles, words, fewer bits, and trees side by side."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import jaxtree
from jaxtree import HistGradientBoostingClassifier as Classifier
from jaxtree import HistGradientBoostingRegressor as Regressor
from jaxtree.boost import fitter, fixed_point, rounds
from jaxtree.boost.autodiff import Autodiff
from jaxtree.data.matrices import SPARSE, split_codes
from jaxtree.ensemble import Link
from jaxtree.kernels.numba import bundles, layout
from jaxtree.split.objectives import UNIT_HESSIAN_BITS, Newton

N_ROWS = 40_000


def table(n_rare=20):
    """One-hot columns, rare numbers, columns of few values with some missing, and continuous ones."""
    rng = np.random.default_rng(0)
    region = rng.integers(0, 30, N_ROWS)
    rare = np.where(rng.random((N_ROWS, n_rare)) < 0.02, rng.integers(-3, 4, (N_ROWS, n_rare)), 0) + 5.0
    few = np.where(rng.random((N_ROWS, 5)) < 0.05, np.nan, rng.integers(0, 6, (N_ROWS, 5)))
    numbers = rng.normal(size=(N_ROWS, 2))
    y = np.sin(region) + rare[:, :8].sum(1) + np.nan_to_num(few, nan=7).std(1) + numbers[:, 0] + rng.normal(size=N_ROWS)
    return np.hstack([np.eye(30)[region], rare, few, numbers]), y


def fitted(loss, X, y, **parameters):
    """A number stands for log loss with so many classes."""
    parameters = {"max_iter": 3, "max_leaf_nodes": 40, "random_state": 0} | parameters
    if isinstance(loss, int):
        return Classifier(**parameters).fit(X, y.argsort().argsort() * loss // len(y))
    return Regressor(loss, **parameters).fit(X, y)


def saved(model, folder):
    model.set_params(kernel="auto", n_jobs=None).save(folder / "model")
    return (folder / "model").read_bytes()


@pytest.mark.parametrize("max_bins", [255, "auto"])
def test_bundles_hold_every_bin_in_fewer_columns(max_bins):
    data = jaxtree.bin_dataset(*table(), max_bins=max_bins)
    found = bundles.find_bundles(data.packed, data.bins)
    n_features = len(data.packed.storage)
    assert (data.packed.storage == SPARSE).sum() >= 50 and len(found) < n_features / 4
    assert sorted(feature for bundle in found for feature in bundle.features) == list(range(n_features))
    for codes, features, bins in found:
        wanted = data.packed.codes(data.bins, np.arange(N_ROWS), np.array(features))
        assert_array_equal(bins[:, codes], split_codes(wanted, data.bins.has_steps[features, None])[0])


def test_a_bundled_feature_is_cut_inside_its_common_bin():
    """One stored value shares the bin of the zeros."""
    n_rows = 100_000
    for seed in range(20):
        rng = np.random.default_rng(seed)
        values = np.where(rng.random(n_rows) < 0.012, 1 + rng.random(n_rows), 0)
        values[0] = -0.1
        X = sparse.hstack([sparse.csr_array(np.c_[values, values > 1.5]), sparse.csr_array((n_rows, 40))], "csr")
        data = jaxtree.bin_dataset(X, 10 * np.sign(values))
        if data.bins.missing[0] < bundles.MOST_BINS and data.bins.upper[0] >= 0:
            break
    else:
        pytest.fail("No seed gave such a bin.")
    model = Regressor(min_samples_leaf=1, learning_rate=1.0, max_iter=1, early_stopping=False, max_bins="auto")
    assert model.fit(data).predict(X[:1]) == pytest.approx(-10)


def test_bundles_are_done_without_where_memory_is_short(monkeypatch):
    data = jaxtree.bin_dataset(*table())
    monkeypatch.setattr(bundles, "fits_in_memory", lambda _: False)
    assert bundles.find_bundles(data.packed, data.bins) == []


@pytest.mark.parametrize(
    ("loss", "n_rare", "parameters"),
    [
        ("squared_error", 20, {}),
        ("squared_error", 600, {"max_bins": "auto"}),  # too many to bundle, so only the narrow columns are
        ("absolute_error", 20, {"subsample": 0.6}),
        ("poisson", 20, {"early_stopping": False}),
        (2, 20, {"max_leaf_nodes": None, "max_depth": 9, "early_stopping": False}),
        (4, 20, {"max_features": 0.6}),
    ],
)
def test_no_shortcut_changes_a_bit(loss, n_rare, parameters, monkeypatch, tmp_path):
    X, y = table(n_rare)
    quick = saved(fitted(loss, X, y, n_jobs=2, **parameters), tmp_path)
    monkeypatch.setattr(layout, "find_bundles", lambda *_: [])
    monkeypatch.setattr(Newton, "fits_in_words", False)
    assert saved(fitted(loss, X, y, n_jobs=1, **parameters), tmp_path) == quick


@pytest.mark.parametrize("loss", ["squared_error", 3])
def test_the_kernels_agree_on_fewer_bits(loss, tmp_path):
    X, y = table()
    X, y = X[:12_000, -10:], y[:12_000]
    one, other = (saved(fitted(loss, X, y, kernel=kernel), tmp_path) for kernel in ("numba", "xla"))
    assert one == other


@pytest.mark.parametrize("loss", ["squared_error", 2])
def test_a_word_holds_rows_that_all_have_the_largest_gradient(loss):
    """The halves are sorted, so each fills one bin's word as fast as can be."""
    X = np.repeat([[0.0], [1.0]], N_ROWS, axis=0)
    model = fitted(loss, X, (2 * X[:, 0] - 1) * (1 - 2.0**-45), learning_rate=0.5, max_iter=1, early_stopping=False)
    assert model.trees_[0].n_node_samples.tolist() == [2 * N_ROWS, N_ROWS, N_ROWS]
    found = model.decision_function([[0], [1]]) if loss == 2 else 2 * model.predict([[0], [1]])
    assert_allclose(found, [-1, 1])


@pytest.mark.parametrize("hessian_bits", [UNIT_HESSIAN_BITS, 15])
@pytest.mark.parametrize("n_rows", [rounds.LEAST_ROWS_IN_WORDS, 10**7, fixed_point.MOST_ROWS])
def test_fewer_bits_fit_in_a_word_and_in_the_sums(n_rows, hessian_bits):
    most = Newton.for_rows(n_rows, 0.0)
    fewer = fixed_point.newton_for(n_rows, 0.0, hessian_bits)
    assert fewer.fits_in_words and fewer.hessian_bits <= most.hessian_bits and fewer.gradient_bits <= most.gradient_bits


def test_fewer_bits_leave_a_rare_events_probability_right():
    """In the first group a gradient is a few units, and rounding it would be out by a tenth."""
    group = np.repeat([0.0, 1.0], [200_000, 2_000])
    y = np.concatenate([np.arange(200_000) < 9, np.arange(2_000) % 2])
    model = Classifier(learning_rate=0.5, max_iter=40, early_stopping=False).fit(group[:, None], y)
    assert_allclose(model.predict_proba([[0], [1]])[:, 1], [9 / 200_000, 0.5], rtol=1e-4)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", 2])
def test_weights_of_one_are_no_weights(loss, tmp_path):
    X, y = table()
    model = fitted(loss, X, y)
    y = y.argsort().argsort() * 2 // len(y) if loss == 2 else y
    assert saved(model, tmp_path) == saved(model.fit(X, y, np.ones(len(y))), tmp_path)


def test_rows_of_no_weight_do_not_make_a_table_large():
    X, y = table()
    X, y = X[:9_000, :30], y[:9_000] > np.median(y)
    model = Classifier(max_iter=5, early_stopping=False)
    wanted = model.fit(X[:7_000], y[:7_000]).predict_proba(X)
    model.fit(jaxtree.bin_dataset(X, y), sample_weight=np.arange(9_000) < 7_000)
    assert_allclose(model.predict_proba(X), wanted, atol=1e-9)


@pytest.mark.parametrize(
    ("loss", "n_scores", "has_few_bits"),
    [
        (lambda y, raw: jax.nn.softplus(raw) - y * raw, 1, True),
        (lambda y, raw: jax.nn.logsumexp(raw) - raw[y], 40, True),
        (lambda y, raw: jnp.exp(raw - 2 * y * raw), 1, False),
        (lambda y, raw: (1 + 1e4 * y) * (jax.nn.softplus(raw) - y * raw), 1, False),
        (lambda y, raw: jnp.where(y == 2, 1e6, 1) * (jax.nn.logsumexp(raw) - raw[y]), 3, False),
    ],
)
def test_a_users_loss_keeps_all_the_bits_if_some_gradients_dwarf_others(loss, n_scores, has_few_bits):
    link = Link.SIGMOID if n_scores == 1 else Link.SOFTMAX
    assert (Autodiff(loss, link, n_scores).hessian_bits is not None) == has_few_bits


def test_one_wild_target_hides_no_detail_in_words():
    X, y = table()
    X[0], y[0] = 1000, 1e9
    model = Regressor(min_samples_leaf=1, learning_rate=1.0, max_iter=1, early_stopping=False).fit(X[:, -2:], y)
    assert np.corrcoef(model.predict(X[1:, -2:]), X[1:, -2])[0, 1] > 0.95


def test_a_failure_in_one_of_the_trees_side_by_side_is_raised(monkeypatch):
    fit = fitter.Fitter.fit

    def fail_at_the_second(self, index, *arguments):
        if index == 1:
            raise KeyboardInterrupt
        return fit(self, index, *arguments)

    monkeypatch.setattr(fitter.Fitter, "fit", fail_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        fitted(4, *table(), n_jobs=2)
