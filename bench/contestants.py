"""How each library is asked for the same tree, as fast as it can give it. docs/benchmarks.md gives the reasons.

A contestant takes a task and returns a function that trains. Only that function is timed, so imports are not.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import jaxtree
from bench import boosters
from bench.tables import Table, as_codes
from bench.tasks import BIN_SAMPLE_ROWS, BINS, Model, Task, Trainer, converted, quantile_matrix

LIGHTGBM_MOST_LEAVES = 131_072
LEAST_GAIN = 1e-6  # without it, rounding makes the boosters split pure nodes


def own_gini(counts):
    """A criterion as a user would write it."""
    shares = counts / counts.sum(-1, keepdims=True)
    return 1 - (shares**2).sum(-1)


def own_log_loss(y, raw):
    """Likewise a loss."""
    import jax

    return jax.nn.softplus(raw) - y * raw


def ours(task: Task, binned: bool = False) -> Trainer:
    table, params = task.table, {"n_jobs": task.threads, "device": "cpu"} | task.params
    if params.get("criterion") == "own_gini":
        params["criterion"] = jaxtree.Criterion(own_gini, symmetric=True, concave=True)
    if params.get("loss") == "own_log_loss":
        params["loss"] = own_log_loss
    estimator, data = getattr(jaxtree, task.estimator), (table.X, table.y, table.weights)
    if binned:
        data = (jaxtree.bin_dataset(*data, device=params["device"], n_jobs=task.threads),)

    def train() -> Model:
        model = estimator(**params).fit(*data)
        outputs = boosters.outputs_of(model, table) if task.is_boosting else None
        return Model(model.predict, partial(_describe, model), outputs, estimator=model)

    return train


def trees_of(model: Any) -> list[Any]:
    return list(model.trees_) if hasattr(model, "trees_") else [model.tree_]


def _describe(model: Any) -> dict[str, Any]:
    trees = trees_of(model)
    return {
        "stages": model.fit_report_.stages,
        "leaves": sum(tree.n_leaves for tree in trees),
        "tree_bytes": sum(array.nbytes for tree in trees for array in tree.__getstate__().values()),
    }


def scikit_learn(task: Task) -> Trainer:
    from sklearn import ensemble, tree

    table, params = task.table, {"random_state": 0}
    if task.estimator in ensemble.__all__:
        estimator, params["n_jobs"] = getattr(ensemble, task.estimator), task.threads
    elif task.estimator in tree.__all__:
        estimator = getattr(tree, task.estimator)
    else:
        estimator, params["criterion"] = tree.DecisionTreeClassifier, "entropy"
    params |= {name: value for name, value in task.params.items() if name in estimator().get_params()}

    def train() -> Model:
        X, convert = converted(table.X, as_codes)
        model = estimator(**params).fit(X, table.y, table.weights)
        return Model(lambda X: model.predict(convert(X)))

    return train


def our_explainer(model: Any, X: np.ndarray) -> Callable[[], np.ndarray]:
    jaxtree.shap_values(model, X[:1])  # compiles, which could use up the time in which runs are repeated
    return lambda: jaxtree.shap_values(model, X)[0]


def shap_explainer(model: Any, X: np.ndarray) -> Callable[[], np.ndarray]:
    """Of the very same trees. Building the explainer is not timed, and it is spared its check of the sums."""
    import shap

    return partial(shap.TreeExplainer(jaxtree.to_sklearn(model, X)).shap_values, X, check_additivity=False)


def lightgbm_params(task: Task) -> dict[str, Any]:
    # Each split scans an array of `num_leaves`, so a fully grown tree gets only the room that it needs.
    leaves = 2**task.depth if task.depth else round(task.leaves * (1.25 if task.table.classes > 2 else 1))
    return {
        "objective": "l2",
        "learning_rate": 1.0,
        "max_depth": task.depth or -1,
        "num_leaves": max(2, min(leaves, LIGHTGBM_MOST_LEAVES)),
        "min_data_in_leaf": 1,
        "min_sum_hessian_in_leaf": 0,
        "min_gain_to_split": LEAST_GAIN,
        "max_bin": BINS,
        "bin_construct_sample_cnt": BIN_SAMPLE_ROWS,
        "histogram_pool_size": 32,  # MB; touching a fresh histogram for every leaf costs more than it saves
        "enable_bundle": task.table.has_many_zeros,
        "force_col_wise": True,
        "num_threads": task.threads,
        "verbose": -1,
    }


def lightgbm(task: Task, each_class: bool = False) -> Trainer:
    import lightgbm

    table, params = task.table, lightgbm_params(task)
    if each_class:
        params |= {"objective": "multiclass", "num_class": table.classes}

    def train() -> Model:
        X, convert = converted(table.X)
        data = lightgbm.Dataset(X, table.y, weight=table.weights, params=params)
        # Otherwise the booster is written out as text and read back.
        booster = lightgbm.train(params, data, 1, keep_training_booster=True)
        return Model(lambda X: _decide(booster.predict(convert(X), num_threads=task.threads), table))

    return train


def xgboost_params(task: Task) -> dict[str, Any]:
    return {
        "objective": "reg:squarederror",
        "tree_method": "hist",
        "eta": 1.0,
        "max_depth": task.depth or 0,
        "lambda": 0.0,
        "gamma": LEAST_GAIN,
        "min_child_weight": 1e-3,
        "max_bin": BINS,
        "max_cached_hist_node": 512,  # as with LightGBM's pool
        "nthread": task.threads,
        "device": "cuda" if task.params.get("device") == "gpu" else "cpu",
    }


def xgboost(task: Task, vector_leaves: bool = False) -> Trainer:
    import xgboost

    table, params = task.table, xgboost_params(task)
    if vector_leaves:
        params["multi_strategy"] = "multi_output_tree"

    def train() -> Model:
        X, convert = converted(table.X)
        y = np.eye(table.classes, dtype=np.float32)[table.y] if vector_leaves else table.y
        booster = xgboost.train(params, quantile_matrix(X, y, task), 1)
        return Model(lambda X: _decide(booster.inplace_predict(convert(X)), table))

    return train


def xgboost_further_tree(task: Task) -> Trainer:
    """One more round on a matrix that is already built, for two classes."""
    import xgboost

    # With steps this small each round grows about the same tree, and the first still votes on the right side of 0.5.
    params = xgboost_params(task) | {"eta": 1e-3, "base_score": 0.5}
    del params["max_cached_hist_node"]  # a later round finds the cache already allocated
    matrix = quantile_matrix(task.table.X, task.table.y, task)
    booster = xgboost.Booster(params, [matrix])

    def train() -> Model:
        booster.update(matrix, booster.num_boosted_rounds())
        return Model(lambda X: _decide(booster.inplace_predict(X, iteration_range=(0, 1)), task.table))

    train()  # the first round also builds the trainer's buffers
    return train


def hessboost(task: Task) -> Trainer:
    import hessboost

    table, params = task.table, xgboost_params(task)
    del params["max_cached_hist_node"]  # it takes XGBoost's parameters, but has no such cache

    def train() -> Model:
        X, convert = converted(table.X)
        booster = hessboost.train(params, hessboost.DMatrix(X, table.y, weight=table.weights), 1)
        return Model(lambda X: _decide(booster.predict(convert(X)), table))

    return train


def ydf_forest(task: Task) -> Trainer:
    import ydf

    def columns(X: np.ndarray) -> dict[str, np.ndarray]:
        return {f"x{index}": column for index, column in enumerate(X.T)}

    def train() -> Model:
        learner = ydf.RandomForestLearner(
            label="y",
            num_trees=task.params.get("n_estimators", 100),
            max_depth=-1,
            min_examples=1,
            sorting_strategy="IN_NODE",
            compute_oob_performances=False,
            num_threads=task.threads,
        )
        model = learner.train(columns(task.table.X) | {"y": task.table.y}, verbose=0)
        return Model(lambda X: model.predict_class(columns(X)).astype(int))

    return train


def _decide(output: np.ndarray, table: Table) -> np.ndarray:
    """A booster's prediction, from a score for each class or from a regression on the class number."""
    if output.ndim == 2:
        return output.argmax(1)
    return output.round() if table.classes else output


def _by_task(of_trees: Callable[[Task], Trainer], of_boosting: Callable[[Task], Trainer]) -> Callable[[Task], Trainer]:
    return lambda task: (of_boosting if task.is_boosting else of_trees)(task)


CONTESTANTS: dict[str, Callable[[Task], Trainer]] = {
    "jaxtree": ours,
    "jaxtree-binned": partial(ours, binned=True),
    "sklearn": _by_task(scikit_learn, boosters.scikit_learn),
    "lightgbm": _by_task(lightgbm, boosters.lightgbm),
    "lightgbm-quantised": partial(boosters.lightgbm, quantised=True),
    "lightgbm-each-class": partial(lightgbm, each_class=True),
    "xgboost": _by_task(xgboost, boosters.xgboost),
    "xgboost-vector": partial(xgboost, vector_leaves=True),
    "xgboost-further": xgboost_further_tree,
    "hessboost": _by_task(hessboost, boosters.hessboost),
    "ydf": ydf_forest,
}
EXPLAINERS = {"jaxtree": our_explainer, "shap": shap_explainer}
