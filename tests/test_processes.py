"""Threads, workers, forks and signals, and the caller's process left as it was."""

import os
import pickle
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import joblib
import numpy as np
import pytest
from checks import assert_same_tree
from numpy.testing import assert_array_equal
from random_tables import Spec, make_table
from scripts import run_script
from sklearn.base import clone

from jaxtree import DecisionTreeClassifier as Classifier
from jaxtree import DecisionTreeRegressor as Regressor
from jaxtree import ID3Classifier, bin_dataset

SPECS = [Spec("number", 100, 0.1), Spec("text", 6), Spec("number", 30)]
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this system")


def table(n_rows):
    return make_table(np.random.default_rng(0), n_rows, SPECS)


def test_many_threads_fit_and_predict_at_once():
    X, y = table(40_000)
    binned = bin_dataset(X, y)
    models = [make(max_depth=depth, n_jobs=2) for make in (Classifier, Regressor, ID3Classifier) for depth in (3, 9)]
    shared = Classifier().fit(X, y)

    def work(model):
        return clone(model).fit(X, y).tree_, clone(model).fit(binned).tree_, shared.predict(X)

    with ThreadPoolExecutor(len(models)) as pool:
        results = list(pool.map(work, models))
    for model, (from_table, from_bins, predictions) in zip(models, results, strict=True):
        assert_same_tree(from_table, model.fit(X, y).tree_)
        assert_same_tree(from_bins, model.tree_)
        assert_array_equal(predictions, shared.predict(X))


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblibs_workers_grow_the_same_tree_on_their_share_of_the_cores(backend, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    X, y = table(3_000)
    here = Classifier().fit(X, y)

    def fit(*arguments):
        model = Classifier().fit(*arguments)
        return model, model.fit_report_  # which a pickled model leaves behind

    # Arrays above max_nbytes arrive as read-only memory maps.
    with joblib.Parallel(2, backend, max_nbytes=100) as parallel:
        fitted = parallel(joblib.delayed(fit)(X, y, np.ones(len(y))) for _ in range(2))
        predictions = parallel(joblib.delayed(here.predict)(X) for _ in range(2))
    for (model, report), found in zip(fitted, predictions, strict=True):
        assert_same_tree(model.tree_, here.tree_)
        assert_array_equal(found, here.predict(X))
        assert report.threads <= max(1, joblib.cpu_count() // 2)


IN_A_FORK = """
        import multiprocessing

        def fit():
            try:
                jaxtree.DecisionTreeClassifier().fit(*table(50))
            except RuntimeError as error:
                return str(error)

        def in_a_fork(function, *arguments):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.apply_async(function, arguments).get(timeout=300)
"""


@needs_fork
def test_a_forked_child_fits_until_jax_has_started_and_always_predicts(tmp_path):
    code = """
        model = jaxtree.DecisionTreeClassifier(max_depth=6, n_jobs=3)
        assert in_a_fork(fit) is None
        X, y = table(150_000)
        wanted = model.fit(X, y).predict_proba(X)
        assert (in_a_fork(model.predict_proba, X) == wanted).all()
        print(in_a_fork(fit))
    """
    assert "spawn" in run_script(IN_A_FORK + code, tmp_path)


@needs_fork
def test_a_forked_child_refuses_to_fit_after_the_users_own_jax(tmp_path):
    code = """
        import jax.numpy as jnp
        jnp.ones(3).sum().block_until_ready()
        print(in_a_fork(fit))
    """
    assert "spawn" in run_script(IN_A_FORK + code, tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="sends itself a signal")
def test_ctrl_c_stops_a_fit_and_leaves_the_model_and_no_thread(tmp_path):
    """Alternating labels lose one row a level, so left alone this fit would take hours."""
    code = """
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X, y = np.arange(2_000_000.0).reshape(-1, 2), np.arange(1_000_000) % 2
        model = jaxtree.DecisionTreeClassifier(max_bins=None, n_jobs=3)
        model.set_params(max_depth=2).fit(X, y)
        timer = threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT])
        try:
            timer.start()
            model.set_params(max_depth=None).fit(X, y)
        except KeyboardInterrupt:
            timer.join()
            print(threading.active_count(), model.get_depth(), model.fit(X[:9], y[:9]).score(X[:9], y[:9]))
    """
    assert run_script(code, tmp_path) == "1 2 1.0"


def test_importing_and_fitting_change_no_setting(tmp_path):
    code = """
        import os, random, jax, numba, sklearn.base

        def state():
            generators = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
            return dict(jax.config.values), dict(os.environ), np.geterr(), numba.config.CACHE_DIR, generators

        before = state()
        X, y = table(60)
        for kernel in ("numba", "xla"):
            model = jaxtree.DecisionTreeClassifier(max_features=2, max_depth=1, kernel=kernel)
            model.fit(jaxtree.bin_dataset(X, y)).predict(X)
        assert state() == before
        print(jax.numpy.ones(1).dtype, jax.device_count("cpu"))
    """
    assert run_script(code, tmp_path, XLA_FLAGS=None, JAX_ENABLE_X64=None) == "float32 1"


def test_predicting_does_not_start_jax(tmp_path):
    X = np.arange(8.0).reshape(2, 4)
    (tmp_path / "model").write_bytes(pickle.dumps(Classifier().fit(X, [3, 5])))
    code = """
        import pickle, jax
        print(pickle.load(open("model", "rb")).predict(np.arange(8.0).reshape(2, 4)))
        jax.config.update("jax_num_cpu_devices", 2)  # refused once JAX has started
    """
    assert run_script(code, tmp_path) == "[3 5]"


def test_a_fit_leaves_its_inputs_and_no_thread_or_warning(kernel):
    X, y = table(3_000 if kernel == "xla" else 70_000)
    inputs = X, y, np.arange(len(y)) % 3.0
    model = Classifier(kernel=kernel, n_jobs=3, max_depth=3, class_weight={0: 2}, categorical_features=["number2"])
    before, threads = joblib.hash((inputs, model.get_params())), set(threading.enumerate())
    with warnings.catch_warnings(action="error"), np.errstate(divide="raise", over="raise", invalid="raise"):
        model.fit(*inputs).predict_log_proba(X)
    assert joblib.hash((inputs, model.get_params())) == before
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        (jax.enable_x64, True),
        (jax.numpy_rank_promotion, "raise"),
        (jax.numpy_dtype_promotion, "strict"),
        (jax.debug_nans, True),
        (jax.debug_infs, True),
        (jax.disable_jit, True),
        (jax.transfer_guard, "disallow"),
        (jax.transfer_guard_host_to_device, "disallow_explicit"),
        (jax.no_tracing, True),
        (lambda name: jax.set_mesh(jax.make_mesh((1,), (name,))), "mine"),
    ],
    ids=["x64", "rank", "dtype", "nans", "infs", "no jit", "transfers", "uploads", "no tracing", "mesh"],
)
def test_a_fit_works_under_the_callers_jax_settings(setting, value, kernel):
    X, y = table(200)
    with setting(value):
        tree = Classifier(max_depth=2, kernel=kernel).fit(X, y).tree_
    assert_same_tree(tree, Classifier(max_depth=2).fit(X, y).tree_)
