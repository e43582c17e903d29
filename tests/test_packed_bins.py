"""Binning against a plain reference: the edges, every cell's code, and each way of storing them."""

import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from checks import assert_same_tree
from numpy.testing import assert_array_equal
from scipy import sparse

from jaxtree import C45Classifier, DecisionTreeClassifier, RandomForestClassifier, bin_dataset, predict
from jaxtree.data.bins import bin_limit, sampled_rows
from jaxtree.data.dataset import Shard
from jaxtree.data.edges import midway
from jaxtree.data.inputs import learn_schema
from jaxtree.data.matrices import SPARSE, PackedBins
from jaxtree.data.steps import step_of
from jaxtree.kernels import binning
from jaxtree.kernels.interface import Sample
from jaxtree.kernels.numba.binning.binner import NumbaBinner
from jaxtree.prune.examples import BinnedExamples
from jaxtree.runtime import memory
from jaxtree.runtime.processes import Processes
from jaxtree.runtime.threads import ONE_THREAD

DRAWS = [
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.standard_cauchy(n),
    lambda rng, n: rng.integers(0, rng.integers(1, 600), n),
    lambda rng, n: rng.zipf(rng.uniform(1.2, 3), n),
    lambda rng, n: rng.geometric(0.03, n) - 20,
    lambda rng, n: rng.random(n).round(2),
    lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-320, 300),
    lambda rng, n: 1.7e18 + rng.integers(0, 10**7, n) * 1e3,
    lambda rng, n: rng.integers(0, 2, n),
]


def awkward_table(rng, n_rows, n_columns):
    """Each column is overwritten, here and there or nearly everywhere, with values that are easy to get wrong."""
    X = np.column_stack([DRAWS[at](rng, n_rows) for at in rng.integers(len(DRAWS), size=n_columns)]).astype(float)
    for column in X.T:
        for value, chance in (np.nan, 0.3), (np.inf, 0.1), (-np.inf, 0.1), (1.5, 0.1), (-0.0, 0.1), (0, 0.7):
            if rng.random() < chance:
                column[rng.random(n_rows) < rng.choice([0.001, 0.5, 0.95, 0.995, 0.9999, 1])] = value
    return X


def plain_edges(values, counts, n_bins):
    ranks = counts.cumsum()
    n_depths = n_bins // 16
    depths = np.array([max(ranks[-1] / n_bins, 1) ** (index / n_depths) for index in range(n_depths)])
    cuts = np.zeros(len(values) - 1, bool)
    cuts[ranks.searchsorted(np.ceil([*depths, *(ranks[-1] - depths)])).clip(max=len(cuts) - 1)] = True
    while (n_shares := n_bins - cuts.sum()) > 1:
        frequent = (counts * n_shares >= counts.sum()) & (counts > 0)
        wider = cuts | frequent[:-1] | frequent[1:]
        if not frequent.any() or wider.sum() >= n_bins:
            break
        cuts, counts = wider, counts * ~frequent
    quantiles = counts.sum() * np.arange(1, n_shares) // n_shares
    cuts[counts.cumsum().searchsorted(quantiles).clip(max=len(cuts) - 1)] = True
    below, above = values[:-1][cuts], values[1:][cuts]
    powers = np.array([float(10**power) for power in range(23)])
    scale = powers[powers.searchsorted(4 / (above - below)).clip(max=22)]
    short = np.rint(midway(below, above) * scale) / scale
    return np.append(np.where((below < short) & (short < above), short, midway(below, above)), np.inf)


def plain_bins(column, limit):
    """The edges come from the sample, and if its values are few, also from one row of each that it lacks."""
    sample = column[sampled_rows(len(column), limit)]
    if limit is None or len(np.unique(sample[~np.isnan(sample)])) <= limit:
        sample = np.append(sample, np.setdiff1d(column, sample))
    values, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    return values if limit is None or len(values) <= limit else plain_edges(values, counts, limit)


def assert_binned_plainly(data, X, max_bins):
    bins = data.bins
    found = np.hstack([data.dense.narrow, data.dense.wide])[:, bins.side_by_side]
    assert_array_equal(bins.has_steps, ~bins.lossless & (max_bins == "auto"))
    assert_array_equal(data.has_missing, np.isnan(X).any(0))
    with np.errstate(all="ignore"):
        for feature, column in enumerate(X.T.astype(float)):
            upper = plain_bins(column, bin_limit(max_bins, len(X)))
            assert_array_equal(bins.upper[bins.start[feature] : bins.start[feature + 1] - 1], upper)
            assert_array_equal(found[:, feature], upper.searchsorted(column))
        at = found[:, bins.stepped] + bins.start[bins.stepped]
        steps = step_of(X[:, bins.stepped].astype(float), bins.steps.density[at], bins.steps.origin[at])
    assert_array_equal(data.dense.steps, np.where(np.isnan(X[:, bins.stepped]), 0, steps))


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "max_bins", "dtype", "order"),
    [
        (1, 3, "auto", float, "C"),
        (700, 30, "auto", float, "C"),
        (5_001, 7, "auto", np.float32, "C"),
        (50_001, 35, "auto", float, "C"),
        (70_000, 24, "auto", np.float32, "F"),
        (40_000, 17, 2, float, "F"),
        (40_000, 24, 16, np.float32, "C"),
        (90_000, 12, 300, float, "C"),
        (70_000, 5, None, float, "C"),
    ],
)
def test_every_cell_gets_its_code_whether_it_is_given_dense_or_sparse(n_rows, n_columns, max_bins, dtype, order):
    with np.errstate(all="ignore"):
        X = awkward_table(np.random.default_rng(n_rows + n_columns), n_rows, n_columns).astype(dtype, order)
    dense, stored = (
        bin_dataset(given, np.zeros(n_rows), None, max_bins, n_jobs=3) for given in (X, sparse.csr_array(X))
    )
    assert_binned_plainly(dense, X, max_bins)
    assert_array_equal(stored.bins.upper, dense.bins.upper)
    assert_array_equal(stored.has_missing, dense.has_missing)
    for found, wanted in zip(stored.dense, dense.dense, strict=True):
        assert_array_equal(found, wanted)
    assert_array_equal(dense.transform(sparse.csr_array(X)), dense.matrix)
    assert_array_equal(dense.packed.by_row, dense.packed.by_column.T)
    assert all(array.flags.c_contiguous for array in dense.packed)


def test_bools_and_categories_get_their_bins_however_rare_they_are():
    rows = np.arange(40_000)
    frame = pd.DataFrame(
        {"rare": rows == 7, "real": rows / 3, "town": pd.Categorical(np.where(rows == 9, 2, rows % 2))}
    )
    data = bin_dataset(frame.assign(few=rows % 5, most=rows != 11), rows % 2)
    assert_binned_plainly(data, np.column_stack([frame, rows % 5, rows != 11]).astype(float), "auto")


def test_any_columns_may_be_packed_sparsely_and_unpacked():
    X = awkward_table(np.random.default_rng(3), 6_000, 20)
    for max_bins in "auto", None:
        data = bin_dataset(X, np.zeros(len(X)), max_bins=max_bins)
        for is_sparse in None, np.arange(20) % 2 == 0, np.ones(20, bool):
            again = PackedBins.of(data.dense, data.bins, is_sparse).dense(data.bins)
            for found, wanted in zip(again, data.dense, strict=True):
                assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize(("n_categories", "n_sparse"), [(3, 0), (40, 40)])
def test_a_one_hot_table_is_stored_sparsely_where_that_pays(n_categories, n_sparse):
    category = np.random.default_rng(0).integers(0, n_categories, 2_000)
    packed = bin_dataset(np.eye(n_categories)[category], category).packed
    assert np.count_nonzero(packed.storage == SPARSE) == n_sparse
    assert len(packed.sparse_bin) == (2_000 if n_sparse else 0)


@pytest.mark.parametrize("n_rare_columns", [0, 12])
def test_values_that_the_sample_lacks_cost_no_second_reading(n_rare_columns):
    rng = np.random.default_rng(0)
    X = np.zeros((200_000, 2 + n_rare_columns))
    X[:, :2] = rng.integers(0, 3, (len(X), 2))
    for column, n_values in zip(X.T, [20, 400] * 7, strict=False):
        column[rng.choice(len(X), n_values)] = rng.normal(size=n_values)
    with mock.patch.object(binning, "fill", wraps=binning.fill) as fill:
        data = bin_dataset(X, X[:, 0] > 0)
    assert fill.call_count == 1
    assert data.bins.lossless.tolist() == [True, False] * (1 + n_rare_columns // 2)
    assert_binned_plainly(data, X, "auto")


def test_a_sparse_matrix_need_not_be_canonical_and_is_left_as_it_was():
    X = sparse.csr_array(([1, 2, 0, 5, -5], [1, 1, 0, 1, 1], [0, 3, 5, 5]), shape=(3, 2))
    assert_binned_plainly(bin_dataset(X, [0, 1, 0]), X.toarray(), "auto")
    assert X.nnz == 5


@pytest.mark.parametrize("index", [-1, 2])
def test_a_sparse_matrix_with_an_index_outside_it_is_refused(index):
    with pytest.raises(ValueError, match="invalid indices"):
        bin_dataset(sparse.csr_array(([1.0, 1.0], [0, index], [0, 1, 2]), shape=(2, 2)), [0, 1])


def words(n_rows, n_columns):
    rng = np.random.default_rng(0)
    columns = rng.zipf(1.1, 20 * n_rows) % n_columns
    X = sparse.csr_array((rng.random(len(columns)), columns, np.arange(n_rows + 1) * 20), (n_rows, n_columns))
    X.sum_duplicates()
    return X, (X[:, 5:20].sum(1) > X[:, 20:60].sum(1)) ^ (rng.random(n_rows) < 0.05)


def test_a_sparse_matrix_stays_sparse_in_a_weighted_fit_and_in_prediction():
    X, y = words(10_000, 50_000)
    model = DecisionTreeClassifier(max_depth=8, class_weight="balanced", n_jobs=1)
    wanted = model.fit(X, y).predict(X)  # so that compiling is not measured
    tracemalloc.start()
    try:
        assert_array_equal(model.fit(X, y).predict(X), wanted)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 64e6
    assert_array_equal(wanted[:100], model.predict(X[:100].toarray()))


def test_what_cannot_fit_is_refused_with_its_size_and_a_way_out():
    data = bin_dataset(*words(10_000, 50_000))
    with mock.patch.object(memory, "free_memory", return_value=10**8):
        with pytest.raises(
            MemoryError, match=r'10,000 rows .* would take 0\.5 GB, and 0\.1 GB is free\. kernel="numba"'
        ):
            _ = data.matrix
        with pytest.raises(MemoryError, match=r"would take 0\.6 GB.*fewer rows"):
            bin_dataset(np.broadcast_to(np.arange(10**6, dtype=np.float32)[:, None], (10**6, 200)), np.zeros(10**6))


def test_a_device_refuses_a_vast_matrix_of_zeros():
    with pytest.raises(MemoryError, match=r'dense matrix of 5\.0 GB.*kernel="numba"'):
        DecisionTreeClassifier(kernel="xla").fit(*words(10_000, 500_000))


@pytest.fixture(scope="module")
def stepped():
    """The label turns on cuts inside bins, of a dense column and of a sparse one. Some values are missing."""
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(8_000, 14)) * (rng.random((8_000, 14)) < [1, 1, 0.12, *[0.01] * 11])
    y = (np.sin(X[:, 0] * 40) > 0) ^ (np.sin(X[:, 2] * 40) > 0)
    X[:, 1][rng.random(8_000) < 0.1] = np.nan
    X[:, 3][rng.random(8_000) < 0.01] = np.nan
    return X, y


def test_binned_rows_go_where_the_raw_ones_go(stepped):
    X, y = stepped
    data = bin_dataset(X, y)
    assert data.packed.storage[2] == SPARSE and data.bins.has_steps[2]
    trees = RandomForestClassifier(n_estimators=2, random_state=0).fit(data).trees_
    assert not np.isin(trees[0].threshold[trees[0].feature == 2], data.bins.upper).all()
    rows = np.arange(len(X))[::-2]
    with mock.patch.object(predict, "FEW_CELLS", 0):
        forms = [(trees, data.as_table(rows)), predict.focused(trees, data.as_table(rows))]
    for routing, table in forms:
        for tree, twin in zip(trees, routing, strict=True):
            assert_array_equal(predict.descend(twin, table.read(slice(None))), predict.descend(tree, X[rows]))


def test_c45_prunes_through_steps_and_sparse_columns(stepped):
    X, y = stepped
    model = C45Classifier().fit(X, y)
    with mock.patch.object(binning, "worth_sparse", lambda share: share < 0):
        assert_same_tree(C45Classifier().fit(X, y).tree_, model.tree_)
    complete = np.nan_to_num(X)
    tree = (model := C45Classifier().fit(complete, y)).tree_
    assert tree.n_leaves > 20
    assert_array_equal(np.bincount(model.apply(complete)), tree.n_node_samples * tree.is_leaf)


def in_two_processes(work):
    """`work(processes)` on two threads that stand in for a cluster."""
    sent = [None, None]
    barrier = threading.Barrier(2, timeout=300)

    class Threads(Processes):
        def gather(self, value):
            sent[self.index] = value
            barrier.wait()
            gathered = list(sent)
            barrier.wait()
            return gathered

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, [Threads(0, 2), Threads(1, 2)]))


@pytest.mark.parametrize("forms", [(sparse.csr_array, sparse.csr_array), (np.asarray, sparse.csr_array)])
@pytest.mark.parametrize("max_bins", ["auto", None])
def test_shards_get_the_codes_of_the_whole_table(forms, max_bins):
    X = awkward_table(np.random.default_rng(5), 50_000, 24)
    whole = bin_dataset(X, np.zeros(len(X)), max_bins=max_bins)
    shards = [form(rows) for form, rows in zip(forms, np.split(X, [9_000]), strict=True)]

    def work(processes):
        schema, table = learn_schema(shards[processes.index], "from_dtype", True, ONE_THREAD)
        limit = bin_limit(max_bins, len(X))
        held, _, bins = binning.bin_table(table, schema, limit, max_bins == "auto", NumbaBinner, ONE_THREAD, processes)
        assert_array_equal(bins.upper, whole.bins.upper)
        return held.dense(bins)

    for first, second, wanted in zip(*in_two_processes(work), whole.dense, strict=True):
        assert_array_equal(np.vstack([first, second]), wanted)


def test_the_first_process_collects_the_codes_that_c45_prunes_by(stepped):
    data = bin_dataset(*stepped)
    rows = np.arange(len(data), dtype=np.uint32)
    tested = np.array([1, 2, 3])

    def work(processes):
        own = np.split(rows, [3_000])[processes.index]
        shard = Shard(**data.__getstate__(), processes=processes)
        return BinnedExamples.of(shard, Sample(own, None), tested)

    first, second = in_two_processes(work)
    assert second.packed.n_rows == 0
    assert_array_equal(first.packed.codes(first.bins, rows, np.arange(3)), data.packed.codes(data.bins, rows, tested))
