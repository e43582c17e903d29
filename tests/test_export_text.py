"""The exports that people read: text, dicts, rules, dot and the notebook's HTML."""

import io
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from random_tables import Spec, make_table
from sklearn import datasets
from sklearn.exceptions import NotFittedError

import jaxtree
from jaxtree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier

EXPORTS = ["export_text", "export_rules", "export_graphviz", "to_dict"]
AWKWARD = ["<b>&lt;", 'say "x"', "back\\Nslash", "{a|b}", "高级", "$1 to $2"]


def branches(values, y=(0, 1), model=DecisionTreeClassifier):
    """The conditions of the one split of a column."""
    return list(jaxtree.to_dict(model().fit(pd.DataFrame({"x": values}), list(y)))["x"])


@pytest.fixture(scope="module")
def iris():
    data = datasets.load_iris()
    X = pd.DataFrame(data.data[:, 2:], columns=["length", "width"])
    return DecisionTreeClassifier(max_depth=2).fit(X, data.target_names[data.target])


@pytest.fixture(scope="module")
def awkward():
    return ID3Classifier().fit(pd.DataFrame({'a "<i>\\': AWKWARD}), AWKWARD[::-1])


def test_text(iris):
    assert jaxtree.export_text(iris) == (
        "all rows  (setosa, 33.3% of 150 rows)\n"
        "|-- length <= 2.45 -> setosa  (100% of 50 rows)\n"
        "`-- length > 2.45  (versicolor, 50% of 100 rows)\n"
        "    |-- width <= 1.75 -> versicolor  (90.7% of 54 rows)\n"
        "    `-- width > 1.75 -> virginica  (97.8% of 46 rows)\n"
        "\n"
        "A missing value that no branch names takes the heavier branch.\n"
    )


def test_text_says_where_it_was_cut(iris):
    text = jaxtree.export_text(iris, max_depth=1)
    assert "`-- length > 2.45 -> versicolor  (50% of 100 rows) ...\n" in text and "depth 1 of 2" in text
    with pytest.raises(ValueError, match="max_depth"):
        jaxtree.export_text(iris, max_depth=-1)


def test_text_takes_scikit_learns_arguments(iris):
    names = {"feature_names": np.array(["L", "W"]), "class_names": list("abc")}
    lines = jaxtree.export_text(iris, spacing=2, decimals=1, show_weights=True, **names).splitlines()
    assert lines[3] == "   |- W <= 1.8 -> b  (90.7% of 54 rows, weights [0, 49, 5])"
    for name in names:
        with pytest.raises(ValueError, match=f"{name} must hold"):
            jaxtree.export_text(iris, **{name: ["x"]})


def test_dot_takes_scikit_learns_arguments(iris, tmp_path):
    options = {"impurity": True, "node_ids": True, "proportion": True, "label": "root", "filled": False}
    options |= {"rotate": True, "leaves_parallel": True, "special_characters": True, "fontname": 'a"b'}
    dot = jaxtree.export_graphviz(iris, **options)
    assert r"predicts setosa\ngini 0.667\n100% of all rows, 33.3% in this class\nnode #0" in dot
    assert r'"virginica\n0.0425\n30.7% of all rows, 97.8% in this class\n#4", fillcolor="white"' in dot
    assert all(part in dot for part in ("rankdir=LR", "{rank=same; 1; 3; 4}", "≤ 2.45", r'fontname="a\"b"'))
    assert jaxtree.export_graphviz(iris, out_file=tmp_path / "tree.dot", **options) is None
    assert jaxtree.export_graphviz(iris, file := io.StringIO(), **options) is None
    assert (tmp_path / "tree.dot").read_text("utf-8") == file.getvalue() == dot


def test_precision_never_rounds_whole_numbers():
    model = DecisionTreeClassifier().fit([[0.0], [0.12345], [20260130], [20260131]], [0, 1, 1, 2])
    assert set(re.findall(r"<= (\S+)", jaxtree.export_text(model, precision=3))) == {"0.0617", "20260130.5"}
    with pytest.raises(ValueError, match="precision"):
        jaxtree.export_text(model, precision=0)


def test_the_edges_of_lossy_bins_are_short():
    x = np.random.default_rng(0).normal(size=(2000, 1))
    model = DecisionTreeClassifier(max_bins=16).fit(x, x[:, 0] > 0)
    assert max(len(repr(threshold)) for threshold in model.tree_.threshold.tolist()) < 10


def test_a_lone_leaf_with_weights():
    model = DecisionTreeRegressor().fit([[0], [0]], [1_000_000, 1_000_002], sample_weight=[1.25, 1.25])
    assert jaxtree.export_text(model) == "all rows -> 1,000,001  (2 rows, weight 2.5)\n"
    assert jaxtree.to_dict(model) == 1_000_001
    assert jaxtree.export_rules(model)["rule"].tolist() == ["always"]


@pytest.mark.parametrize("model", [DecisionTreeClassifier, C45Classifier])
@pytest.mark.parametrize("low", [1.0, 0.7999999999999999, 1 + 2**-52, 20260130.0, 2.0**53 - 1, 1e-300, -np.inf])
def test_a_printed_threshold_keeps_neighbours_apart(model, low):
    high = np.nextafter(low, np.inf)
    left, _ = branches([low] * 3 + [high] * 3, [0] * 3 + [1] * 3, model)
    assert low <= float(left.removeprefix("<= ")) < high


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([20260130, 20260131], ["<= 20260130.5", "> 20260130.5"]),
        ([0.1, 0.2], ["<= 0.15", "> 0.15"]),
        (np.float32([1.9, 3.0]), ["<= 2.45", "> 2.45"]),
        ([False, True], ["= False", "= True"]),
        ([1.0, np.nan], ["is not missing", "is missing"]),
        (["a", None], ["a", "is missing"]),
        (["is missing", None], ['= "is missing"', "is missing"]),
        (pd.Series([1, "1"], dtype=object), ["= 1", '= "1"']),
        (pd.to_datetime(["2024-01-01", "2024-01-03"]), ["<= 2024-01-02", "> 2024-01-02"]),
        (np.array(["9999-01-01", "9999-01-03"], "M8[s]"), ["<= 9999-01-02", "> 9999-01-02"]),
        (pd.to_timedelta(["-3s", "-2s"]), ["<= -0 days 00:00:02.5", "> -0 days 00:00:02.5"]),
    ],
)
def test_a_branch_speaks_in_its_columns_terms(values, expected):
    assert sorted(branches(values)) == sorted(expected)


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
@pytest.mark.parametrize("step", ["1ns", "1us", "1s", "37D"])
@pytest.mark.parametrize("model", [DecisionTreeClassifier, C45Classifier])
def test_a_printed_date_keeps_neighbours_apart(model, step, zone):
    dates = pd.date_range("2024-03-01 10:00:00.000123", periods=6, freq=step, tz=zone, unit="ns")
    left, _ = branches(dates, [0] * 3 + [1] * 3, model)
    assert dates[2] <= pd.Timestamp(left.removeprefix("<= ")) < dates[3]


def test_categories_in_order_and_in_sets():
    sizes = pd.Categorical(["S", "M", "L", "XL"], ["S", "M", "L", "XL"], ordered=True)
    assert branches(sizes, [0, 0, 1, 1]) == ["<= M", ">= L"]
    assert set(branches(["a", "b, c", "d", None], [0, 0, 1, 1])) == {'in {a, "b, c"}', "= d or missing"}
    assert set(branches(list("abcdefgh"), [0] * 7 + [1])) == {"!= h", "h"}


def test_c45_shows_how_missing_values_are_shared():
    found = branches([1] * 6 + [2] * 2 + [np.nan], [0] * 6 + [1] * 2 + [0], C45Classifier)
    assert found == ["<= 1 or 75% of missing", "> 1 or 25% of missing"]


def test_a_dict_keeps_types_and_is_json():
    X = pd.DataFrame({"code": pd.Categorical([7, 8, 9])})
    assert jaxtree.to_dict(ID3Classifier().fit(X, [True, False, True])) == {"code": {7: True, 8: False, 9: True}}
    days = pd.to_datetime(["2024-01-01", "2024-01-02"])
    found = jaxtree.to_dict(ID3Classifier().fit(pd.DataFrame({"day": pd.Categorical(days)}), days[::-1]))
    assert json.dumps(found) == '{"day": {"2024-01-01": "2024-01-02", "2024-01-02": "2024-01-01"}}'


def test_rules_test_a_column_once():
    X = pd.DataFrame({"x": [1, 1, 1, 2, 2, 3, 3, np.nan]})
    rules = jaxtree.export_rules(DecisionTreeClassifier().fit(X, list("aaabbcac")))
    assert rules.to_numpy().tolist() == [
        ["x <= 1.5", "a", 3, 3 / 8, 1, 2, 3, 0, 0],
        ["1.5 < x <= 2.5", "b", 2, 2 / 8, 1, 4, 0, 2, 0],
        ["x > 2.5", "a", 2, 2 / 8, 0.5, 1, 1, 0, 1],
        ["x is missing", "c", 1, 1 / 8, 1, 4, 0, 0, 1],
    ]


RARE = np.repeat([[0.0], [1]], [900, 100], axis=0), np.repeat(["no", "yes", "no", "yes"], [880, 20, 35, 65])


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ID3Classifier, C45Classifier])
def test_a_share_of_rows_is_not_one_of_weight(kind):
    model = kind(class_weight={"yes": 10}).fit(*RARE)
    assert "-> yes  (65% of 100 rows, 94.9% of weight 685)" in jaxtree.export_text(model)
    assert jaxtree.export_rules(model).iloc[1, 2:].to_dict() == pytest.approx(
        {"rows": 100, "support": 0.1, "confidence": 0.65, "lift": 0.65 / 0.085}
        | {"rows of no": 35, "rows of yes": 65, "probability": 650 / 685, "weight": 685}
    )


def test_balanced_weights_that_sum_to_the_rows_are_still_weights():
    model = DecisionTreeClassifier(class_weight="balanced").fit([[0]] * 4, [0, 0, 0, 1])
    assert jaxtree.export_text(model) == "all rows -> 0  (75% of 4 rows, 50% of weight 4)\n"


def test_rows_are_counted_by_class_under_any_weights_and_after_pruning():
    rng = np.random.default_rng(0)
    X, y = make_table(rng, 400, [Spec("number", 30, 0.1), Spec("text", 5, 0.1)], 3)
    weight = rng.integers(0, 4, 400) * 0.7
    model = DecisionTreeClassifier(max_depth=6).fit(X, y, weight)
    for each in model, model.prune(0.01):
        expected = each.decision_path(X[weight > 0]).T @ (np.asarray(y)[weight > 0, None] == model.classes_)
        assert each.tree_.rows_by_class().tolist() == expected.tolist()


def test_c45_counts_the_fractions_of_rows_that_it_spreads():
    X, y = np.array([[1] * 6 + [2] * 3 + [np.nan]]).T, [0] * 6 + [1] * 3 + [0]
    text = jaxtree.export_text(C45Classifier(class_weight={1: 2}).fit(X, y))
    assert "-> 1  (85.7% of 3.5 rows, 92.3% of weight 6.5)" in text


def test_a_forests_tree_claims_no_share_of_rows():
    tree = jaxtree.RandomForestClassifier(1, random_state=0).fit(*RARE).estimators_[0]
    assert re.match(r"all rows  \(no, \d+ rows, [\d.]+% of weight 1,000\)", jaxtree.export_text(tree))


def test_each_rule_selects_the_rows_of_its_leaf():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"]).mask(rng.random((300, 2)) < 0.15)
    X["c"] = rng.choice(list("pqrst"), 300)
    model = DecisionTreeRegressor(max_depth=7).fit(X, rng.normal(size=300))
    leaves = model.apply(X)
    for node, rule in jaxtree.export_rules(model)["rule"].items():
        query = re.sub(r"\(([^()]*?)\b([abc])\b([^()]*) or missing\)", r"(\1\2\3 or \2.isna())", f"({rule})")
        query = query.replace(" is not missing", ".notna()").replace(" is missing", ".isna()").replace(" = ", " == ")
        query = re.sub(r"\b([p-t])\b", r"'\1'", query).translate(str.maketrans("{}", "[]"))
        assert X.eval(query, engine="python").tolist() == (leaves == node).tolist(), rule


def test_control_characters_stay_on_their_line():
    model = ID3Classifier().fit(pd.DataFrame({"a\nb": ["\x1b[2J", "x"]}), ["1\r", "2"])
    assert "|-- a\\nb = \\x1b[2J -> 1\\r  (100% of 1 row)\n" in jaxtree.export_text(model)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_text_as_typed(awkward):
    dot = jaxtree.export_graphviz(awkward).encode()
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, check=True).stdout
    drawn = [text.strip() for text in ElementTree.fromstring(svg).itertext()]
    assert {'a "<i>\\', *AWKWARD, *(f"= {category}" for category in AWKWARD)} <= set(drawn)


def test_a_notebook_shows_text_as_typed(awkward):
    page = ElementTree.fromstring(awkward._repr_mimebundle_()["text/html"].replace(" open>", ">").replace("&rarr;", ""))
    assert {element.tag for element in page.iter()} == {"div", "code", "details", "summary", "span", "b"}
    assert {element.text for element in page.iter("b")} == set(AWKWARD)
    assert all(f'a "<i>\\ = {category}' in "".join(page.itertext()) for category in AWKWARD)


def test_a_tree_of_depth_1499():
    model = DecisionTreeClassifier().fit(np.arange(1500.0)[:, None], np.arange(1500) % 2)
    assert model.get_depth() == 1499
    assert jaxtree.export_text(model, max_depth=None).count("->") == 1500
    assert jaxtree.export_graphviz(model).count(" -> ") == 2998
    assert jaxtree.export_rules(model)["rule"].iloc[700] == "699.5 < x0 <= 700.5"
    assert jaxtree.to_dict(model)["x0"]["<= 0.5"] == 0
    assert "depth 10 of 1499" in model._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize("name", EXPORTS)
def test_only_one_fitted_tree_is_exported(name):
    export, forest = getattr(jaxtree, name), jaxtree.RandomForestClassifier(2, bootstrap=False).fit([[0], [1]], [0, 1])
    with pytest.raises(NotFittedError):
        export(DecisionTreeClassifier())
    with pytest.raises(ValueError, match="estimators_"):
        export(forest)
    assert str(export(forest.estimators_[0])) == str(export(DecisionTreeClassifier().fit([[0], [1]], [0, 1])))
