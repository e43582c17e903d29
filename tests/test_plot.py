"""What the pictures show, read back from the figure."""

import io
import sys
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.patches import FancyBboxPatch
from numpy.testing import assert_allclose
from random_tables import Spec, make_table
from sklearn import datasets

import jaxtree
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, RandomForestClassifier
from jaxtree.export.colors import PALETTE
from jaxtree.plot import canvas

matplotlib.use("Agg")
pytestmark = pytest.mark.filterwarnings("error:Glyph")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def petals():
    data = datasets.load_iris()
    return pd.DataFrame(data.data[:, 2:], columns=["length", "width"]), data.target_names[data.target]


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_a_tree_shows_its_splits_and_shares(petals):
    ax = jaxtree.plot_tree(DecisionTreeClassifier().fit(*petals), max_depth=2)
    assert {"length", "<= 2.45", "> 1.75", "setosa", "versicolor ...", "90.7% of 54 rows"} <= set(texts(ax.texts))
    track, *shares = ax.patches[1:5]  # the root's bar
    assert [to_hex(share.get_facecolor()) for share in shares] == list(PALETTE[:3])
    assert_allclose([share.get_width() / track.get_width() for share in shares], 1 / 3)


def test_a_tree_takes_scikit_learns_arguments_and_the_figure_made_for_it(petals):
    model, figure = DecisionTreeClassifier(max_depth=1).fit(*petals), pyplot.figure(figsize=(12, 8))
    ax = jaxtree.plot_tree(model, feature_names=["L", "W"], class_names=list("abc"), filled=False, fontsize=9)
    assert ax.figure is figure and {"L", "predicts a", "c"} <= set(texts(ax.texts))
    assert max(text.get_fontsize() for text in ax.texts) == 9
    assert {to_hex(patch.get_facecolor()) for patch in ax.patches if isinstance(patch, FancyBboxPatch)} == {"#ffffff"}
    assert jaxtree.plot_tree(model).figure is not figure


def test_a_box_says_what_its_numbers_are():
    X = pd.DataFrame({"gain": [0, 0, 0, 0, 1]})
    ax = jaxtree.plot_tree(DecisionTreeClassifier(class_weight={">50K": 4}).fit(X, ["<=50K"] * 3 + [">50K"] * 2))
    assert texts(ax.texts)[:4] == ["gain", "predicts >50K", "40% of 5 rows", "72.7% of weight 11"]
    track, *shares = ax.patches[1:4]
    assert_allclose([share.get_width() / track.get_width() for share in shares], [0.6, 0.4])
    ax = jaxtree.plot_tree(DecisionTreeRegressor().fit(X, [1, 1, 5, 5, 20]))
    assert texts(ax.texts)[4:7] == ["mean = 3", "standard deviation 2", "4 rows"]


@pytest.mark.parametrize("own_axes", [False, True])
@pytest.mark.parametrize("model", [ID3Classifier(), DecisionTreeRegressor()], ids=repr)
def test_nothing_in_a_tree_overlaps_or_is_cut_off(model, own_axes):
    X, y = make_table(np.random.default_rng(0), 300, [Spec("text", 5, 0.1), Spec("number", 9, 0.1)], 3)
    ax = jaxtree.plot_tree(model.fit(X, y), 2, ax=pyplot.subplots(figsize=(12, 4))[1] if own_axes else None)
    ax.figure.canvas.draw()
    frames = [patch for patch in ax.patches if isinstance(patch, FancyBboxPatch)]
    assert len(frames) == np.count_nonzero(model.tree_.depth <= 2)
    for artists in (frames, ax.texts):
        extents = [artist.get_window_extent() for artist in artists]
        assert not any(one.padded(-1).overlaps(other) for one, other in combinations(extents, 2))
        assert all(ax.figure.bbox.count_contains(extent.corners()) == 4 for extent in extents)


@pytest.mark.parametrize("name", ["$\\nothing$ _x", "有自己的房子"])
def test_names_are_drawn_as_typed(name):
    if not name.isascii() and canvas.font_families() == matplotlib.rcParams["font.family"]:
        pytest.skip("needs a Chinese font")
    X, y = pd.DataFrame({name: [name, "b"], "x": [0, 0]}), [name, "b"]
    model = ID3Classifier().fit(X, y)
    for ax in (jaxtree.plot_tree(model), jaxtree.plot_importances(model), jaxtree.plot_decision_boundary(model, X, y)):
        svg = io.StringIO()
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(svg, format="svg")
        ax.figure.canvas.draw()
        assert f">{name}</text>" in svg.getvalue()


def test_a_picture_too_large_to_read_is_refused():
    model = DecisionTreeRegressor().fit(np.arange(1100)[:, None], np.arange(1100))
    with pytest.raises(ValueError, match="max_depth"):
        jaxtree.plot_tree(model, max_depth=None)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(max_depth=2), RandomForestClassifier(3, random_state=0)])
def test_the_plane_has_the_colour_of_the_prediction(model, petals):
    ax = jaxtree.plot_decision_boundary(model.fit(*petals), *petals)
    (left, right, bottom, top), pixels = ax.images[0].get_extent(), ax.images[0].get_array()
    for length, width, color in [(1.4, 0.2, PALETTE[0]), (4.2, 1.3, PALETTE[1]), (6.0, 2.2, PALETTE[2])]:
        row, column = (width - bottom) / (top - bottom) * len(pixels), (length - left) / (right - left) * len(pixels)
        assert to_hex(pixels[int(row), int(column)]) == color
    assert_allclose(ax.collections[0].get_offsets(), petals[0])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("length", "width")
    assert texts(ax.get_legend().texts) == ["setosa", "versicolor", "virginica"]


def test_a_plane_of_dates_and_bools():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=40), "open": [True, False] * 20})
    ax = jaxtree.plot_decision_boundary(DecisionTreeRegressor().fit(X, X["open"] * 5.0), X)
    assert texts(ax.get_xticklabels()) == ["2024-01-04", "2024-01-15", "2024-01-26", "2024-02-06"]
    assert texts(ax.get_yticklabels()) == ["False", "True"]
    assert ax.images[0].get_array()[[0, -1], 0].tolist() == [0, 5]


def test_a_plane_needs_two_features():
    with pytest.raises(ValueError, match="2 features, not 1"):
        jaxtree.plot_decision_boundary(DecisionTreeClassifier().fit([[0], [1]], [0, 1]), [[0]])


def test_importances_are_sorted():
    model = RandomForestClassifier(3, random_state=0).fit(*datasets.load_wine(return_X_y=True, as_frame=True))
    ax = jaxtree.plot_importances(model, max_features=4)
    best = pd.Series(model.feature_importances_, model.feature_names_in_).nlargest(4)
    assert texts(ax.get_yticklabels()) == list(best.index)
    assert_allclose([bar.get_width() for bar in ax.patches], best)


def test_the_pruning_path(petals):
    model = DecisionTreeClassifier().fit(*petals)
    path, (loss, sizes) = model.cost_complexity_pruning_path(), jaxtree.plot_pruning_path(model).figure.axes
    assert_allclose(loss.patches[0].get_data().values, path.impurities)
    assert_allclose(loss.patches[0].get_data().edges[1:-1], path.ccp_alphas[1:])
    assert_allclose(sizes.patches[0].get_data().values, path.n_leaves)

    ax = jaxtree.plot_pruning_path(model.set_params(ccp_alpha="holdout").fit(*petals))
    assert_allclose(ax.patches[0].get_data().values, model.cv_results_["mean_loss"])
    assert ax.lines[0].get_xdata()[0] == model.ccp_alpha_


def test_a_split_that_gains_nothing_does_not_stretch_the_axis_of_alpha():
    model = DecisionTreeClassifier(max_depth=1).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert model.get_n_leaves() == 2 and jaxtree.plot_pruning_path(model).get_xlim() == (0.5, 2)


def test_a_lone_leaf_is_drawn():
    model = DecisionTreeClassifier().fit([[0, 0], [0, 0]], ["a", "a"])
    assert texts(jaxtree.plot_tree(model).texts) == ["a", "100% of 2 rows", "a"]
    assert jaxtree.plot_pruning_path(model).patches[0].get_data().values.tolist() == [0]
    assert [bar.get_width() for bar in jaxtree.plot_importances(model).patches] == [0, 0]


@pytest.mark.parametrize("plot", [jaxtree.plot_tree, jaxtree.plot_pruning_path])
def test_a_forest_has_no_one_tree(plot, petals):
    with pytest.raises(ValueError, match="estimators_"):
        plot(RandomForestClassifier(2).fit(*petals))


def test_without_matplotlib_the_message_says_what_to_install(petals, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ModuleNotFoundError, match="pip install matplotlib"):
        jaxtree.plot_tree(DecisionTreeClassifier().fit(*petals))
