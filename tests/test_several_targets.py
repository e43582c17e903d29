"""Trees and forests of several outputs. The oracles are scikit-learn, and models of one output."""

import pickle
import sqlite3

import jax
import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from click.testing import CliRunner
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import r2_score
from sklearn.utils.class_weight import compute_sample_weight

import jaxtree
from jaxtree import DecisionTreeClassifier as Classifier
from jaxtree import DecisionTreeRegressor as Regressor
from jaxtree.cli.commands import main
from jaxtree.prune.selection import deal_folds

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3)).astype(np.float32)
NUMBERS = X @ RNG.normal(size=(3, 2)) + RNG.normal(size=(300, 2))
LABELS = np.column_stack([NUMBERS[:, 0] > 0, 10 * np.digitize(NUMBERS[:, 1], [-1, 1])])
WEIGHTS = RNG.uniform(0.5, 2, 300)
MODELS = [
    Classifier(max_depth=3),
    Regressor(max_depth=3),
    jaxtree.ExtraTreeClassifier(max_depth=3, random_state=0),
    jaxtree.RandomForestClassifier(4, max_depth=3, random_state=0),
    jaxtree.ExtraTreesRegressor(4, max_depth=3, random_state=0),
]


def y_for(model):
    return LABELS if is_classifier(model) else NUMBERS


def answers(model, rows=X):
    return np.hstack(model.predict_proba(rows)) if is_classifier(model) else model.predict(rows)


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param).fit(X, y_for(request.param))


@pytest.mark.parametrize("ours", [Classifier(class_weight=[{1: 2}, {20: 3}]), Classifier(ccp_alpha=0.01), Regressor()])
def test_a_tree_is_scikit_learns(ours):
    ours.set_params(max_depth=3, min_samples_leaf=15).fit(X, y_for(ours), WEIGHTS)
    theirs = getattr(sklearn.tree, type(ours).__name__)(random_state=0)
    theirs.set_params(**{name: value for name, value in ours.get_params().items() if name in theirs.get_params()})
    theirs.fit(X, y_for(ours), WEIGHTS)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), strict=not is_classifier(ours))
    np.testing.assert_allclose(answers(ours), answers(theirs))
    np.testing.assert_allclose(ours.tree_.value[ours.apply(X)], theirs.tree_.value[theirs.apply(X)])
    np.testing.assert_allclose(ours.tree_.predict(X), theirs.tree_.predict(X))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_)
    np.testing.assert_array_equal(ours.tree_.n_classes, theirs.tree_.n_classes)
    assert ours.n_outputs_ == ours.tree_.n_outputs == 2


def test_each_column_of_a_table_keeps_its_classes():
    y = pd.DataFrame({"size": np.where(LABELS[:, 0], "big", "small"), "grade": LABELS[:, 1]})
    model = Classifier().fit(X, y)
    assert [classes.tolist() for classes in model.classes_] == [["big", "small"], [0, 10, 20]]
    assert model.n_classes_.tolist() == [2, 3]
    assert model.predict(X).tolist() == y.to_numpy().tolist()
    assert [shares.shape for shares in model.predict_log_proba(X)] == [(300, 2), (300, 3)]


def test_a_tie_in_any_output_goes_to_its_first_class():
    """The second output's shares sum to 0.6 + 0.7 + 0.2 and 0.4 + 0.3 + 0.8, which round differently."""
    rows = np.zeros((10, 1))
    trees = [Classifier().fit(rows, np.column_stack([np.zeros(10), np.arange(10) >= count])) for count in (6, 7, 2)]
    forest = jaxtree.RandomForestClassifier(1, bootstrap=False).fit(rows, np.column_stack([np.zeros(10), [0, 1] * 5]))
    forest.estimators_ = trees
    assert forest.predict(rows[:1]).tolist() == [[0, 0]]


@pytest.mark.parametrize("kind", [Classifier, jaxtree.ExtraTreesClassifier])
def test_balanced_weights_multiply(kind):
    balanced = kind(max_depth=2, class_weight="balanced", random_state=0).fit(X, LABELS)
    weighted = kind(max_depth=2, random_state=0).fit(X, LABELS, compute_sample_weight("balanced", LABELS))
    np.testing.assert_allclose(answers(balanced), answers(weighted))


@pytest.mark.parametrize("kind", [jaxtree.RandomForestClassifier, jaxtree.RandomForestRegressor])
def test_out_of_bag_results_come_from_the_trees_that_lack_each_row(kind):
    forest = kind(30, max_depth=2, oob_score=True, random_state=0)
    forest.fit(X, y_for(forest))
    is_out = np.array([~np.isin(np.arange(len(X)), rows) for rows in forest.estimators_samples_])
    values = np.array([tree.tree_.predict(X) for tree in forest])
    expected = np.einsum("tr,troc->rco", is_out / is_out.sum(0), values)
    if is_classifier(forest):
        np.testing.assert_allclose(forest.oob_decision_function_, expected)
        assert forest.oob_score_ == (expected.argmax(1) * [1, 10] == LABELS).all(1).mean()
    else:
        np.testing.assert_allclose(forest.oob_prediction_, expected[:, 0])
        assert forest.oob_score_ == pytest.approx(r2_score(NUMBERS, expected[:, 0]))


def test_a_forest_takes_no_tree_of_other_outputs():
    forest = jaxtree.RandomForestRegressor(2, max_depth=1, warm_start=True).fit(X, NUMBERS)
    with pytest.raises(ValueError, match="have 2 outputs, and the new ones 1"):
        forest.estimators_ += (Regressor(max_depth=1).fit(X, NUMBERS[:, 0]),)
    with pytest.raises(ValueError, match="have 2 outputs, and the new ones 1"):
        forest.set_params(n_estimators=3).fit(X, NUMBERS[:, 0])
    assert len(forest.fit(X, NUMBERS)) == 3


def test_a_model_is_saved_and_pickled(model, tmp_path):
    model.save(tmp_path / "model")
    for twin in (jaxtree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(answers(twin), answers(model))
        assert twin._trees[0].value.shape == model._trees[0].value.shape


@pytest.mark.parametrize("y", [NUMBERS, LABELS.astype(str)], ids=["numbers", "text"])
def test_a_binned_dataset_keeps_every_output(y, tmp_path):
    weights = WEIGHTS * (np.arange(300) % 7 > 0)
    model = (Regressor if y is NUMBERS else Classifier)(max_depth=3)
    jaxtree.bin_dataset(X, y, weights).save(tmp_path / "data")
    expected = clone(model).fit(X, y, weights).predict(X)
    np.testing.assert_array_equal(model.fit(jaxtree.load(tmp_path / "data")).predict(X), expected)


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_a_repeated_target_is_pruned_as_one(kind):
    y = y_for(kind())[:, 1]
    twice = np.column_stack([y, y + 100])
    one, two = (kind(max_depth=4, min_samples_leaf=8, ccp_alpha="cv").fit(X, each) for each in (y, twice))
    np.testing.assert_allclose(two.cv_results_["mean_loss"], one.cv_results_["mean_loss"])
    one, two = (kind(max_depth=4, min_samples_leaf=8).fit(X[:200], each[:200]) for each in (y, twice))
    paths = [each.cost_complexity_pruning_path(cost="error").ccp_alphas for each in (one, two)]
    np.testing.assert_allclose(*paths)
    pruned = two.prune_reduced_error(X[200:], twice[200:])
    np.testing.assert_allclose(pruned.predict(X)[:, 0], one.prune_reduced_error(X[200:], y[200:]).predict(X))


def test_the_held_out_loss_is_the_mean_over_the_outputs():
    folds = deal_folds(len(X), LABELS)
    losses = np.empty(len(X))
    for held in folds == np.arange(5)[:, None]:
        shares = [(column[~held, None] == np.unique(column)).mean(0) for column in LABELS.T]
        truth = np.hstack([column[held, None] == np.unique(column) for column in LABELS.T])
        losses[held] = np.square(truth - np.hstack(shares)).sum(1) / 2
    at_root = Classifier(max_depth=2, ccp_alpha="cv").fit(X, LABELS).cv_results_["mean_loss"][-1]
    assert at_root == pytest.approx(losses.mean())


def test_jax_predicts_as_the_host_does(model):
    there = pickle.loads(pickle.dumps(model)).set_params(kernel="xla")
    rows = jax.numpy.asarray(X)
    assert isinstance(there.predict(rows), jax.Array)
    np.testing.assert_allclose(there.predict(rows), model.predict(X), atol=1e-6)
    np.testing.assert_allclose(answers(there, rows), answers(model), atol=1e-6)
    traced = jax.vmap(jaxtree.to_jax(model))(rows)
    np.testing.assert_allclose(np.hstack(traced) if is_classifier(model) else traced, answers(model), atol=1e-6)


def test_to_sklearn_predicts_the_same(model):
    twin = jaxtree.to_sklearn(model, X)
    np.testing.assert_allclose(answers(twin), answers(model))
    np.testing.assert_allclose(twin.predict(X), model.predict(X))


def test_shap_values_add_up_in_each_output(model):
    values, base = jaxtree.shap_values(model, X)
    if is_classifier(model):
        assert [each.shape for each in values] == [(300, 3, 2), (300, 3, 3)]
        values, base = np.concatenate(values, axis=2), np.concatenate(base)
    np.testing.assert_allclose(base + values.sum(1), answers(model), atol=1e-12)


def test_sql_gives_the_chosen_output(model):
    with pytest.raises(ValueError, match="has 2 outputs"):
        jaxtree.export_sql(model)
    database = sqlite3.connect(":memory:")
    pd.DataFrame(X.astype(float), columns=model.schema_.names).to_sql("t", database)
    found = database.execute(f"SELECT {jaxtree.export_sql(model, output=1)} FROM t").fetchall()
    database.close()
    np.testing.assert_allclose(np.ravel(found), model.predict(X)[:, 1])


def test_onnx_gives_the_chosen_output(model):
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(jaxtree.to_onnx(model, output=1).SerializeToString())
    (found,) = session.run(["prediction"], {"X": X.astype(float)})
    np.testing.assert_allclose(found, model.predict(X)[:, 1])


def test_text_lists_each_outputs_answer_and_evidence():
    y = [["a", "x"], ["a", "x"], ["b", "y"], ["b", "z"]]
    leaf = "[b, z]  ([100%, 50%] of 2 rows, [100%, 75%] of weight 4, weights [[0, 4], [0, 1, 3]])"
    model = Classifier(max_depth=1).fit([[0], [0], [1], [1]], y, [1, 1, 1, 3])
    assert leaf in jaxtree.export_text(model, show_weights=True)
    assert "[B, Z]" in jaxtree.export_graphviz(model, class_names=[["A", "B"], ["X", "Y", "Z"]])
    assert "[b, z]" in model._repr_mimebundle_()["text/html"]
    assert list(jaxtree.to_dict(model)["x0"].values()) == [["a", "x"], ["b", "z"]]
    rules = jaxtree.export_rules(model)
    assert rules["output 1: prediction"].tolist() == ["x", "z"]
    assert rules["output 1: confidence"].tolist() == [1, 0.5]
    assert rules["support"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_plots(kind):
    figure = pytest.importorskip("matplotlib.figure")
    model = kind(max_depth=1).fit(X[:, :2], y_for(kind()))
    texts = [text.get_text() for text in jaxtree.plot_tree(model, ax=figure.Figure().add_subplot()).texts]
    assert "purity" in texts
    for plot in (jaxtree.plot_shap_row, jaxtree.plot_shap_summary, jaxtree.plot_decision_boundary):
        with pytest.raises(ValueError, match="has 2 outputs"):
            plot(model, X[:, :2])
    ax = jaxtree.plot_shap_row(model, X[:, :2], output=1, ax=figure.Figure().add_subplot())
    assert ("probability of" if kind is Classifier else "prediction") in ax.get_xlabel()
    ax = jaxtree.plot_decision_boundary(model, X[:, :2], y_for(model), output=1, ax=figure.Figure().add_subplot())
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == len(X)


@pytest.mark.parametrize(
    "name", ["ID3Classifier", "C45Classifier", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor"]
)
def test_other_estimators_refuse_by_name(name):
    with pytest.raises(ValueError, match=f"{name} takes one target"):
        getattr(jaxtree, name)().fit(X, LABELS)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Regressor(monotonic_cst=[1, 0, 0]).fit(X, NUMBERS), "multiple outputs"),
        (lambda: Classifier(class_weight={0: 2}).fit(X, LABELS), "a dict for each output: y has 2, and it has 1"),
        (lambda: Regressor(criterion="poisson").fit(X, LABELS * [1, -1]), "negative"),
        (lambda: Regressor().fit(X, NUMBERS * [1, np.nan]), "missing"),
        (lambda: Regressor().fit(X, np.ma.masked_less(NUMBERS, 0)), "missing"),
        (lambda: Regressor(max_depth=1).fit(X, NUMBERS).prune_reduced_error(X, NUMBERS[:, 0]), "has 2 outputs"),
        (lambda: jaxtree.export_sql(Regressor(max_depth=1).fit(X, NUMBERS), output=2), "from 0 to 1, not 2"),
        (lambda: jaxtree.split_scores(X, LABELS), "split_scores takes one target"),
    ],
)
def test_what_does_not_suit_several_targets_is_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_a_sparse_y_is_refused():
    with pytest.raises(TypeError, match="sparse y"):
        Classifier().fit(X, sparse.csr_array(LABELS))


def test_the_command_shows_such_a_model_but_does_not_predict(tmp_path):
    path = str(tmp_path / "model")
    Regressor(max_depth=1).fit(X, NUMBERS).save(path)
    assert "an item for each output" in CliRunner().invoke(main, ["show", path]).output
    refused = CliRunner().invoke(main, ["predict", path, "rows.csv"])
    assert refused.exit_code
    assert "takes a model of one target" in refused.output


@pytest.mark.parametrize("first", [np.where(LABELS[:, 0], "yes", "no"), LABELS[:, 0] > 0], ids=["text", "bool"])
def test_the_score_is_the_share_of_rows_with_every_class_right(first, tmp_path):
    y = pd.DataFrame({"p": first, "q": LABELS[:, 1]})
    forest = jaxtree.RandomForestClassifier(30, max_depth=3, oob_score=True, random_state=0)
    forest.fit(X, y).save(tmp_path / "model")
    model = jaxtree.load(tmp_path / "model")
    is_right = (model.predict(X) == y.to_numpy()).all(1)
    assert 0 < model.score(X, y) == is_right.mean() < 1
    assert model.score(X, y.to_numpy(), WEIGHTS) == pytest.approx(np.average(is_right, weights=WEIGHTS))
    with pytest.raises(ValueError, match="2 outputs, but y has 1"):
        model.score(X, y["p"])
    with pytest.raises(ValueError, match="the order and the types"):
        model.score(X, y.astype(str))
