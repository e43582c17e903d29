"""Fits across two real processes, which run this file, against one device given their rows joined."""

import os
import pickle
import socket
import subprocess
import sys
import warnings
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from test_c45 import noisy_table

import jaxtree
from jaxtree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from jaxtree.data.bins import sampled_rows
from jaxtree.kernels.xla.engine import XlaGrower
from jaxtree.runtime import processes

PATIENCE = 240  # seconds, after which a process counts as hung


def frame_shards():
    """The first lacks a class, a category, every missing value and every weight but 1."""
    rng, n, cut = np.random.default_rng(0), 900, 250
    late = np.arange(n) >= cut
    X = pd.DataFrame({"lossy": rng.normal(size=n), "few": rng.integers(6, size=n)})
    X["colour"] = np.where(late & (rng.random(n) < 0.3), "blue", rng.choice(["red", "green"], n))
    X["when"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**9, size=n), "ns")
    X["name"] = [f"row {row}" for row in range(n)]
    X["batch"] = [f"batch {row % cut}" for row in range(n)]  # an identifier only to the first shard
    X["note"] = pd.Series(rng.choice(["a", "b"], n), dtype=object).where(late, None)
    y = np.where(X.colour == "blue", "ant", np.where(X.lossy + X.few / 3 + rng.normal(size=n) > 1, "bee", "cat"))
    amount = rng.poisson(1 + X.few + 3 * (X.lossy > 0)) * late
    weight = np.where(late, rng.random(n) * (rng.random(n) > 0.1), 1)
    X.loc[late & (rng.random(n) < 0.1), ["lossy", "colour"]] = np.nan
    return [(X[rows], y[rows], amount[rows], weight[rows]) for rows in (~late, late, slice(None))]


def array_shards():
    """Bins come from a sample, which misses the one 7 of the second column."""
    rng, n, cut = np.random.default_rng(1), 40_000, 3_000
    X = np.column_stack([rng.normal(size=n), rng.integers(3, size=n)])
    X[np.setdiff1d(np.arange(n), sampled_rows(n, 255))[-1], 1] = 7
    return [(X[rows], X[rows, 0] > 0) for rows in (slice(cut), slice(cut, n), slice(None))]


def c45_fits(part, device):
    """Raising pays, column 5 is wide and column 0 is never tested. The first shard lacks a class and a category."""
    X, _, y = noisy_table(1, 0.05, rows=900)
    X.insert(0, "constant", 0)
    weight, early = np.random.default_rng(0).choice([0, 0.3, 1, 2.7], len(y)), (y != 0) & (X.a != 1) & (X.index < 400)
    rows = [X.index[early], X.index[~early], np.argsort(~early, kind="stable")][part]
    data = jaxtree.bin_dataset(X.loc[rows], y[rows], device=device)
    variants = {"raised": {}, "not raised": {"subtree_raising": False}}
    options = {"max_depth": 5, "device": device}
    return {name: C45Classifier(**own, **options).fit(data, None, weight[rows]) for name, own in variants.items()}


def write_files(folder):
    """Each table as two shards and as one whole."""
    for part, (X, y, _, weight) in enumerate(frame_shards()):
        frame = X.assign(y=y, weight=weight, colour=X.colour.astype("category"))
        (folder / f"frame{part}").mkdir()
        for at, start in enumerate(range(0, len(frame), 500)):
            frame[start : start + 500].to_parquet(folder / f"frame{part}/{at}.parquet", row_group_size=200)
    for part, (X, y) in enumerate(array_shards()):
        pd.DataFrame(X, columns=["a", "b"]).assign(y=y).to_parquet(folder / f"array{part}.parquet")
    # Alone, the first file would have numbers for `zip` and `y`, and text for `size`.
    rows = ["10,NA,1\n?,NA,2\n11,,1\n", "007,1.5,x\n10,2.5,y\n12,NA,z\n007,4,1\n"]
    for part, text in enumerate([*rows, "".join(rows)]):
        (folder / f"text{part}.csv").write_text(f"zip,size,y\n{text}")
    for part, unit in enumerate("$€"):
        (folder / f"marks{part}.csv").write_text(f'price,y\n"{"1,5" if part else "1,234"}",a\n2,b\n')
        (folder / f"units{part}.csv").write_text(f"price,y\n{unit}1,a\n{unit}2,b\n", "utf-8")
        pd.DataFrame({"kind": "a" if part else 1, "y": [0, 1]}).to_parquet(folder / f"types{part}.parquet")


def streamed(part, device, folder):
    datasets = {
        "folder": jaxtree.bin_dataset(folder / f"frame{part}", "y", "weight", 16, device=device),
        "sampled": jaxtree.bin_dataset(folder / f"array{part}.parquet", "y", device=device),
        "csv": jaxtree.bin_dataset(folder / f"text{part}.csv", "y", device=device),
    }
    return {name: (data.schema, data.bins, np.asarray(data.narrow), labels_of(data)) for name, data in datasets.items()}


def labels_of(data):
    return data.target.labels.classes[data.target.labels.codes]


def fits(part, device, folder):
    X, y, amount, weight = frame_shards()[part]
    options = {"max_depth": 3, "max_bins": 16, "device": device}
    forest = RandomForestClassifier(3, oob_score=True, class_weight="balanced_subsample", random_state=0, **options)
    cart = DecisionTreeClassifier(min_samples_leaf=0.02, class_weight="balanced", ccp_alpha="cv", **options)
    boosting = {"max_iter": 3, "early_stopping": True, "random_state": 0} | options
    boosted = jaxtree.HistGradientBoostingClassifier(class_weight="balanced", **boosting)
    median = jaxtree.HistGradientBoostingRegressor("absolute_error", subsample=0.7, scoring="r2", **boosting)
    binned = jaxtree.bin_dataset(X, y, max_bins=16, device=device)
    return c45_fits(part, device) | {
        "plain": DecisionTreeClassifier(**options).fit(X, y),
        "binned": DecisionTreeClassifier(**options).fit(binned),
        "weighted": DecisionTreeClassifier(**options).fit(X, y, weight),
        "cv": cart.fit(X.drop(columns="batch"), y, weight),  # a split on that noise would be pruned with all below it
        "holdout": DecisionTreeRegressor(ccp_alpha="holdout", **options).fit(X[["lossy", "few"]], amount, weight),
        "poisson": DecisionTreeRegressor(criterion="poisson", **options).fit(X, amount, weight),
        "median": DecisionTreeRegressor(criterion="absolute_error", **options).fit(X, amount, weight),
        "several": clone(cart).fit(X[["lossy", "few"]], pd.DataFrame({"y": y, "any": amount > 0}), weight),
        "c45": C45Classifier(**options).fit(X, y),
        "file": DecisionTreeClassifier(**options).fit(folder / f"frame{part}", "y", "weight"),
        "streamed": streamed(part, device, folder),
        "boosted": boosted.fit(X, y),
        "boosted median": median.fit(X, amount, weight),
        "forest": forest.fit(X, y, weight),
        "bins": [
            jaxtree.bin_dataset(*array_shards()[part], None, limit, device=device).bins for limit in ("auto", None)
        ],
    }


def refusals(part, device, folder):
    X, y, amount, weight = frame_shards()[part]
    tree = DecisionTreeClassifier(device=device)
    attempts = {
        "one weight for each row": lambda: tree.fit(X, y, weight[part:]),
        "y is missing": lambda: DecisionTreeRegressor(device=device).fit(X, amount * (np.nan if part else 1)),
        "max_depth must be": lambda: DecisionTreeClassifier(max_depth=part, device=device).fit(X, y),
        "differ in max_depth": lambda: DecisionTreeClassifier(max_depth=part + 1, device=device).fit(X, y),
        "differ in the name of column 0": lambda: tree.fit(X.iloc[:, ::-1] if part else X, y),
        "differ in whether sample_weight": lambda: tree.fit(X, y, weight if part else None),
        "column 'few' as": lambda: tree.fit(X.astype({"few": str}) if part else X, y),
        "y holds numbers on some": lambda: tree.fit(X, y if part else amount),
        "columns of y": lambda: tree.fit(X, np.column_stack([y, y]) if part else y),
        "different bins": lambda: tree.fit(jaxtree.bin_dataset(X, y)),
        "whether X is a path": lambda: tree.fit(*((X, y) if part else (folder / "frame0", "y"))),
        "no such file": lambda: tree.fit(folder / ("absent.csv" if part else "text0.csv"), "y"),
        "differ in the number of columns": lambda: tree.fit(folder / ("text1.csv" if part else "frame0"), "y"),
        "column 'kind' as": lambda: tree.fit(folder / f"types{part}.parquet", "y"),
        "the same decimal mark": lambda: tree.fit(folder / f"marks{part}.csv", "y"),
        "numbers in '$' and numbers in '€'": lambda: tree.fit(folder / f"units{part}.csv", "y"),
    }
    messages = {}
    for words, attempt in attempts.items():
        with pytest.raises((ValueError, RuntimeError)) as caught:
            attempt()
        messages[words] = str(caught.value)
    return messages


def work(part, port, folder):
    import jax

    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address, 2, part, cluster_detection_method="deactivate", coordinator_bind_address=address,
        heartbeat_timeout_seconds=60,
    )  # fmt: skip
    with gloo_on_loopback():
        device = jax.devices()
    X, y, *_ = frame_shards()[part]
    unseeded = DecisionTreeClassifier(max_depth=3, max_bins=16, max_features=1, device=device)
    processes.BLOCK_BYTES = 2_000  # so that collecting takes several blocks, and more from one shard than the other
    found = {"refusals": refusals(part, device, folder), "unseeded": unseeded.fit(X, y)} | fits(part, device, folder)
    (folder / f"{part}.pickle").write_bytes(pickle.dumps(found))
    if part == 1:
        XlaGrower.grow = lambda *_: os._exit(9)  # while the other waits for its sums
    try:
        DecisionTreeClassifier(max_depth=3, max_bins=16, device=device).fit(X, y)
    except Exception as error:
        (folder / "error").write_text(str(error))
        os._exit(1)  # JAX's own exit would wait for the heartbeats to stop


@contextmanager
def gloo_on_loopback():
    """JAX has no option for this, and would listen on the address of the host's name."""
    from jaxlib import _jax

    make = _jax.make_gloo_tcp_collectives
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_jax, "make_gloo_tcp_collectives", lambda **given: make(**given, hostname="127.0.0.1"))
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    write_files(folder)
    return folder


@pytest.fixture(scope="module")
def cluster(folder):
    """One run serves every test, since starting and compiling take most of the time."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    env = direct | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1", "XLA_FLAGS": ""}
    workers = [subprocess.Popen([sys.executable, __file__, str(part), str(port), folder], env=env) for part in (0, 1)]
    try:
        codes = [worker.wait(PATIENCE) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    return [pickle.loads((folder / f"{part}.pickle").read_bytes()) for part in (0, 1)], codes


@pytest.fixture(scope="module")
def alone(folder):
    with warnings.catch_warnings(action="ignore"):
        return fits(2, "cpu", folder)


def assert_same(found, expected):
    for field in fields(expected):
        np.testing.assert_array_equal(getattr(found, field.name), getattr(expected, field.name), field.name)


@pytest.mark.parametrize(
    "name",
    [
        "plain",
        "binned",
        "weighted",
        "cv",
        "holdout",
        "poisson",
        "median",
        "several",
        "c45",
        "raised",
        "not raised",
        "file",
    ],
)
def test_every_process_grows_the_one_device_tree(cluster, alone, name):
    assert alone[name].tree_.node_count > 3
    for found in cluster[0]:
        assert found[name].schema_ == alone[name].schema_
        np.testing.assert_equal(getattr(found[name], "classes_", 0), getattr(alone[name], "classes_", 0))
        np.testing.assert_equal(getattr(found[name], "cv_results_", 0), getattr(alone[name], "cv_results_", 0))
        assert_same(found[name].tree_, alone[name].tree_)


def test_the_c45_table_tries_all_of_pruning(alone):
    raised, kept = alone["raised"].tree_, alone["not raised"].tree_
    assert raised.node_count != kept.node_count and raised.saw_missing.any()
    assert 0 not in kept.feature and 5 in kept.feature


@pytest.mark.parametrize("name", ["folder", "sampled", "csv"])
def test_files_are_binned_as_the_one_file_of_all_their_rows(cluster, alone, name):
    schema, bins, cells, labels = alone["streamed"][name]
    shards = [found["streamed"][name] for found in cluster[0]]
    for shard in shards:
        assert shard[0] == schema
        assert_same(shard[1], bins)
    np.testing.assert_array_equal(np.concatenate([shard[2] for shard in shards]), cells)
    np.testing.assert_array_equal(np.concatenate([shard[3] for shard in shards]), labels)


@pytest.mark.parametrize("name", ["boosted", "boosted median"])
def test_every_process_boosts_the_one_device_model(cluster, alone, name):
    for found in cluster[0]:
        for attribute in "baseline_", "train_score_", "validation_score_":
            np.testing.assert_array_equal(getattr(found[name], attribute), getattr(alone[name], attribute))
        for tree, same in zip(found[name].trees_, alone[name].trees_, strict=True):
            assert_same(tree, same)


def test_a_forest_draws_from_all_the_rows(cluster, alone):
    forests, expected = [found["forest"] for found in cluster[0]], alone["forest"]
    for forest in forests:
        assert forest.oob_score_ == expected.oob_score_
        for tree, same in zip(forest.trees_, expected.trees_, strict=True):
            assert_same(tree, same)
    votes = np.concatenate([forest.oob_decision_function_ for forest in forests])
    np.testing.assert_array_equal(votes, expected.oob_decision_function_)


def test_sampled_bins_are_the_whole_tables(cluster, alone):
    assert 7 in alone["bins"][0].upper
    for found in cluster[0]:
        for bins, expected in zip(found["bins"], alone["bins"], strict=True):
            assert_same(bins, expected)


def test_processes_share_a_drawn_seed(cluster):
    assert_same(*(found["unseeded"].tree_ for found in cluster[0]))


def test_bad_input_on_one_process_is_an_error_on_all(cluster):
    for found in cluster[0]:
        assert {words: message for words, message in found["refusals"].items() if words not in message} == {}


def test_a_process_that_dies_ends_the_other(cluster, folder):
    assert cluster[1] == [1, 9]
    assert (folder / "error").read_text()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    work(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
