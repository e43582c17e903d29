"""The benchmark measures what it says, at tiny sizes. No test looks at how long anything took."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import jaxtree
from bench import __main__ as cli
from bench import compare, figures, gpu, kernels, meters, pages, processes, report
from bench.contestants import CONTESTANTS, EXPLAINERS
from bench.measures import MEASURES, Bench
from bench.race import race
from bench.tables import Spec, make_table
from bench.tasks import Task
from bench.workloads import load_workloads
from jaxtree import DecisionTreeClassifier

PEERS = ["sklearn", "lightgbm", "xgboost", "hessboost"]


@pytest.fixture(autouse=True)
def single_runs(monkeypatch):
    monkeypatch.setattr(meters, "RUNS", 1)
    monkeypatch.setattr(meters, "LEAST_SECONDS", 0)


def run(command, *arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def row_of(name, scale=0.002, **changes):
    (workload,) = load_workloads((name,))
    row = race(Bench(seed=0, scale=scale, threads=2), replace(workload, **changes))
    assert "error" not in row, row["error"]
    return row


def fit(name, table, depth=None, leaves=0):
    return CONTESTANTS[name](Task(table, "DecisionTreeClassifier", {"max_depth": depth}, 1, leaves))()


def test_every_workload_names_things_that_exist():
    for workload in load_workloads():
        assert workload.measure in MEASURES and workload.figure in figures.FIGURES
        known = EXPLAINERS if workload.measure == "explain" else CONTESTANTS
        assert {workload.ours, *workload.peers} <= set(known)
        assert workload.peers or workload.figure != "speedup"
        assert workload.at_least is None or workload.at_most is None


def test_like_passes_on_settings_but_no_target(tmp_path):
    path = tmp_path / "bench.toml"
    path.write_text(
        'a = { title = "A", rows = 7, at_least = 3, headline = true, params = { max_bins = "none" } }\n'
        'b = { like = "a", title = "B", classes = 0, baseline = { rows = 2 } }'
    )
    (b,) = load_workloads(("b",), path)
    assert (b.table.rows, b.params, b.at_least, b.estimator) == (7, {"max_bins": None}, None, "DecisionTreeRegressor")
    assert not b.headline
    assert b.baseline.table == Spec(rows=2, classes=0)


def test_a_seed_gives_its_own_table():
    first, again, other = (make_table(Spec(rows=200), seed).X for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_real_table_loses_its_leaks_and_rows_without_a_target(tmp_path):
    frame = pd.DataFrame({"id": range(110), "text": ["a", "b"] * 55, "leak": 0, "y": [*range(100), *[None] * 10]})
    frame.to_parquet(tmp_path / "t.parquet")
    table = make_table(Spec(source="t.parquet", target="y", ignore=("leak",), classes=0), 0, folder=tmp_path)
    assert (table.X.shape, table.X_test.shape) == ((80, 2), (20, 2))
    assert sorted([*table.y, *table.y_test]) == list(range(100))
    np.testing.assert_array_equal(table.X, np.column_stack([table.y, table.y % 2]))


@pytest.mark.parametrize(
    ("peer", "classes", "weighted"),
    [
        *[(peer, 2, weighted) for peer in PEERS for weighted in (False, True)],
        ("xgboost-further", 2, False),
        ("xgboost-vector", 4, False),
        ("jaxtree-binned", 4, True),
    ],
)
def test_peers_are_asked_for_the_same_tree(peer, classes, weighted):
    table = make_table(Spec(rows=3001, features=5, classes=classes, weighted=weighted), 0)
    table = replace(table, X=(2 * table.X).round().clip(-3, 3))  # few values, so that all have the same bins
    ours, theirs = (fit(name, table, depth=3).predict(table.X) for name in ("jaxtree", peer))
    assert len(set(ours)) > 1
    np.testing.assert_array_equal(theirs, ours)


@pytest.mark.parametrize("peer", PEERS)
def test_peers_grow_fully(peer):
    table = make_table(Spec(rows=400), 0)
    leaves = fit("jaxtree", table).describe()["leaves"]
    assert np.mean(fit(peer, table, leaves=leaves).predict(table.X) == table.y) > 0.98


@pytest.mark.parametrize("peer", [*PEERS, "lightgbm-each-class"])
def test_peers_match_text_by_value_in_new_rows(peer):
    y = np.arange(900) % 3
    X = pd.DataFrame({"text": np.array(["a", "b", "c"])[y]})
    table = replace(make_table(Spec(rows=900, classes=3), 0), X=X, y=y)
    assert list(fit(peer, table, depth=3).predict(X.iloc[[2, 1]])) == [2, 1]


def test_the_ratio_is_to_the_fastest_peer_that_scores_as_well(monkeypatch):
    made_up = {"jaxtree": (1.0, 0.9), "lightgbm": (2.0, 0.8), "xgboost": (8.0, 0.895), "sklearn": (30.0, 0.9)}
    entries = {name: {"seconds": s, "score": score, "score_error": 0.001} for name, (s, score) in made_up.items()}
    monkeypatch.setitem(MEASURES, "fit", lambda bench, workload, name: entries[name])
    row = row_of("tall-1m-d8")
    assert (row["against"], row["value"], row["met"]) == ("xgboost", 8, False)
    text = report.as_text(row)
    assert "0.8000†" in text and "8x against xgboost (2x†); target ≥ 16x, missed" in text

    assert row_of("tall-1m-d8", at_least=5)["met"]
    entries["jaxtree"]["score"] = 0.85
    assert row_of("tall-1m-d8", at_least=5)["met"] is False


def test_a_peer_that_is_not_installed_is_named(monkeypatch):
    monkeypatch.setitem(CONTESTANTS, "xgboost", lambda task: __import__("no_such_library"))
    row = row_of("tall-1m-d12")
    assert list(row["others"]) == ["lightgbm"] and "xgboost is not installed" in report.as_text(row)


def test_serial_share_solves_amdahls_law():
    task = Task(None, "", {}, threads=4)
    assert figures.serial_share({"seconds": 0.2 + 0.8 / 4}, {"seconds": 1}, task) == pytest.approx(0.2)


def test_peak_memory_counts_what_the_block_adds():
    before = np.ones(10_000_000)
    with meters.PeakMemory() as peak:
        inside = np.ones(5_000_000)
    assert 0.9 * inside.nbytes < peak.bytes < before.nbytes


@pytest.mark.parametrize(
    "name", ["own-criterion", "predict-one", "interrupt", "sparse", "categorical", "process-csv", "threads-d8"]
)
def test_workload_gives_a_figure(name):
    assert row_of(name)["value"] > 0


@pytest.fixture
def docs(tmp_path):
    for name in "performance.md", "performance-all.md":
        shutil.copy(pages.DOCS / name, tmp_path)
    return tmp_path


def test_a_race_writes_json_and_then_a_report(tmp_path, docs):
    path = tmp_path / "run.json"
    result = run(cli.main, "small-1k", "memory-full", "adult", "--scale", 0.001, "--seed", 3, "-o", path)
    assert result.exit_code == 0 and "skipped: needs --data DIR with adult.parquet" in result.output
    saved = json.loads(path.read_text("utf-8"))
    assert saved["settings"]["seed"] == 3 and saved["hardware"]["cores"] and "lightgbm" in saved["versions"]
    memory, small, _ = saved["rows"]
    assert memory["met"] and {"bin", "grow"} <= set(small["ours"]["stages"])
    assert small["value"] == small["others"][small["against"]]["seconds"] / small["ours"]["seconds"]

    assert run(cli.report, path, "--docs", docs).exit_code == 0
    assert f"**{small['against']}**" in (docs / "performance-all.md").read_text("utf-8")


def made_up_row(name, speedup, at_least):
    row = {"name": name, "title": name, "figure": "speedup", "at_least": at_least, "at_most": None, "note": ""}
    row |= {"ours": {"seconds": 1.0}, "others": {"lightgbm": {"seconds": speedup}}, "against": "lightgbm"}
    return row | {"absent": [], "value": speedup, "met": speedup >= at_least}


def made_up_run(path, *rows):
    hardware = {"cpu": "Some CPU", "cores": 2, "memory_gib": 8, "system": "Linux"}
    head = {"date": "2000-01-01", "settings": {"seed": 0}, "hardware": hardware, "versions": {"jaxtree": "1"}}
    path.write_text(json.dumps(head | {"rows": rows}))
    return path


def test_a_report_shows_the_headlines_hides_no_loss_and_keeps_the_prose(docs):
    short, full = docs / "performance.md", docs / "performance-all.md"
    short.write_text(f"Before.\n{pages.BEGIN}\nstale\n{pages.END}\nAfter.\n")
    rows = [made_up_row("tall-1m-d8", 20, 16), made_up_row("growth-d8", 1.5, 2.5), made_up_row("small-1k", 0.5, 1.5)]
    skipped = {"name": "covertype-full", "title": "covertype", "figure": "speedup", "skipped": "needs --data"}
    path = made_up_run(docs / "run.json", *rows, skipped)

    assert run(cli.report, path, "--docs", docs).exit_code == 0
    text = short.read_text("utf-8")
    assert text.startswith("Before.\n") and text.endswith("\nAfter.\n") and "stale" not in text
    assert "| tall-1m-d8 | 1 s | lightgbm 20 s | 20x | ≥ 16x, met |" in text
    assert "| growth-d8 | 1 s | lightgbm 1.5 s | 1.5x | ≥ 2.5x, missed |" in text
    assert "| small-1k" not in text and "| small-1k" in full.read_text("utf-8")
    assert "1 met, 2 missed. A peer is faster in: small-1k (0.5x)." in text
    assert "- covertype: needs --data." in text
    assert (docs / pages.CHART).read_bytes().startswith(b"\x89PNG")

    later = made_up_run(docs / "later.json", made_up_row("tall-1m-d8", 30, 16))
    run(cli.report, path, later, "--docs", docs)
    assert short.read_text("utf-8") == text.replace("20 s | 20x", "30 s | 30x")


def test_a_report_can_go_into_files_of_its_own(docs):
    path = made_up_run(docs / "run.json", made_up_row("small-1k", 0.5, 1.5))
    before = {file: file.read_bytes() for file in docs.iterdir()}
    assert run(cli.report, path, "--docs", docs, "-o", docs / "table.md", "--chart", docs / "bars.png").exit_code == 0
    assert "| small-1k" in (docs / "table.md").read_text("utf-8")
    assert (docs / "bars.png").read_bytes().startswith(b"\x89PNG")
    assert {file: file.read_bytes() for file in before} == before


def test_a_report_writes_nothing_if_a_page_has_no_markers(docs):
    (docs / "performance-all.md").write_text("Only prose.")
    path = made_up_run(docs / "run.json", made_up_row("tall-1m-d8", 20, 16))
    before = {file: file.read_bytes() for file in docs.iterdir()}
    result = run(cli.report, path, "--docs", docs)
    assert result.exit_code == 1 and pages.BEGIN in result.output
    assert {file: file.read_bytes() for file in docs.iterdir()} == before


def test_a_failed_workload_fails_the_run_and_spares_the_others(tmp_path, monkeypatch):
    monkeypatch.setitem(MEASURES, "predict_one", lambda *_: 1 / 0)
    result = run(cli.main, "predict-one", "small-1k", "--no-peers", "--scale", 0.001, "-o", tmp_path / "run.json")
    failed, small = json.loads((tmp_path / "run.json").read_text("utf-8"))["rows"]
    assert result.exit_code == 1 and "ZeroDivisionError" in failed["error"]
    assert small["ours"]["leaves"] > 1 and not small["others"]


def test_an_unknown_workload_is_refused():
    result = run(cli.main, "tall")
    assert result.exit_code == 2 and "No workload is named tall" in result.output


def test_the_first_fit_counts_programs_and_a_later_process_finds_them():
    task = Task(make_table(Spec(rows=200, features=3), 0), "DecisionTreeClassifier", {"max_depth": 2}, 1)
    ever, later = processes.first_fits("jaxtree", task, n_processes=2)
    assert ever["programs"] > 0
    assert later["programs"] == ever["new_programs"] == 0


@pytest.fixture
def no_gpu(monkeypatch):
    def none():
        raise ValueError("The driver is too old.")

    monkeypatch.setattr(cli, "first_gpu", none)
    monkeypatch.setattr(compare, "first_gpu", none)


@pytest.mark.usefixtures("no_gpu")
def test_without_a_gpu_no_figure_is_called_a_gpus_and_the_race_is_even(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "DEPTH", 2)
    monkeypatch.setattr(gpu, "SWEEP", {})
    monkeypatch.setitem(gpu.BOOSTING, "max_iter", 2)
    monkeypatch.setattr(processes, "first_fits", lambda *_, n_processes: [{"seconds": 1.0}] * n_processes)
    result = run(cli.gpu, "--scale", 1e-6, "-o", tmp_path / "gpu.json")
    assert result.exit_code == 0 and "driver is too old" in result.output, result.output
    rows = json.loads((tmp_path / "gpu.json").read_text("utf-8"))["rows"]
    assert {row.get("device", "cpu") for row in rows} == {"cpu"}
    ours, theirs = ([list(row) for row in rows if row.get("contestant") == name] for name in ("jaxtree", "xgboost"))
    assert [keys for keys in ours if "change" not in keys] == theirs
    assert {"fit_from_host_seconds", "fit_from_device_seconds", "predict_from_device_seconds"} <= set(theirs[0])


@pytest.mark.usefixtures("no_gpu")
def test_a_race_without_xgboost_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "has_xgboost_for", lambda _: False)
    monkeypatch.setattr(gpu, "measure_devices", lambda *_: [])
    assert "jaxtree is timed alone" in run(cli.gpu, "-o", tmp_path / "gpu.json").output


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("peer", PEERS)
def test_peers_are_asked_for_the_same_booster(peer, classes):
    table = make_table(Spec(rows=3001, features=5, classes=classes, nominal=1, form="frame"), 0)
    estimator = "HistGradientBoosting" + ("Classifier" if classes else "Regressor")
    task = Task(table, estimator, {"max_iter": 8, "max_leaf_nodes": 5, "l2_regularization": 1.0}, 1)
    ours, theirs = (table.loss(CONTESTANTS[name](task)().outputs(table.X_test)) for name in ("jaxtree", peer))
    assert ours == pytest.approx(theirs, rel=0.01)


def test_xgboost_boosts_when_the_task_does():
    table = make_table(Spec(rows=2_000), 0)
    tasks = [Task(table, gpu.BOOSTER, gpu.BOOSTING | {"max_iter": rounds}, 1) for rounds in (1, 30)]
    one, many = (table.score(CONTESTANTS["xgboost"](task)().predict(table.X_test))["score"] for task in tasks)
    assert many > one > 0.6


@pytest.mark.usefixtures("no_gpu")
def test_the_comparison_passes_only_if_it_finished_and_found_no_difference(monkeypatch):
    def outcome(name, *arguments):
        monkeypatch.setattr(compare, "ALGORITHMS", [name])
        result = run(compare.compare, "--scale", 1e-3, "--limit", 600, *arguments)
        return result.exit_code, result.output

    def fails_with(verdict, name, *arguments):
        code, output = outcome(name, "--device", "cpu", *arguments)
        return code == 1 and verdict in output

    assert outcome("DecisionTreeClassifier") == (1, "Error: The driver is too old.\n")
    assert outcome("DecisionTreeClassifier", "--device", "cpu")[0] == 0
    assert fails_with("OUT OF TIME", "DecisionTreeClassifier", "--limit", 0.01)
    assert fails_with("FAILED", "no such estimator")
    monkeypatch.setattr(processes, "python", lambda *_, **__: "DIFFERENT\n")
    assert fails_with("DIFFERENT", "DecisionTreeClassifier")


def test_the_comparison_covers_every_estimator():
    exported = {name for name in jaxtree.__all__ if hasattr(getattr(jaxtree, name), "fit")}
    assert {estimator for _, estimator, _ in compare.ALGORITHMS.values()} == exported


def test_trees_that_differ_are_told_apart():
    table = make_table(Spec(rows=200), 0)
    one, same, other = (DecisionTreeClassifier().fit(table.X + x, table.y) for x in (0, 0, 1))
    assert compare.are_same(one, same) and not compare.are_same(one, other)


def test_streaming_reports_each_peak_and_holds_them_to_the_limit(tmp_path):
    result = run(cli.COMMANDS["streaming"], tmp_path, "--rows", 10_000, "--limit", 0.001)
    assert result.exit_code == 1 and "above 0.001 GB" in result.output
    assert result.output.count("10,000 rows, peak") == 2 and not list(tmp_path.iterdir())


def test_every_way_to_accumulate_agrees(tmp_path, monkeypatch):
    monkeypatch.setattr(kernels, "AXES", {"classes": (3,)})
    assert run(cli.kernels, "--scale", 0.004, "-o", tmp_path / "kernels.json").exit_code == 0
    rows = json.loads((tmp_path / "kernels.json").read_text("utf-8"))["rows"]
    assert {row["method"]: row["agrees"] for row in rows} == dict.fromkeys(kernels.METHODS, True)
    assert (tmp_path / "kernels.png").read_bytes().startswith(b"\x89PNG")
