"""What is compiled, how often, and where it is kept. A cache that cannot be used costs time and nothing else."""

import os
import pickle
import shutil
from pathlib import Path

import pytest
from scripts import run_script

import jaxtree

COUNTING = """
        import gc, jax.monitoring, numba.core.dispatcher, numba.core.event

        events = []
        jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))

        def programs():
            return sum("backend_compile" in name for name in events)

        def loops():
            return sum(len(o.signatures) for o in gc.get_objects() if type(o) is numba.core.registry.CPUDispatcher)

        def fit(n_rows, n_columns=4, **parameters):
            X, y = table(n_rows, n_columns)
            return jaxtree.DecisionTreeClassifier(**parameters).fit(X, y).score(X, y)
"""
SMALL_FIT = COUNTING + "        print(fit(50), programs() > 0)"


def test_programs_come_from_a_few_shapes_whatever_the_rows_columns_and_depth(tmp_path):
    code = """
        for n_rows in (10, 40, 150, 600, 2_500, 10_000, 70_000):
            fit(n_rows)
        before = programs(), loops()
        assert 0 < programs() <= 10, programs()
        for n_rows, n_columns, depth in [(3, 1, None), (777, 9, 2), (4_999, 2, 13), (5_001, 31, 5), (140_001, 5, None)]:
            fit(n_rows, n_columns, max_depth=depth, min_samples_leaf=n_columns)
        print(before, (programs(), loops()), sep="\\n")
    """
    before, after = run_script(COUNTING + code, tmp_path, JAXTREE_CACHE=tmp_path / "cache").splitlines()
    assert after == before


def test_a_second_process_compiles_no_loop_for_any_kind_of_model(tmp_path):
    code = """
        with numba.core.event.install_recorder("numba:compile") as compiled:
            X, y = table(300)
            for criterion in ("gini", "entropy"):
                print(jaxtree.DecisionTreeClassifier(criterion=criterion).fit(X, y).score(X, y))
            print(jaxtree.HistGradientBoostingRegressor(max_iter=3).fit(X, X[:, 0]).predict(X).sum())
        print(sorted({event.data["dispatcher"].__name__ for _, event in compiled.buffer}))
    """
    first, second = (run_script(COUNTING + code, tmp_path, JAXTREE_CACHE=tmp_path / "cache") for _ in range(2))
    assert first.splitlines()[-1] != "[]"
    assert second.splitlines() == [*first.splitlines()[:-1], "[]"]


def zeroed_page(content):
    middle = len(content) // 2
    return content[:middle] + bytes(len(content[middle : middle + 4096])) + content[middle + 4096 :]


def test_a_second_process_compiles_nothing_and_a_damaged_entry_is_mended(tmp_path):
    cache = tmp_path / "cache"
    assert run_script(SMALL_FIT, tmp_path, JAXTREE_CACHE=cache) == "1.0 True"
    entries = [path for path in cache.rglob("*") if path.is_file()]
    assert len(entries) >= 2
    assert os.name != "posix" or not cache.stat().st_mode & 0o077
    for index, path in enumerate(entries):
        path.write_bytes(zeroed_page(path.read_bytes()) if index % 4 else path.read_bytes()[:-40])
    assert run_script(SMALL_FIT, tmp_path, JAXTREE_CACHE=cache) == "1.0 True"
    assert run_script(SMALL_FIT, tmp_path, JAXTREE_CACHE=cache) == "1.0 False"


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
def test_a_folder_that_others_can_write_to_is_not_used(tmp_path):
    tmp_path.chmod(0o777)
    assert run_script(SMALL_FIT, tmp_path, JAXTREE_CACHE=tmp_path) == "1.0 True"
    assert not list(tmp_path.iterdir())


@pytest.fixture
def install(tmp_path):
    """A copy of the package with nothing compiled. A script run in `tmp_path` imports it."""
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(jaxtree.__file__).parent, tmp_path / "jaxtree", ignore=ignore)


def run_installed(code, install, **environment):
    home = install.parent / "home"
    defaults = dict.fromkeys(["JAXTREE_CACHE", "XDG_CACHE_HOME", "PYTHONSAFEPATH"])
    check = f"        assert jaxtree.__path__ == [{str(install)!r}]\n"
    return run_script(
        check + code, install.parent, **defaults | {"HOME": home, "PYTHONDONTWRITEBYTECODE": 1} | environment
    )


def test_a_fit_needs_to_write_neither_at_home_nor_in_the_install(install):
    # Permissions do not bind the superuser, but no one can make a folder where a file is.
    for folder in [install, *(path for path in install.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    (install.parent / "home").touch()
    assert run_installed(SMALL_FIT, install) == "1.0 True"


# One loop and one program: enough to use both caches, and far less to compile than a fit.
PREDICT_AND_SCORE = """
        import pickle
        from jaxtree.grow.impurity import class_impurity
        from jaxtree.split.criteria import GINI

        model = pickle.load(open("model", "rb"))
        print(model.predict([[0], [1]]), class_impurity(GINI, np.array([[0.5, 0.5]]), np.ones(1)))
"""


@pytest.fixture
def model_file(tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(jaxtree.DecisionTreeClassifier().fit([[0], [1]], [3, 5])))


@pytest.mark.usefixtures("model_file")
def test_with_the_cache_off_nothing_is_written(install):
    before = set(install.parent.rglob("*"))
    assert run_installed(PREDICT_AND_SCORE, install, JAXTREE_CACHE="off") == "[3 5] [0.5]"
    assert set(install.parent.rglob("*")) == before


@pytest.mark.usefixtures("model_file")
def test_an_edit_outdates_only_the_code_that_imports_it(install):
    def compiled_after_editing(module):
        before = set(install.parent.rglob("*.compiled"))
        with (install / module).open("a") as source:
            source.write("# edited\n")
        assert run_installed(PREDICT_AND_SCORE, install) == "[3 5] [0.5]"
        return {path.name.split("-")[0] for path in set(install.parent.rglob("*.compiled")) - before}

    assert compiled_after_editing("cli/commands.py") == {"loop", "program"}  # the first run
    assert compiled_after_editing("cli/commands.py") == set()
    assert compiled_after_editing("kernels/numba/intrinsics.py") == {"loop"}


@pytest.mark.usefixtures("model_file")
def test_a_release_that_moves_private_names_costs_only_time(tmp_path):
    moved = """
        import jax, jaxlib.xla_client, numba.core.compiler
        jax.devices()
        del jaxlib.xla_client.make_cpu_client, numba.core.compiler.CompileResult._reduce
"""
    assert run_script(moved + PREDICT_AND_SCORE, tmp_path, JAXTREE_CACHE=tmp_path / "cache") == "[3 5] [0.5]"
