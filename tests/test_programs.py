"""Programs: where they run, what their keys tell apart, and what the cache on disk keeps."""

import ast
import functools
import os
import time
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scripts import run_script

from jaxtree import Criterion, gini
from jaxtree.runtime import cache, executables, fingerprints
from jaxtree.runtime.fingerprints import Foreign, fingerprint
from jaxtree.runtime.programs import program, run_on_host
from jaxtree.split.criteria import ENTROPY, GINI


class Rows(NamedTuple):
    values: np.ndarray
    weights: np.ndarray | None


@program(donates=(0,))
def add_rows(power, totals, rows, shift):
    return totals + (rows.values**power).sum(0) + shift


def test_a_program_takes_pytrees_and_numbers_in_64_bits_and_donates():
    device = jax.devices()[0]
    totals = add_rows(1, np.zeros(2, np.int64), Rows(np.full((3, 2), 2**40), None), 1, on=device)
    more = add_rows(2, totals, Rows(np.full((3, 2), 2), None), 0, on=device, hasty=True)
    assert_array_equal(more, [3 * 2**40 + 13] * 2)
    assert totals.is_deleted()
    assert more.devices() == {device}
    assert jnp.ones(1).dtype == np.float32


def test_a_program_is_traced_once_for_a_setting_and_shape():
    traced = []

    def scale(factor, values):
        traced.append((factor, len(values)))
        return values * factor

    for factor, size in [(2, 3), (2, 3), (3, 3), (2, 4), (3, 3)]:
        assert_array_equal(run_on_host(scale, factor, np.ones(size)), np.full(size, factor))
    assert traced == [(2, 3), (3, 3), (2, 4)]


def test_an_option_that_xla_has_dropped_is_left_out(monkeypatch):
    monkeypatch.setitem(executables.HOST_OPTIONS, "xla_no_such_option", 1)
    assert run_on_host(lambda _, x: x + 1, None, np.int64(1)) == 2


ON_EVERY_TARGET = """
        import jax
        from jax.sharding import Mesh, PartitionSpec
        from jaxtree.runtime.programs import Program, run_on_host
        from jaxtree.split.criteria import GINI
        from jaxtree.split.scores import impurities

        events = []
        jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
        counts = np.array([[1.0, 1.0], [3.0, 1.0]])
        rows = PartitionSpec("rows")
        score = Program(impurities, takes=(rows,), gives=rows)
        devices = jax.devices("cpu")
        targets = [devices[0], devices[2], Mesh(devices[:2], "rows"), Mesh(devices[:0:-1], "rows")]
        with jax.set_mesh(jax.make_mesh((3,), ("mine",), devices=devices)):
            found = [score(GINI, counts, on=target) for target in targets]
            assert run_on_host(impurities, GINI, counts).tolist() == [0.5, 0.375]
        assert [one.tolist() for one in found] == [[0.5, 0.375]] * 4
        assert [sorted(device.id for device in one.devices()) for one in found] == [[0], [2], [0, 1], [1, 2]]
        print(any("/compile/" in name for name in events))
"""


def test_a_later_process_neither_traces_nor_compiles_on_any_device_or_mesh(tmp_path):
    environment = {"JAXTREE_CACHE": tmp_path / "cache", "JAX_NUM_CPU_DEVICES": 3}
    assert [run_script(ON_EVERY_TARGET, tmp_path, **environment) for _ in range(2)] == ["True", "False"]


def test_what_comes_from_jaxs_own_cache_is_not_stored_broken(tmp_path):
    environment = {
        "JAX_COMPILATION_CACHE_DIR": tmp_path / "jax",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
        "JAX_NUM_CPU_DEVICES": 3,
    }
    # The first fills both caches, the second finds its programs in JAX's alone, and the third runs what that stored.
    for folder in ("first", "second", "second"):
        run_script(ON_EVERY_TARGET, tmp_path, JAXTREE_CACHE=tmp_path / folder, **environment)
    assert list((tmp_path / "first").iterdir())


def test_different_settings_have_different_fingerprints():
    settings = [None, 1, 1.0, True, "1", (1,), (1, 2), np.int32, np.dtype("int32"), np.dtype("int64"), jnp.int32]
    settings += [GINI, ENTROPY, Criterion(gini), (GINI, 1), gini, frozenset([1])]
    assert len({repr(fingerprint(setting)) for setting in settings}) == len(settings)


@pytest.mark.parametrize(
    "setting",
    [
        Criterion(lambda counts: counts.sum(-1)),
        (1, (Criterion(functools.wraps(gini)(lambda counts: 2 * gini(counts))),)),
        functools.partial(gini),
        Rows(1, 2),
        object(),
    ],
)
def test_what_is_the_users_has_no_fingerprint(setting):
    with pytest.raises(Foreign):
        fingerprint(setting)


def test_the_quick_search_finds_every_import_that_the_parser_does():
    for path in fingerprints.PACKAGE.rglob("*.py"):
        found = set(fingerprints._imports(path.read_bytes()))
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                assert {alias.name for alias in node.names if alias.name.startswith("jaxtree")} <= found
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("jaxtree"):
                members = [f"{node.module}.{alias.name}" for alias in node.names]
                assert {name if fingerprints.is_ours(name) else node.module for name in members} <= found


def test_idle_and_surplus_entries_are_deleted_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 250)
    days_idle = {"a.compiled": 1, "b.compiled": 2, "surplus.compiled": 3, "notes.txt": 99}
    for folder, ages in {"full": days_idle, "old": {"a.compiled": 1, "idle.compiled": 31}}.items():
        (tmp_path / folder).mkdir()
        for name, days in ages.items():
            path = tmp_path / folder / name
            path.write_bytes(bytes(100))
            os.utime(path, (time.time() - days * 86_400,) * 2)
        cache.write(tmp_path / folder / "new.compiled", b"code")
    assert sorted(os.listdir(tmp_path / "full")) == ["a.compiled", "b.compiled", "new.compiled", "notes.txt"]
    assert sorted(os.listdir(tmp_path / "old")) == ["a.compiled", "new.compiled"]
    assert cache.read(tmp_path / "old" / "new.compiled") == b"code"
