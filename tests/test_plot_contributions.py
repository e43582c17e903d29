"""What the pictures of SHAP values show, read back from the figure."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn import datasets

from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, plot_shap_row, plot_shap_summary, shap_values

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def iris():
    X, y = datasets.load_iris(return_X_y=True, as_frame=True)
    return DecisionTreeClassifier().fit(X, np.array(["a", "b", "c"])[y]), X


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_a_waterfall_leads_from_the_base_to_the_predicted_class(iris):
    model, X = iris
    values = shap_values(model, X)[0][-1, :, 2]
    largest = np.argsort(-abs(values))[:2]
    ax = plot_shap_row(model, X, -1, max_features=2)
    starts = np.array([bar.get_x() for bar in ax.patches])
    widths = np.array([bar.get_width() for bar in ax.patches])
    assert ax.get_xlabel() == "probability of c"
    assert labels(ax) == [f"{X.columns[feature]} = {X.iloc[-1, feature]}" for feature in largest] + ["2 more"]
    assert_allclose(widths[:2], values[largest])
    assert_allclose([*starts, 1], [1 / 3, *(starts + widths)])


def test_a_summary_has_a_dot_for_each_row_and_feature(iris):
    model, X = iris
    values = shap_values(model, X)[0][:, :, 1]
    order = np.argsort(-abs(values).mean(0))[:3]
    ax = plot_shap_summary(model, X, for_class="b", max_features=3)
    across, down = ax.collections[0].get_offsets().T.reshape(2, 3, -1)
    assert ax.get_xlabel() == "contribution to the probability of b (3 of 4 features)"
    assert labels(ax) == list(X.columns[order])
    assert_allclose(across, values[:, order].T)
    assert (down.round() == np.arange(3)[:, None]).all()
    colors = ax.collections[0].get_array()[: len(X)]
    assert (np.diff(colors[X.iloc[:, order[0]].argsort()]) >= 0).all()


def test_each_kind_of_value_is_shown_as_it_was_given():
    X = pd.DataFrame(
        {
            "$a$": ["$x$", "y"] * 5,
            "flag": [True, False] * 5,
            "day": pd.to_datetime(["2024-03-01", "2024-05-06"] * 5),
            "large": [2**60 + 1, 2**60 + 2] * 5,
            "blank": [np.nan, 1.5] * 5,
            "new": ["p", "q"] * 5,
        }
    )
    model = DecisionTreeRegressor().fit(X, [0, 1] * 5)
    X.loc[0, "new"] = "r"
    ax = plot_shap_row(model, X)
    assert labels(ax) == [
        r"\$a\$ = \$x\$",
        "flag = True",
        "day = 2024-03-01",
        f"large = {2**60 + 1}",
        "blank is missing",
        "new is unseen",
    ]
    summary = plot_shap_summary(model, X)
    is_grey = np.ma.getmaskarray(summary.collections[0].get_array()).reshape(6, -1)
    assert is_grey.sum(1).tolist() == [10, 0, 0, 0, 5, 10]
    for drawn in ax, summary:
        drawn.figure.savefig(io.BytesIO())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"row": 150}, "from 0 to 149"), ({"for_class": "z"}, "classes_"), ({"max_features": 0}, "max_features")],
)
def test_a_mistake_is_named(iris, options, message):
    with pytest.raises(ValueError, match=message):
        plot_shap_row(*iris, **options)
