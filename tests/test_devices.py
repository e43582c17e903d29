"""Where a fit runs, and that several devices grow the tree of one."""

import os
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pytest
from checks import assert_same_tree
from scripts import run_script

from bench.algorithms import ALGORITHMS
from bench.compare import gives_the_cpus_model
from jaxtree import DecisionTreeClassifier, bin_dataset
from jaxtree.runtime import devices
from jaxtree.runtime.devices import PREALLOCATE, place

CARD = SimpleNamespace(platform="gpu", process_index=0, client=SimpleNamespace(process_index=lambda: 0))

ON_FOUR_DEVICES = """
import jax
from checks import assert_same_tree
from random_tables import Spec, make_table
from jaxtree import DecisionTreeClassifier, bin_dataset
from jaxtree.grow.grower import grow
from jaxtree.grow.settings import Settings
from jaxtree.kernels.interface import Sample
from jaxtree.kernels.xla import strategy
from jaxtree.runtime.devices import place
from jaxtree.runtime.threads import Workers
from jaxtree.split.criteria import ENTROPY, GINI, POISSON
from jaxtree.split.policy import Limits, Policy

SPECS = [Spec("number", 400, 0.1), Spec("text", 9, 0.1)]

def compare(n_rows, n_classes, settings, samples=(Sample(None, None),)):
    X, y = make_table(np.random.default_rng(0), n_rows, SPECS, n_classes, noise=0.4)
    # Sorted, so that some devices have no row of a node, or of a class.
    data = bin_dataset(X.iloc[np.argsort(y)], np.sort(y))
    one, four = place("cpu", "numba"), place(jax.devices(), "auto")
    assert (four.kernel, len(four.devices)) == ("xla", 4)
    for tree, other in zip(*(grow(data, settings, samples, where, Workers(1)) for where in (one, four))):
        assert tree.node_count > 1
        assert_same_tree(tree, other)
    print(len(samples))

X, y = make_table(np.random.default_rng(0), 2_999, SPECS)
assert_same_tree(*(DecisionTreeClassifier(device=device).fit(X, y).tree_ for device in (jax.devices(), "cpu")))
compare(2_999, 2, Settings(GINI, Policy()))
compare(9, 2, Settings(GINI, Policy()))  # which leaves the last device no row
compare(999, 3, Settings(ENTROPY, Policy.of_c45(3, 2, 3)))
strategy.STRATEGIES["cpu"] = strategy.GPU._replace(small_rows=0, batch_nodes=16, tile_sums=4096, call_cells=1)
folds = [Sample.of(np.arange(6_001) % 3 * 0.3), Sample.of(1.0 * (np.arange(6_001) > 3_400))]
compare(6_001, 0, Settings(POISSON, Policy(Limits(max_leaves=60))), folds)  # with steps, and each row's leaf
"""


@pytest.fixture
def started(monkeypatch):
    """Pretends that there is a GPU, and lists the preallocation setting at each start of JAX's backends."""
    seen = []

    def local_devices(backend):
        seen.append(os.environ.get(PREALLOCATE))
        return [CARD]

    monkeypatch.delenv(PREALLOCATE, raising=False)
    monkeypatch.setattr(jax, "local_devices", local_devices)
    return seen


def test_a_gpu_is_started_without_preallocating_it(started):
    placement = place("gpu", "auto")
    assert (placement.kernel, placement.platform, placement.device) == ("xla", "gpu", CARD)
    assert started == ["false"] and PREALLOCATE not in os.environ


@pytest.mark.parametrize(
    ("device", "kernel", "stays"),
    [("auto", "auto", True), ("gpu", "xla", True), ("cpu", "auto", False), ("auto", "numba", False)],
)
def test_a_small_table_on_a_gpu_is_fitted_on_that_gpu(started, device, kernel, stays):
    second = SimpleNamespace(**vars(CARD), id=1)
    assert place(device, kernel, second) == (("xla", (second,)) if stays else ("numba", ()))


def test_a_jax_array_and_its_dataset_say_where_they_lie(monkeypatch):
    monkeypatch.setattr(devices, "HOST_PLATFORMS", ())
    X = jax.device_put(np.eye(3, dtype=np.float32), jax.devices("cpu")[0])
    data = bin_dataset(X, [0, 1, 1], kernel="xla")
    with mock.patch.object(devices, "place") as spy:
        for table in X, data, np.eye(3):
            devices.place_for(table, "auto", "auto")
    assert [call.args[2] for call in spy.call_args_list] == [X.device, X.device, None]


@pytest.mark.parametrize(
    ("device", "free", "platform"), [("auto", 8 << 30, "gpu"), ("auto", 1 << 30, "cpu"), ("gpu", 1 << 30, "gpu")]
)
def test_auto_leaves_a_gpu_that_is_too_full(monkeypatch, device, free, platform):
    memory = {"bytes_limit": 16 << 30, "bytes_in_use": (16 << 30) - free}
    monkeypatch.setattr(devices, "device_of", lambda _: SimpleNamespace(**vars(CARD), memory_stats=lambda: memory))
    assert devices.place_for(SimpleNamespace(shape=(10**7, 28)), device, "auto").platform == platform


def test_the_users_own_preallocation_stands(started, monkeypatch):
    monkeypatch.setenv(PREALLOCATE, "true")
    place("gpu", "auto")
    assert started == ["true"] and os.environ[PREALLOCATE] == "true"


@pytest.mark.parametrize(("device", "kernel"), [("auto", "auto"), ("cpu", "auto"), ("auto", "numba")])
def test_host_data_of_any_size_stays_on_the_host_and_starts_no_backend(started, device, kernel):
    assert devices.place_for(SimpleNamespace(shape=(10**9, 100)), device, kernel) == ("numba", ())
    assert not started


@pytest.mark.parametrize(("has_plugin", "advice"), [(False, r"\.\[cuda\].*cuda12"), (True, "driver is too old")])
def test_a_gpu_that_cannot_start_says_why(monkeypatch, has_plugin, advice):
    def none(backend):
        raise RuntimeError("The driver is too old" if backend == "cuda" else "Unknown backend")

    monkeypatch.setattr(devices, "_has_plugin", lambda: has_plugin)
    monkeypatch.setattr(jax, "local_devices", none)
    with pytest.raises(ValueError, match=advice):
        place("gpu", "auto")


def test_numba_refuses_a_gpu(started):
    with pytest.raises(ValueError, match="CPU"):
        place("gpu", "numba")


@pytest.mark.parametrize("count", [0, 2])
def test_a_list_needs_different_devices(count):
    with pytest.raises(ValueError, match="different devices"):
        place(jax.devices("cpu")[:1] * count, "auto")


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_gpu_gives_the_cpus_model(gpu, name):
    assert gives_the_cpus_model(ALGORITHMS[name], gpu, seed=0, scale=0.2)


def test_auto_fits_and_predicts_an_array_on_its_gpu(gpu):
    X = np.random.default_rng(0).normal(size=(20_000, 4)).astype(np.float32)
    y = X[:, 0] * X[:, 1] > 0
    there = jax.device_put(X, gpu)
    on_card, on_host = (DecisionTreeClassifier(max_depth=8).fit(table, y) for table in (there, X))
    assert (on_card.fit_report_.device, on_host.fit_report_.device) == ("gpu", "cpu")
    assert_same_tree(on_card.tree_, on_host.tree_)
    assert on_card.predict(there).device == gpu
    np.testing.assert_array_equal(on_card.predict(there), on_host.predict(X))


def test_four_devices_grow_the_tree_of_one():
    compared = run_script(ON_FOUR_DEVICES, Path(__file__).parent, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES=4)
    assert compared.split() == ["1", "1", "1", "2"]
