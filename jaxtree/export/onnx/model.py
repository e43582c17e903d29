"""A model as an ONNX graph: from the columns to numbers, through the trees to scores, and on to predictions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxtree.ensemble import Ensemble, Link
from jaxtree.export.ensemble import TIE_SCALE
from jaxtree.export.onnx.features import read_features
from jaxtree.export.onnx.trees import tree_attributes
from jaxtree.predict import spreads
from jaxtree.tree import MULTIWAY

if TYPE_CHECKING:
    import onnx

    from jaxtree.export.onnx.graph import Graph

PREDICTION = "prediction"
PROBABILITIES = "probabilities"


def to_onnx(model: Any, *, output: int | None = None) -> onnx.ModelProto:
    """A model of binary trees as an ONNX graph, which computes in float64.

    It has an input of shape [rows] for each column, by name, or the one matrix "X" if the model was fitted on an array.
    Its outputs are "prediction" and, for a classifier, "probabilities". `output` chooses one of several targets.
    """
    from jaxtree.export.onnx.graph import Graph  # here, so that all of jaxtree imports without onnx

    ensemble = Ensemble.of(model).of_output(output)
    _refuse_other_splits(ensemble)
    _refuse_names(ensemble.schema.names)
    graph = Graph(ensemble.schema.names)
    features, positions = read_features(graph, ensemble.schema)
    sums = graph.apply("TreeEnsemble", features, **tree_attributes(ensemble, positions))
    scores = graph.apply("Add", graph.apply("Mul", sums, float(ensemble.scale)), ensemble.bias.astype(np.float64))
    if ensemble.classes is None:
        values = graph.apply("Exp", scores) if ensemble.link is Link.EXP else scores
        graph.output(PREDICTION, graph.apply("Squeeze", values, [1]), np.float64)
    else:
        _classify(graph, scores, ensemble.link, _labels(ensemble.classes))
    return graph.model()


def _classify(graph: Graph, scores: str, link: Link, labels: np.ndarray) -> None:
    if link is Link.SIGMOID:
        scores = graph.apply("Mul", scores, [0.0, 1.0])
    votes = graph.apply("ArgMax", graph.apply("Round", graph.apply("Mul", scores, TIE_SCALE)), axis=1, keepdims=0)
    graph.output(PREDICTION, graph.apply("Gather", labels, votes), labels.dtype)
    probabilities = scores if link is Link.IDENTITY else graph.apply("Softmax", scores, axis=1)
    graph.output(PROBABILITIES, probabilities, np.float64, len(labels))


def _labels(classes: np.ndarray) -> np.ndarray:
    if classes.dtype.kind in "biuf":
        return classes
    if all(isinstance(name, str) for name in classes):
        return classes.astype(object)
    kind = type(classes[0]).__name__
    raise ValueError(f"ONNX has no type for classes that are {kind}. Convert y to text or numbers before fitting.")


def _refuse_other_splits(ensemble: Ensemble) -> None:
    for tree in ensemble.trees:
        if spreads(tree):
            raise ValueError("C4.5 sends missing values down every branch, and ONNX's trees cannot. Use export_sql.")
        if len(features := tree.feature[tree.kind == MULTIWAY]):
            raise ValueError(
                f"ONNX's trees are binary, and this has a multiway split on {ensemble.schema.names[features[0]]!r}. "
                'Fit a CART model with categorical_split="subset", or use export_sql.'
            )


def _refuse_names(names: list[str]) -> None:
    if taken := {"", PREDICTION, PROBABILITIES}.intersection(names):
        raise ValueError(f"An input of the ONNX graph cannot be named {min(taken)!r}. Rename it before fitting.")
