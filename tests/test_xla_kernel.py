"""The xla engine grows the numba engine's trees to the last bit, over the whole contract and by every strategy."""

from functools import cache
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
import pytest
from checks import assert_same_tree
from numpy.testing import assert_array_equal
from random_tables import Spec, make_table, make_weights

from jaxtree import C45Classifier, DecisionTreeClassifier, bin_dataset
from jaxtree.data.steps import STEP_BITS
from jaxtree.grow.assemble import assemble
from jaxtree.grow.settings import Settings, make_task
from jaxtree.kernels import engine_for
from jaxtree.kernels.interface import Sample
from jaxtree.kernels.xla import engine, growth, plan
from jaxtree.kernels.xla.entries import DeviceRows
from jaxtree.kernels.xla.strategy import CPU, GPU, STRATEGIES
from jaxtree.runtime import devices
from jaxtree.runtime.devices import place
from jaxtree.runtime.threads import ONE_THREAD
from jaxtree.split.candidates import MISSING_ALONE
from jaxtree.split.criteria import ENTROPY, GINI, POISSON, SQUARED_ERROR
from jaxtree.split.objectives import Newton, newton_amounts
from jaxtree.split.policy import Choice, Limits, Policy
from jaxtree.split.scales import Scale

NUMBERS = (Spec("number", 200), Spec("number", 100), Spec("number", 150))
MIXED = (Spec("number", 12, 0.1), Spec("text", 6, 0.1), Spec("text", 14), Spec("ordinal", 9))
MANY = (Spec("number", 40), Spec("text", 24, 0.05), Spec("text", 400, 0.05), Spec("text", 5))
LOSSY = (Spec("number", 3_000, 0.05), Spec("number", 900), Spec("number", 30, 0.1))
LARGE = 20_000  # rows: enough for steps, and for the shapes of a large table

# Without `small_rows`, any table takes the path of large ones.
ON_GPU = GPU._replace(small_rows=0, batch_nodes=256, tile_sums=1 << 16)
CRAMPED = CPU._replace(small_rows=0, chunk_rows=64, batch_nodes=4, tile_sums=2048, store_bytes=1 << 16, call_cells=1)

RISING = np.array([1, -1, 0], np.int8)
APART = np.array([[1, 0], [1, 1], [0, 1], [0, 1]], bool)


class Case(NamedTuple):
    specs: tuple[Spec, ...]
    criterion: Any  # or None for Newton's objective
    n_classes: int = 0
    policy: Policy = Policy()
    weights: str | None = None
    n_rows: int = 2_000
    strategy: Any = CPU
    max_bins: Any = "auto"


def limited(**options):
    limits = {name: options.pop(name) for name in Limits._fields if name in options}
    return Policy(Limits(**limits), **options)


CASES = {
    "counts": Case(NUMBERS, GINI, 2),
    "many classes": Case(NUMBERS, ENTROPY, 20, limited(min_rows_leaf=4), "draws"),
    "subsets": Case(MIXED, ENTROPY, 5, limited(min_decrease=0.001)),
    "one against the rest, best first": Case(MIXED, GINI, 3, limited(max_leaves=40, categorical_split="onehot")),
    "gain ratio": Case(
        MIXED, ENTROPY, 4, limited(min_gain=0.01, choice=Choice.GAIN_RATIO, categorical_split="multiway")
    ),
    "multiway, best first": Case(MANY, SQUARED_ERROR, 0, limited(max_leaves=600, categorical_split="multiway")),
    "C4.5": Case(MIXED, ENTROPY, 3, Policy.of_c45(None, 2, 3)),
    "C4.5 with steps": Case(LOSSY, ENTROPY, 2, Policy.of_c45(7, 2, 2), n_rows=LARGE),
    "charged classes": Case(MANY, GINI, 3, limited(max_depth=6), "fractions"),
    "charged means": Case(MANY, POISSON, 0, limited(min_rows_leaf=5, min_share_leaf=0.001)),
    "charged, none missing": Case(
        (Spec("text", 300), Spec("text", 30)), SQUARED_ERROR, 0, limited(max_depth=4), strategy=CRAMPED
    ),
    "draws and interactions": Case(MIXED, GINI, 2, limited(max_features=1, groups=APART), "draws", strategy=CRAMPED),
    "steps": Case(LOSSY, GINI, 2, n_rows=LARGE),
    "steps, monotonic means": Case(LOSSY, SQUARED_ERROR, 0, limited(monotonic=RISING), "uneven", LARGE),
    "random cuts": Case(LOSSY, GINI, 2, limited(random_cuts=True, max_features=2, monotonic=RISING), n_rows=LARGE),
    "exact": Case(LOSSY, SQUARED_ERROR, 0, limited(min_rows_split=9), n_rows=LARGE, max_bins=None),
    "Newton": Case(MANY, None, 0, limited(max_leaves=31, min_gain=0.0, min_weight_leaf=2.0, groups=APART)),
    "monotonic Newton": Case(LOSSY, None, 0, limited(max_depth=7, min_gain=0.0, monotonic=RISING), n_rows=LARGE),
    "cramped": Case(NUMBERS, GINI, 2, limited(max_depth=8), n_rows=5_000, strategy=CRAMPED),
    "as on a GPU": Case(MIXED, SQUARED_ERROR, 0, limited(max_depth=8), "fractions", 5_000, ON_GPU),
}


def prepare(case, seed):
    """A dataset, a task and a sample."""
    rng = np.random.default_rng(seed)
    X, y = make_table(rng, case.n_rows, case.specs, case.n_classes, noise=0.4)
    data = bin_dataset(X, y, max_bins=case.max_bins)
    draws = case.weights == "draws"
    weights = rng.poisson(1, len(y)).astype(np.int32) if draws else make_weights(rng, len(y), case.weights)
    sample = Sample.of(weights, seed=2**63 + seed)
    if case.criterion is not None:
        return data, Settings(case.criterion, case.policy).task(data, [sample]), sample
    objective = Newton.for_rows(len(y), l2=1.5)
    scale = Scale(2.0 ** (objective.hessian_bits - 1), 0.0, 2.0**4)
    amounts = newton_amounts(y.mean() - y, rng.uniform(0.1, 2, len(y)), scale, objective.count_bits)
    sample = Sample.of(rng.random(len(y)) < 0.8)._replace(scale=scale)
    return data, make_task(data, objective, case.policy, np.column_stack(amounts)), sample


def grow_on(kernel, data, task, sample):
    grower = engine_for(data, place("cpu", kernel)).begin(task, ONE_THREAD)
    told = []
    (grown,) = grower.grow([sample], told.append)
    assert kernel == "numba" or sum(told) >= len(grown.totals.rows)
    return grown, None if task.policy.choice is Choice.C45 else grower.leaf_of_row()


def what_counts(splits, data):
    """Without what the contract leaves open."""
    is_split = splits.n_branches > 0
    is_cut = is_split & (splits.n_categories == 0)
    shift = STEP_BITS * data.bins.has_steps[splits.feature * is_split]
    shift *= splits.position >> shift != splits.above >> shift
    return splits._replace(
        feature=splits.feature * is_split,
        side=splits.side * is_split,
        position=(splits.position >> shift) * (is_cut & (splits.side != MISSING_ALONE)),
        above=(splits.above >> shift) * is_cut,
    )


def assert_engines_agree(data, task, sample):
    (ours, our_leaves), (theirs, their_leaves) = (grow_on(kernel, data, task, sample) for kernel in ("xla", "numba"))
    assert len(theirs.totals.rows) > 3
    for name, *pair in zip(
        ours.splits._fields, *(what_counts(one.splits, data) for one in (ours, theirs)), strict=True
    ):
        assert_array_equal(*pair, name)
    assert_array_equal(ours.totals.sums, theirs.totals.sums)
    assert_array_equal(our_leaves, their_leaves)
    assert_same_tree(assemble(ours, task, data), assemble(theirs, task, data))


@pytest.mark.parametrize("name", CASES)
def test_the_tree_is_the_numba_engines(name, monkeypatch):
    monkeypatch.setitem(STRATEGIES, "cpu", CASES[name].strategy)
    for seed in range(2):
        assert_engines_agree(*prepare(CASES[name], seed))


@pytest.mark.parametrize("factor", [1e-310, 1e140])
def test_extreme_targets_and_weights_are_not_flushed(factor):
    rng = np.random.default_rng(0)
    X, y = make_table(rng, 2_000, NUMBERS, 0)
    data = bin_dataset(X, y * factor)
    sample = Sample.of(make_weights(rng, len(y), "fractions") * min(factor, 1))
    assert_engines_agree(data, Settings(SQUARED_ERROR, limited(max_depth=5)).task(data, [sample]), sample)


@pytest.mark.parametrize(("name", "most"), [("counts", 2), ("cramped", 10)])
def test_the_host_waits_for_the_whole_tree_or_once_a_level(name, most, monkeypatch):
    monkeypatch.setitem(STRATEGIES, "cpu", CASES[name].strategy)
    with mock.patch.object(engine, "wait", side_effect=engine.wait) as wait:
        grow_on("xla", *prepare(CASES[name], 0))
    assert wait.call_count == most  # the last is for the finished tree


def test_a_callers_own_program_grows_a_round_of_boosting():
    data, task, sample = prepare(CASES["Newton"]._replace(specs=NUMBERS, policy=limited(max_leaves=9)), 0)
    held = engine_for(data, place("cpu", "xla"))
    fixed, facts = plan.make_plan(task, held.columns, CPU, plan.most_nodes(task, len(data)))

    @jax.jit
    def one_round(amounts, is_sampled, scale):
        return growth.grow(fixed, facts, DeviceRows(held.bins, amounts), is_sampled, scale=scale)

    with jax.enable_x64(True):
        is_sampled = np.isin(np.arange(len(data)), sample.rows)
        tree, leaf_of_row = jax.device_get(one_round(task.target, is_sampled, sample.scale))
    wanted, leaves = grow_on("numba", data, task, sample)
    assert_same_tree(
        *(assemble(one, task, data) for one in (engine.on_host(tree, task.objective, sample.scale), wanted))
    )
    assert_array_equal(leaf_of_row[: len(data)], leaves)


@cache
def spreading_table():
    return bin_dataset(*make_table(np.random.default_rng(0), 1_000, [Spec("text", 9, 0.5)] * 2, 3, 0.1))


def test_a_tree_that_outgrows_its_capacity_is_grown_again():
    fits = [
        C45Classifier(pruned=False, max_depth=1, kernel=kernel).fit(spreading_table()) for kernel in ("xla", "numba")
    ]
    assert fits[0].tree_.n_node_samples[fits[0].tree_.parent == 0].sum() > 4 * len(spreading_table())
    assert_same_tree(fits[0].tree_, fits[1].tree_)


def test_spreading_beyond_the_memory_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(engine, "free_memory", lambda: 1_000)
    with pytest.raises(MemoryError, match=r"parts of rows in one level, would take .* GB"):
        C45Classifier(pruned=False, kernel="xla").fit(spreading_table())


def test_the_callers_settings_neither_matter_nor_change():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"), jax.transfer_guard("disallow"):
        assert_engines_agree(*prepare(CASES["counts"], 0))
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(("n_rows", "other_rows", "other_columns"), [(500, 700, 2), (LARGE, LARGE - 1_500, 3)])
def test_a_new_depth_or_number_of_rows_compiles_nothing(n_rows, other_rows, other_columns):
    X, y = make_table(np.random.default_rng(0), max(n_rows, other_rows), NUMBERS)
    DecisionTreeClassifier(kernel="xla", max_depth=2).fit(X[:n_rows], y[:n_rows])
    with mock.patch("jaxtree.runtime.executables.load_or_compile") as compiling:
        model = DecisionTreeClassifier(kernel="xla", max_depth=5, min_samples_leaf=3)
        model.fit(X.iloc[:other_rows, :other_columns], y[:other_rows])
    assert not compiling.called and model.get_depth() == 5


@pytest.mark.parametrize("max_bins", [None, 20, 255, 1_000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_bins_are_the_numba_kernels(dtype, max_bins, monkeypatch):
    monkeypatch.setattr(devices, "HOST_PLATFORMS", ())
    rng, limits, n_rows = np.random.default_rng(0), np.finfo(dtype), 40_000
    ends = [0.0, -0.0, np.inf, -np.inf, np.nan, limits.max, limits.min, limits.smallest_subnormal]
    columns = [
        rng.normal(size=n_rows),
        rng.choice(ends, n_rows),
        rng.integers(-400, 400, n_rows) * float(limits.smallest_subnormal),
        1 + rng.integers(0, 400, n_rows) * float(limits.eps),
        np.where(np.arange(n_rows) % 1_000, 7.0, np.arange(n_rows)) % 17_000,  # some of them outside any sample
        np.full(n_rows, np.nan),
    ]
    X, y = np.column_stack(columns).astype(dtype), np.zeros(n_rows)
    ours, theirs = (bin_dataset(X, y, max_bins=max_bins, kernel=kernel) for kernel in ("xla", "numba"))
    assert_array_equal(ours.bins.upper, theirs.bins.upper)
    for name in ("narrow", "wide", "has_missing"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), name)
