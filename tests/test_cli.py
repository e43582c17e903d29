"""The commands, from a user's file to predictions."""

import csv
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from pyarrow import parquet
from sklearn import metrics

import jaxtree
from jaxtree.cli import main, scores, training, writing
from jaxtree.cli.flags import PARAMETERS
from jaxtree.data.schema import Column, Kind, Schema

CONFIGS = Path(__file__).parent.parent / "configs"
EXACT = "--test-size 0 --ccp-alpha 0"


def run(line, *more, ok=True):
    result = CliRunner().invoke(main, [*line.split(), *map(str, more)], catch_exceptions=False)
    assert (result.exit_code == 0) == ok, result.output
    return result.stdout if ok else result.stderr


def predicted(line):
    return [row["prediction"] for row in csv.DictReader(io.StringIO(run(f"predict {line}")))]


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shop():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"price": rng.integers(1, 400, 300) / 4, "region": rng.choice(["NA", "EU", "AS"], 300)})
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 300), "D")
    frame["sold"] = np.where((frame.price < 50) ^ (frame.region == "NA") ^ (rng.random(300) < 0.1), "yes", "no")
    frame.loc[::17, "price"] = np.nan
    frame.to_csv("shop.csv", index=False)
    return frame


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "jaxtree", "--help"], capture_output=True, text=True
    )
    assert "predict" in done.stdout and not re.search(r"\b(numpy|jax|pandas|pyarrow|sklearn)\b", done.stderr)


def test_a_real_process_in_an_ascii_locale():
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    words = ["train", "--config", CONFIGS / "id3-loan.toml", "-o", "m"]
    done = subprocess.run([sys.executable, "-m", "jaxtree", *words], capture_output=True, encoding="utf-8", env=plain)
    assert done.returncode == 0 and "有自己的房子" in done.stdout, done.stderr
    tree = {"有自己的房子": {"是": "是", "否": {"有工作": {"是": "是", "否": "否"}}}}
    assert json.loads(run("show m --format dict")) == tree


@pytest.mark.parametrize(
    "config", sorted({*CONFIGS.glob("*.toml")} - {CONFIGS / "bench.toml"}), ids=lambda path: path.stem
)
def test_each_config_runs(config):
    assert float(re.search(r"score: (?:accuracy|R²) (\d\.\d+)", run("train --config", config))[1]) > 0.2


def test_flags_override_a_config(shop):
    Path("sub").mkdir()
    write(
        "sub/c.toml",
        'data = "../shop.csv"\ntarget = "sold"\noutput = "m"\nmax_depth = 1\nignore = "day"\nccp-alpha = 0',
    )
    run("train --config sub/c.toml --max-depth 2")
    model = jaxtree.load("sub/m")
    assert (model.max_depth, model.ccp_alpha, list(model.feature_names_in_)) == (2, 0, ["price", "region"])
    for line, cause in ("max-dept = 1", "max-dept"), ("max-depth = 1.5", "max_depth"), ("max-depth =", "not TOML"):
        write("c.toml", line)
        assert cause in run("train shop.csv --target sold --config c.toml", ok=False)


def test_every_parameter_has_a_flag():
    names = {name for tasks in training.ESTIMATORS.values() for name in tasks.values()}
    parameters = {parameter for name in names for parameter in getattr(jaxtree, name)().get_params()}
    assert parameters - {"verbose", "categorical_features", "warm_start"} == {
        *PARAMETERS,
        "class_weight",
        "monotonic_cst",
    }


def test_any_format_gives_the_librarys_tree(shop):
    shop.to_parquet("shop.parquet")
    shop.to_excel("shop.xlsx", index=False, startrow=2)
    shop.to_csv("german.csv.gz", sep=";", decimal=",", date_format="%d.%m.%Y", na_rep="?")
    model = jaxtree.DecisionTreeClassifier(criterion="entropy").fit(shop.drop(columns="sold"), shop.sold)
    for data in "shop.csv", "shop.parquet", "shop.xlsx", "german.csv.gz":
        run(f"train {data} --target SOLD {EXACT} -o m")
        assert json.loads(run("show m --format dict")) == jaxtree.to_dict(model)
        assert predicted("m german.csv.gz") == predicted("m shop.parquet") == list(model.predict(shop))


def test_the_score_is_of_rows_that_training_never_saw(shop):
    printed, held = run("train shop.csv --target sold --ccp-alpha 0"), training.held_out(len(shop), 0.2)
    model = jaxtree.DecisionTreeClassifier(criterion="entropy").fit(shop.drop(columns="sold")[~held], shop.sold[~held])
    assert re.search(f"accuracy {model.score(shop[held], shop.sold[held]):.4f}, AUC .* on {held.sum()} rows", printed)
    assert f"Baseline: accuracy {shop.sold[held].value_counts(normalize=True).max():.4f}" in printed
    assert training.held_out(100_000, 0.2).mean() == pytest.approx(0.2, abs=0.005)


def test_cart_is_pruned_by_default(shop, monkeypatch):
    run("train shop.csv --target sold --ccp-alpha 0 -o full")
    assert "cross-validation" in run("train shop.csv --target sold -o pruned")
    assert jaxtree.load("pruned").get_n_leaves() < jaxtree.load("full").get_n_leaves() / 2
    monkeypatch.setattr(training, "CROSS_VALIDATED_ROWS", 100)
    assert "a validation split" in run("train shop.csv --target sold")


def test_train_says_how_it_read_the_file():
    rows = [f"id{row},00{row % 3},{row % 7 or 'NA'},,{'ab'[row % 2] if row > 2 else ''}" for row in range(40)]
    write("a.csv", "Report\nkey,code,size,blank,y\n" + "\n".join(rows))
    printed = run(f"train a.csv --target y {EXACT}")
    for line in "40 rows, 3 with no target", "1 line above", "key +left out", "code +3 categories, codes like 0":
        assert re.search(line, printed)
    assert re.search("size +number, 6 missing\n +blank +left out", printed) and "trained on 37 rows" in printed
    assert re.search(
        "code +number\n +size +7 categories", run(f"train a.csv --target y --number code --text size {EXACT}")
    )


@pytest.mark.parametrize(
    ("values", "flags", "said"),
    [
        ([0, 1, 2], "", r"classification, 3 classes .*--task regression"),
        ([0, 1, 2], "--task regression", "regression"),
        ([0, 1, 2], "--criterion poisson", "regression"),
        (range(30), "", r"regression .*--task classification"),
        (range(30), "--algorithm id3", "classification, 30 classes"),
        ([0.5, 1], "", "regression"),
        ([0.5, 1], "--text y", "classification, 2 classes"),
    ],
)
def test_the_task(values, flags, said):
    pd.DataFrame({"x": np.resize(values, 90), "y": np.resize(values, 90)}).to_csv("a.csv", index=False)
    assert re.search(f"Task: {said}", run(f"train a.csv --target y {EXACT} {flags}"))


def test_weights():
    write("a.csv", "x,w,y\n1,1,a\n1,1,a\n1,5,b\n")
    run(f"train a.csv --target y --weight w {EXACT} -o m")
    assert predicted("m a.csv") == ["b"] * 3


@pytest.mark.parametrize("labels", [("NA", "EU"), ("007", "7"), ("-1", "1"), ("FALSE", "TRUE"), ("-", "+")])
def test_classes_are_written_as_they_were_read(labels):
    write("a.csv", "x,y\n1,{}\n2,{}\n".format(*labels))
    run(f"train a.csv --target y {EXACT} -o m")
    assert predicted("m a.csv") == list(labels)
    assert json.loads(run("evaluate m a.csv --json"))["accuracy"] == 1


def test_a_new_file_is_read_as_the_training_file_was():
    write("a.csv", "code;day;size;y\n" + "007;13/01/2024;1,5 kg;a\n7;13/01/2024;1,5 kg;b\nX1;?;gone;c\n")
    write("b.csv", "CODE;day;size\n007;01/02/2024;1.000\n7;01/02/2024;gone\n")
    run(f"train a.csv --target y --missing gone {EXACT} -o m")
    assert predicted("m b.csv") == ["a", "b"]
    write("b.csv", "code;day;size\n007;01/02/2024;3 lb\n")
    assert "'lb'" in run("predict m b.csv", ok=False)
    write("a.csv", "day,y\n13/01/2024,winter\n01/02/2024,winter\n13/06/2024,summer\n")
    write("b.csv", "day\n01/07/2024\n")
    run(f"train a.csv --target y {EXACT} -o m")
    assert (predicted("m b.csv"), predicted("m b.csv --date-order mdy")) == (["summer"], ["winter"])


def test_a_model_fitted_in_python_reads_files():
    X = pd.DataFrame({"text": [" a", "b", "b", "b"], "level": pd.Categorical([1, 1, 2, 2])})
    X["wait"] = pd.to_timedelta([1, 1, 1, 9], "h")
    jaxtree.DecisionTreeClassifier().fit(X, [0, 1, 2, 3]).save("m")
    X.assign(y=range(4)).to_csv("a.csv")
    assert predicted("m a.csv") == list("0123")
    assert "accuracy 1.0000" in run("evaluate m a.csv --target y")
    jaxtree.DecisionTreeRegressor().fit([[0, 1], [0, 2]], [0.5, 0.1 + 0.2]).save("m")
    write("a.csv", "0,2\n0,1\n")
    assert predicted("m a.csv --no-header") == ["0.30000000000000004", "0.5"]


@pytest.mark.parametrize("kind", [pa.binary(16), pa.uuid()], ids=str)
def test_categories_that_are_hashes_or_uuids_are_recognised(kind):
    keys = pa.array([b"\xff" * 16, b"\xfe" * 16, None], kind)
    parquet.write_table(pa.table({"key": keys, "y": list("abc")}), "a.parquet")
    run(f"train a.parquet --target y {EXACT} -o m")
    assert predicted("m a.parquet") == list("abc")


def test_a_word_processors_punctuation_makes_no_new_name_or_category():
    write("a.csv", "owner's name,y\nO'Brien,a\nA\u2013Z,b\nLee,c\nLee,c\nLee,c\n")
    write("b.csv", "owner\u2019s name\nO\u2019Brien\nA-Z\n")
    run(f"train a.csv --target y {EXACT} -o m")
    assert predicted("m b.csv") == ["a", "b"]


def test_no_header():
    write("a.csv", "a, 1, u\nb, 2, u\n")
    write("b.csv", "2, u\n1, u\n")
    run(f"train a.csv --no-header --target column1 {EXACT} -o m")
    assert (predicted("m a.csv"), predicted("m b.csv")) == (["a", "b"], ["b", "a"])


def test_one_output_row_for_each_input_row(shop):
    run("train shop.csv --target sold -o m")
    write("new.csv", "id,day,region,price\n007,2024-02-01,NA,1.50\n,,,\n=1+1,?,Mars,NA\n")
    run("predict m new.csv --proba --keep id --keep price -o out.parquet")
    found = pd.read_parquet("out.parquet")
    assert list(found) == ["id", "price", "prediction", "probability_no", "probability_yes"]
    assert list(found.price.fillna("")) == ["1.50", "", "NA"]
    X = pd.DataFrame({"day": pd.to_datetime(["2024-02-01", None, None]), "region": ["NA", None, "Mars"]})
    np.testing.assert_array_equal(found.iloc[:, 3:], jaxtree.load("m").predict_proba(X.assign(price=[1.5, None, None])))
    assert run("predict m new.csv --keep id").splitlines()[3].startswith("'=1+1,")
    write("new.csv", "day,region,price\n")
    assert run("predict m new.csv").split() == ["prediction"]


def test_evaluate_classes():
    write("a.csv", "x,y\n1,a\n2,b\n3,c\n")
    write("b.csv", "x,y\n1,a\n1,a\n1,b\n2,b\n2,new\n2,\n")
    run(f"train a.csv --target y {EXACT} -o m")
    found = json.loads(run("evaluate m b.csv --json"))
    assert (found["rows"], found["rows_without_target"], found["accuracy"]) == (5, 1, 0.6)
    assert found["confusion_matrix"] == [[2, 0, 0], [1, 1, 0], [0, 0, 0], [0, 1, 0]]
    by_class = [("a", 2 / 3, 1, 2), ("b", 0.5, 0.5, 2), ("c", None, None, 0), ("new", None, 0, 1)]
    assert [tuple(one.values()) for one in found["classes"]] == by_class
    assert re.search(r"\na +0.6667 +1.0000 +2\n", run("evaluate m b.csv"))


def test_regression_scores_add_up_over_batches():
    truth, noise = np.random.default_rng(0).normal(size=(2, 100))
    truth, tally = np.sort(truth) + 1e9, scores.NumberTally()
    for rows in np.split(np.arange(100), [1, 30]):
        tally.add(pd.Series(truth[rows]), (truth + noise)[rows])
    peers = metrics.r2_score, metrics.root_mean_squared_error, metrics.mean_absolute_error
    wanted = [*(score(truth, truth + noise) for score in peers), truth.std()]
    assert list(tally.scores().values()) == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_class_scores_add_up_over_batches(n_classes):
    rng = np.random.default_rng(0)
    truth, votes = rng.integers(0, n_classes, 100), rng.multinomial(4, [1 / n_classes] * n_classes, 100)
    shares, tally = votes / 4, scores.ClassTally(np.arange(n_classes))
    for rows in np.split(np.arange(100), [1, 30]):
        tally.add(pd.Series(truth[rows]), shares[rows])
    assert tally.headline == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, shares.argmax(1)),
            "baseline": np.bincount(truth).max() / 100,
            "auc": metrics.roc_auc_score(truth, shares[:, 1] if n_classes == 2 else shares, multi_class="ovr"),
            "log_loss": metrics.log_loss(truth, shares),
        }
    )


@pytest.mark.parametrize(
    ("labels", "flags", "weights"),
    [
        (["<=50K", ">50K"], "<=50K=0.5,>50K=4", {"<=50K": 0.5, ">50K": 4}),
        ([0, 1], "0=1 --class-weight 1=4", {0: 1, 1: 4}),
        (["FALSE", "TRUE"], "TRUE=4", {True: 4}),
    ],
)
def test_a_weight_for_each_class(labels, flags, weights):
    write("a.csv", "x,y\n1,{0}\n1,{0}\n1,{1}\n".format(*labels))
    run(f"train a.csv --target y {EXACT} --class-weight {flags} -o m")
    assert jaxtree.load("m").class_weight == weights and predicted("m a.csv") == [str(labels[1])] * 3


def test_class_weights_in_a_config(shop):
    for value, wanted in ("{yes = 3}", {"yes": 3}), ('"balanced"', "balanced"):
        write("c.toml", f"class-weight = {value}")
        run(f"train shop.csv --target sold --config c.toml {EXACT} -o m")
        assert jaxtree.load("m").class_weight == wanted


def test_a_threshold():
    write("a.csv", "x,y\n1,no\n1,no\n1,no\n1,yes\n2,yes\n")
    run(f"train a.csv --target y {EXACT} -o m")
    assert predicted("m a.csv --threshold 0.25") == predicted("m a.csv --threshold no=0.8") == ["yes"] * 5
    assert predicted("m a.csv --threshold 0.26") == ["no"] * 4 + ["yes"]
    assert json.loads(run("evaluate m a.csv --threshold 0.25 --json"))["accuracy"] == 0.4


@pytest.mark.parametrize(
    ("words", "flags", "classes"),
    [
        ("no yes NA", "", "no yes"),
        ("None - N/A NULL", "", "- None"),
        ("no yes NA", "--text y", "NA no yes"),
        ("EU AS NA", "", "AS EU NA"),
        ("YES NO NA", "--missing NA", "NO YES"),
    ],
)
def test_missing_classes(words, flags, classes):
    write("a.csv", "x,y\n" + "".join(f"{row},{word}\n" for row, word in enumerate(words.split())))
    run(f"train a.csv --target y {EXACT} {flags} -o m")
    assert list(jaxtree.load("m").classes_) == classes.split()
    assert json.loads(run("evaluate m a.csv --json"))["rows"] == len(classes.split())


def test_flags_overrule_what_a_column_seems_to_be():
    write("a.csv", "step,dose,y\n" + "".join(f"{row},{row % 3}.5,{row // 15}\n" for row in range(30)))
    assert re.search("step +left out: it counts the rows\n +dose +number", run(f"train a.csv --target y {EXACT}"))
    printed = run(f"train a.csv --target y --number step --text dose {EXACT}")
    assert re.search("step +number\n +dose +3 categories", printed)


def test_unseen_categories_get_one_warning_if_the_model_uses_them():
    write("a.csv", "used,idle,y\np,u,a\nq,u,b\n")
    write("b.csv", "used,idle\nnew,new\n")
    run(f"train a.csv --target y {EXACT} -o m")
    (warning,) = CliRunner().invoke(main, "predict m b.csv").stderr.splitlines()
    assert "'used' has a value unseen" in warning


def test_the_separator_carries_over():
    write("a.txt", "x:z:y\n1:5:a\n2:5:b\n")
    write("b.csv", "x,z\n2,5\n")
    run(f"train a.txt --target y --separator : {EXACT} -o m")
    assert (predicted("m a.txt"), predicted("m b.csv")) == (["a", "b"], ["b"])


def test_a_libsvm_file_need_not_mention_every_feature():
    write("a.svm", "1 1:1 7:1\n-1 1:1\n")
    write("b.svm", "0 1:1 2:5\n")
    run(f"train a.svm --target target {EXACT} -o m")
    assert (predicted("m a.svm"), predicted("m b.svm")) == (["1", "-1"], ["-1"])


def test_a_model_that_uses_no_column_predicts_every_row():
    model = jaxtree.DecisionTreeClassifier().fit(pd.DataFrame({"id": [1, 1]}), ["a", "a"])
    vars(model)["schema_"] = Schema((Column("id", Kind.IGNORED),), named=True)  # as release 0.1.0 could save it
    model.save("m")
    write("a.csv", "id\nr1\nr2\nr3\n")
    assert predicted("m a.csv") == ["a"] * 3


def test_show_and_plot(shop):
    run("train shop.csv --target sold -o m")
    model = jaxtree.load("m")
    assert run("show m --format sql").strip() == jaxtree.export_sql(model).strip()
    assert run("show m --format dot").startswith("digraph") and "region" in run("show m")
    assert len(pd.read_csv(io.StringIO(run("show m --format rules")))) == len(jaxtree.export_rules(model))
    for kind in "tree", "importances", "pruning":
        run(f"plot m --kind {kind} -o {kind}.png")
        assert Path(f"{kind}.png").read_bytes().startswith(b"\x89PNG")


def test_a_tree_too_deep_for_recursion_is_shown():
    write("a.csv", "x,y\n" + "".join(f"{row},{row % 2}\n" for row in range(600)))
    assert "depth 599" in run(f"train a.csv --target y {EXACT} -o m")
    shown = run("show m --format dict")
    assert shown.count('"x": {') == 599 and shown.count("}") == 2 * 599


def test_a_booster_is_trained_shown_and_drawn(shop):
    flags = "--algorithm boost --max-iter 3 --min-samples-leaf 2 --early-stopping true"
    assert "Booster: 3 rounds" in run(f"train shop.csv --target sold {flags} --monotonic-cst price=-1 -o m")
    assert jaxtree.load("m").monotonic_cst == {"price": -1}
    assert "--tree" in run("show m", ok=False)
    assert "price" in run("show m --tree 0") and "price" in run("show m --tree 0 --format dot")
    assert "CASE" in run("show m --format sql")
    assert "accuracy" in run("evaluate m shop.csv").lower()
    run("plot m --kind learning -o curve.svg")
    assert Path("curve.svg").stat().st_size
    assert "regression (--loss gamma" in run(f"train shop.csv --target price {flags} --loss gamma")
    assert "income=1" in run(f"train shop.csv --target sold {flags} --monotonic-cst price", ok=False)


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("--target sold --algorithm extra-trees --n-estimators 3", "ExtraTreesClassifier"),
        ("--target price --algorithm extra-trees --n-estimators 3", "ExtraTreesRegressor"),
        ("--target sold --algorithm extra-tree", "ExtraTreeClassifier"),
        ("--target price --algorithm extra-tree", "ExtraTreeRegressor"),
        ("--target sold --splitter random", "DecisionTreeClassifier"),
    ],
)
def test_random_cuts(shop, flags, name):
    run(f"train shop.csv {flags} -o m")
    model = jaxtree.load("m")
    assert type(model).__name__ == name
    assert getattr(model, "estimators_", [model])[0].splitter == "random"


def test_monotonic_constraints_by_flag_and_by_config(shop):
    write("c.toml", "monotonic-cst = {price = -1, day = 1}")
    for flags in "--monotonic-cst PRICE=-1 --monotonic-cst day=+1", "--config c.toml":
        run(f"train shop.csv --target sold {EXACT} {flags} -o m")
        model = jaxtree.load("m")
        assert model.monotonic_cst == {"price": -1, "day": 1}
        assert (np.diff(model.predict_proba(shop.iloc[[1] * 99].assign(price=range(99)))[:, 1]) <= 0).all()
    for given, cause in (
        ("price", "income=1"),
        ("price=2", "income=1"),
        ("prise=1", "'price'"),
        ("region=1", "'region'"),
    ):
        assert cause in run(f"train shop.csv --target sold --monotonic-cst {given}", ok=False)


@pytest.mark.parametrize(("target", "flags"), [("sold", ""), ("sold", "--threshold 0.05"), ("price", "")])
def test_explain_gives_each_rows_largest_contributions(shop, target, flags):
    run(f"train shop.csv --target {target} {EXACT} --max-depth 5 -o m")
    run(f"predict m shop.csv --explain {flags} -o out.parquet")
    model, found = jaxtree.load("m"), pd.read_parquet("out.parquet")
    values, _ = jaxtree.shap_values(model, shop)
    if target == "sold":
        values = values[np.arange(len(shop)), :, model.classes_.searchsorted(found.prediction)]
    order = np.argsort(-np.abs(values), axis=1)
    for place, features in enumerate(order.T, 1):
        np.testing.assert_allclose(found[f"contribution_{place}"], values[np.arange(len(shop)), features])
        assert [text.split()[0] for text in found[f"reason_{place}"]] == list(model.feature_names_in_[features])
    assert f"region = {shop.region[0]}" in list(found.iloc[0])
    assert ("price is missing" in list(found.iloc[0])) == (target == "sold")


def test_explain_gives_no_reason_that_counts_for_nothing():
    write("t.csv", "=a,b,y\n1,5,no\n2,5,yes\n")
    write("empty.csv", "=a,b\n")
    run(f"train t.csv --target y {EXACT} -o m")
    header, *rows = run("predict m t.csv --explain").splitlines()
    assert rows == ["no,'=a = 1,0.5,,,,", "yes,'=a = 2,0.5,,,,"]
    assert run("predict m empty.csv --explain").splitlines() == [header]


def test_whole_numbers_beyond_float64_stay_apart():
    write("t.csv", "n,y\n" + "".join(f"{2**60 + step % 4},{'ab'[step % 2]}\n" for step in range(12)))
    run(f"train t.csv --target y {EXACT} -o m")
    assert predicted("m t.csv") == list("ab" * 6)


def test_text_keeps_numerals_as_they_are_written():
    write("t.csv", "version,y\n" + "3.1,a\n3.10,b\n" * 3)
    run(f"train t.csv --target y --text version {EXACT} -o m")
    assert predicted("m t.csv") == list("ab" * 3)


def test_a_forest_is_repeatable(shop):
    for name in "mn":
        assert "3 trees" in run(f"train shop.csv --target sold --algorithm forest --n-estimators 3 -o {name}")
    assert run("predict m shop.csv --proba") == run("predict n shop.csv --proba")
    assert "--tree" in run("show m", ok=False) and run("show m --tree 0") != run("show m --tree 2")
    assert run("show m --format sql --dialect mysql").strip() == jaxtree.export_sql(jaxtree.load("m"), dialect="mysql")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train absent.csv --target y", "absent.csv"),
        ("train shop.csv --target sould", "Did you mean 'sold'"),
        ("train bare.csv --target y", "--no-header"),
        ("train shop.csv --target sold --ignore nope", "'nope'"),
        ("train shop.csv --target sold --ignore price --ignore day --ignore region", "no column to predict"),
        ("train shop.csv --target sold --max-depth -1", "max_depth"),
        ("train shop.csv --target sold --min-gain 0.1", "--min-gain does not apply"),
        ("train shop.csv --target sold --task regression", "needs numbers"),
        ("train shop.csv --target sold --encoding nope", "--encoding"),
        ("train shop.csv --target sold --weight price", "missing in 18 rows"),
        ("train shop.csv --target price --algorithm c45", "fractions"),
        ("train shop.csv --target day", "dates"),
        ("train shop.csv --target sold -o shop.csv", "would change the input"),
        ("train shop.csv --target sold -o nowhere/m", "nowhere"),
        ("train sklearn:nope --target target", "'iris'"),
        ("train totals.csv --target y", "total"),
        ("train ids.csv --target y", "2,000 classes"),
        ("train ids.csv --target x", "--text COL"),
        ("train regions.csv --target y", "--text 'y' for a class, or --missing NA"),
        ("train shop.csv --target sold --class-weight maybe=2", "the classes are 'no', 'yes'"),
        ("train shop.csv --target sold --class-weight yes=-2", "no=1,yes=5"),
        ("predict m shop.csv --threshold 30", "from 0 to 1"),
        ("predict shop.csv shop.csv", "shop.csv"),
        ("predict m totals.csv", "'price'"),
        ("predict m shop.csv -o m", "would change the input"),
        ("predict m shop.csv -o out.xlsx", ".parquet"),
        ("plot m -o out.doc", ".png"),
    ],
)
def test_a_mistake_is_named(shop, line, cause):
    write("totals.csv", "name,y\na,1.5\nb,2\nTotal,3.5\n")
    write("regions.csv", "x,y\n1,EMEA\n2,NA\n")
    write("bare.csv", "25,a\n38,b\n")
    write("ids.csv", "x,y\n" + "".join(f"1,id{row}\n" for row in range(2000)))
    jaxtree.DecisionTreeClassifier(max_depth=1).fit(shop[["price"]], shop.sold).save("m")
    assert cause in run(line, ok=False)


def test_formulas_are_written_as_text(tmp_path):
    cells = ["=1+1", "@x", "-2+3", "+cmd", "-1", "+", "<=50K", 'a,"b"\nc']
    writing.write_file([pa.record_batch({"=name": cells})], tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        assert [cell for (cell,) in csv.reader(file)] == ["'=name", *("'" + cell for cell in cells[:4]), *cells[4:]]
    writing.write_file([pa.record_batch({"x": cells})], tmp_path / "a.parquet")
    assert parquet.read_table(tmp_path / "a.parquet")["x"].to_pylist() == cells


def test_half_an_output_is_never_left(tmp_path):
    def failing():
        yield pa.record_batch({"x": [1]})
        raise ValueError("halfway")

    (tmp_path / "a.csv").write_text("before")
    with pytest.raises(ValueError, match="halfway"):
        writing.write_file(failing(), tmp_path / "a.csv")
    with pytest.raises(ValueError, match="halfway"):
        writing.write_stream(failing(), stream := io.BytesIO())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["before"] and not stream.getvalue()


def test_sql_of_a_duration_takes_its_expression():
    pd.DataFrame({"a=b": pd.to_timedelta([1, 2, 3, 4], "s"), "y": list("ppqq")}).to_parquet("a.parquet")
    run(f"train a.parquet --target y {EXACT} -o m")
    assert "--sql-column COL SQL" in run("show m --format sql", ok=False)
    wanted = jaxtree.export_sql(jaxtree.load("m"), columns={"a=b": "seconds * 1e9"})
    assert run("show m --format sql --sql-column a=b", "seconds * 1e9").strip() == wanted
    assert "only to --format sql" in run("show m --sql-column a=b x", ok=False)


@pytest.mark.parametrize(
    ("early", "late", "cut"),
    [("9:{:02}", "10:{:02}", "09:59:30"), ("23:59:{:02}", "1 day, 0:00:{:02}", "23:59:59.5")],
)
def test_times_and_durations_are_ordered_and_not_left_out_as_identifiers(early, late, cut):
    rows = [(form.format(k), name) for form, name in [(early, "early"), (late, "late")] for k in range(60)]
    pd.DataFrame([*rows, ("NA", "late")], columns=["at", "y"]).to_csv("times.csv", index=False)
    assert "duration, 1 missing" in run(f"train times.csv --target y {EXACT} -o model")
    assert jaxtree.load("model").tree_.threshold[0] == pytest.approx(pd.Timedelta(cut).value, rel=1e-12)
    write("new.csv", "at\n0:00:01\n100:00:00\n-1 days +23:00:00\n3 days\nNA\n")
    assert predicted("model new.csv") == ["early", "late", "early", "late", "late"]


def test_minutes_and_seconds_among_hours_are_not_taken_for_hours():
    write("laps.csv", "lap,y\n" + "1:02:03,a\n" * 20 + "12:30,b\n")
    assert "holds durations, but row 21 of the data has '12:30'" in run("train laps.csv --target y", ok=False)


@pytest.mark.parametrize("rows", ["red,yes\ncolor,no\n", "1.5,yes\n2.5,no\n"])
def test_the_header_of_a_second_file_is_not_learned_as_a_row(rows):
    write("one.csv", "color,y\n" + rows)
    run("train one.csv --target y --test-size 0")
    write("two.csv", ("\ufeffcolor,y\n" + rows) * 2)
    assert "Row 3 of the data repeats the header" in run("train two.csv --target y", ok=False)


def test_a_tree_that_is_pruned_to_its_root_says_so():
    rng = np.random.default_rng(0)
    pd.DataFrame({"x": rng.random(200), "y": rng.random(200)}).to_csv("noise.csv", index=False)
    assert "every row gets the same prediction" in run("train noise.csv --target y")


@pytest.mark.parametrize(("then", "now"), [("shares", "percent"), ("percent", "shares")])
def test_shares_and_percentages_are_not_mistaken_for_each_other(then, now):
    write("shares", "rate,y\n0.1,low\n0.9,high\n")
    write("percent", "rate,y\n10%,low\n90%,high\n")
    write("blank", "rate,y\n,low\n")
    run(f"train {then} --target y {EXACT} -o model")
    assert predicted(f"model {then}") == ["low", "high"] and len(predicted("model blank")) == 1
    assert re.search("'rate' was .* in training, and is now", run(f"predict model {now}", ok=False))
