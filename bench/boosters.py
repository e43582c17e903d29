"""How each library is asked for the same boosted model. A task's parameters are jaxtree's, over its defaults."""

from collections.abc import Callable
from typing import Any

import numpy as np

import jaxtree
from bench.tables import Table, as_codes
from bench.tasks import BIN_SAMPLE_ROWS, BINS, Model, Task, Trainer, converted, quantile_matrix


def settings(task: Task) -> dict[str, Any]:
    return getattr(jaxtree, task.estimator)(**task.params).get_params()


def objective(table: Table, regression: str, binary: str, multiclass: str) -> dict[str, Any]:
    if table.classes > 2:
        return {"objective": multiclass, "num_class": table.classes}
    return {"objective": binary if table.classes else regression}


def as_model(outputs: Callable[[Any], np.ndarray], table: Table) -> Model:
    """From a function that gives numbers, the second of two classes' probability, or every class's."""
    if not table.classes:
        return Model(outputs, outputs=outputs)
    if table.classes > 2:
        return Model(lambda X: outputs(X).argmax(1), outputs=outputs)
    return Model(lambda X: outputs(X) > 0.5, outputs=outputs)


def outputs_of(model: Any, table: Table) -> Callable[[Any], np.ndarray]:
    """Of a model with scikit-learn's interface."""
    if not table.classes:
        return model.predict
    return lambda X: table.for_every_class(model.predict_proba(X), model.classes_)


def scikit_learn(task: Task) -> Trainer:
    from sklearn import ensemble
    from threadpoolctl import threadpool_limits

    threadpool_limits(task.threads, "openmp")  # it has no parameter for its threads
    table, estimator = task.table, getattr(ensemble, task.estimator)
    params = {name: value for name, value in task.params.items() if name in estimator().get_params()}

    def fitting_categories(X: Any) -> Any:
        """It takes no more categories than bins, so a larger column goes in as codes."""
        large = [name for name in X.select_dtypes("category") if len(X[name].cat.categories) > BINS]
        return X.assign(**dict(zip(large, as_codes(X[large]).T, strict=True)))

    def train() -> Model:
        X, convert = converted(table.X, fitting_categories)
        model = estimator(random_state=0, **params).fit(X, table.y, table.weights)
        outputs = outputs_of(model, table)
        return Model(lambda X: model.predict(convert(X)), outputs=lambda X: outputs(convert(X)))

    return train


def lightgbm(task: Task, quantised: bool = False) -> Trainer:
    import lightgbm

    table, asked = task.table, settings(task)
    hessian_factor = table.classes / (table.classes - 1) if table.classes > 2 else 1
    params = objective(table, "l2", "binary", "multiclass") | {
        "learning_rate": asked["learning_rate"] * hessian_factor,
        "lambda_l2": asked["l2_regularization"] * hessian_factor,
        "max_depth": asked["max_depth"] or -1,
        "num_leaves": asked["max_leaf_nodes"] or 2 ** asked["max_depth"],
        "min_data_in_leaf": asked["min_samples_leaf"],
        "max_bin": BINS,
        "bin_construct_sample_cnt": BIN_SAMPLE_ROWS,
        "use_quantized_grad": quantised,
        "num_threads": task.threads,
        "verbose": -1,
    }

    def train() -> Model:
        X, convert = converted(table.X)
        data = lightgbm.Dataset(X, table.y, weight=table.weights, params=params)
        booster = lightgbm.train(params, data, asked["max_iter"], keep_training_booster=True)
        return as_model(lambda X: booster.predict(convert(X), num_threads=task.threads), table)

    return train


def xgboost_params(task: Task) -> dict[str, Any]:
    """Its softmax doubles the hessians, so the rate and the penalty are doubled to give the same steps."""
    asked = settings(task)
    hessian_factor = 2 if task.table.classes > 2 else 1
    return objective(task.table, "reg:squarederror", "binary:logistic", "multi:softprob") | {
        "tree_method": "hist",
        "eta": asked["learning_rate"] * hessian_factor,
        "lambda": asked["l2_regularization"] * hessian_factor,
        "max_depth": asked["max_depth"] or 0,
        "max_leaves": asked["max_leaf_nodes"] or 0,
        "grow_policy": "lossguide" if asked["max_leaf_nodes"] else "depthwise",
        # It counts no rows. Without a loss whose hessian is 1 a row, its own default is the nearest limit.
        "min_child_weight": 1 if task.table.classes else asked["min_samples_leaf"],
        "max_bin": BINS,
        "nthread": task.threads,
        "device": "cuda" if asked["device"] == "gpu" else "cpu",
    }


def xgboost(task: Task) -> Trainer:
    import xgboost

    table, params = task.table, xgboost_params(task)

    def train() -> Model:
        X, convert = converted(table.X)
        booster = xgboost.train(params, quantile_matrix(X, table.y, task), settings(task)["max_iter"])
        return as_model(lambda X: booster.inplace_predict(convert(X)), table)

    return train


def hessboost(task: Task) -> Trainer:
    import hessboost

    table, params = task.table, xgboost_params(task)

    def train() -> Model:
        X, convert = converted(table.X)
        matrix = hessboost.DMatrix(X, table.y, weight=table.weights)
        booster = hessboost.train(params, matrix, settings(task)["max_iter"])
        return as_model(lambda X: booster.predict(convert(X)), table)

    return train
