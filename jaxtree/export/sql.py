"""A model as one SQL expression."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxtree.ensemble import Ensemble, Link
from jaxtree.export.cases import Cases, chain
from jaxtree.export.dialects import Dialect, dialect_named
from jaxtree.export.ensemble import TIE_SCALE, answering, terms_of
from jaxtree.export.predicates import Predicates
from jaxtree.export.words import native
from jaxtree.predict import spreads
from jaxtree.tree import Tree


def export_sql(
    model: Any,
    *,
    dialect: str | None = None,
    probability_of: Any = None,
    columns: Mapping[str, str] | None = None,
    output: int | None = None,
) -> str:
    """An expression over the feature columns that gives the prediction, or the probability of one class.

    `dialect` is "sqlite", "duckdb", "postgresql" or "mysql". Without it, SQLite and DuckDB both read the result.
    `columns` maps a feature's name to the SQL to read it with, where that is not the quoted name itself.
    `output` chooses one of several targets, by its position.
    """
    ensemble = Ensemble.of(model).of_output(output)
    writer = Writer(ensemble, Predicates(dialect_named(dialect), columns or {}))
    _check_names(ensemble, writer.predicates)
    if probability_of is not None:
        expression = writer.probability(_class_index(ensemble, probability_of))
    else:
        expression = writer.value() if ensemble.classes is None else writer.label()
    return f"{writer.dialect.heading}\n{expression}"


@dataclass(frozen=True)
class Writer:
    """Each expression can stand as an operand, with no brackets around it."""

    ensemble: Ensemble
    predicates: Predicates

    @property
    def dialect(self) -> Dialect:
        return self.predicates.dialect

    def value(self) -> str:
        score = self._sum(np.ones(1))
        return self.dialect.exp.format(score) if self.ensemble.link is Link.EXP else score

    def probability(self, index: int) -> str:
        own = self._class_weights()[index]
        if self.ensemble.link is Link.IDENTITY:
            return self._sum(own)
        # Against the class's own score, so that an overflow gives 0 and never infinity over infinity.
        others = np.delete(self._class_weights(), index, axis=0)
        odds = [self.dialect.exp.format(self._sum(other - own)) for other in others]
        return f"(1e0 / ({chain(' + ', ['1e0', *odds])}))"

    def label(self) -> str:
        assert self.ensemble.classes is not None
        labels = [self.dialect.literal(name) for name in self.ensemble.classes]
        tree, *others = self.ensemble.trees
        if others or self.ensemble.link is not Link.IDENTITY:
            return self._vote(labels)
        votes = answering(tree, tree.vote)
        descent = Cases(votes, self.ensemble.schema, self.predicates, lambda vote: labels[int(vote)]).descent()
        return f"COALESCE({descent},\n{self._vote(labels)})" if spreads(votes) else descent

    def _class_weights(self) -> np.ndarray:
        """[classes, scores]: the weights of the scores that make each class's own."""
        return np.array([[0.0], [1.0]]) if self.ensemble.link is Link.SIGMOID else np.eye(self.ensemble.n_scores)

    def _vote(self, labels: list[str]) -> str:
        """The class with the highest score; of several, the first."""
        weights = self._class_weights()
        if len(labels) == 2:  # one sum decides, with no subquery
            lead = self._rounded(weights[1] - weights[0])
            return f"CASE WHEN {lead} > 0 THEN {labels[1]} ELSE {labels[0]} END"
        label, rank, score = map(self._alias, ("jaxtree_label", "jaxtree_rank", "jaxtree_score"))
        rows = [f"SELECT {name} AS {label}, {index} AS {rank}" for index, name in enumerate(labels)]
        scores = [self._rounded(own) for own in weights]
        if self.dialect.sees_row_in_from:
            rows = [f"{row}, {own} AS {score}" for row, own in zip(rows, scores, strict=True)]
        else:
            whens = "".join(f"\nWHEN {index} THEN {own}" for index, own in enumerate(scores))
            score = f"CASE {rank}{whens} END"
        union = "\nUNION ALL ".join(rows)
        return f"(SELECT {label} FROM ({union}) AS {self._alias('votes')} ORDER BY {score} DESC, {rank} LIMIT 1)"

    def _rounded(self, weights: np.ndarray) -> str:
        return f"ROUND({self._sum(weights)} * {self.dialect.literal(TIE_SCALE)})"

    def _sum(self, weights: np.ndarray) -> str:
        """The raw scores, added up with these weights."""
        ensemble, literal = self.ensemble, self.dialect.literal
        terms = [self._term(tree) for tree in terms_of(ensemble, weights)] or [literal(0.0)]
        total = terms[0] if len(terms) == 1 else "(" + chain("\n+ ", terms) + ")"
        if ensemble.scale != 1:
            total = f"({literal(ensemble.scale)} * {total})"
        bias = weights @ ensemble.bias
        return f"({literal(bias)} + {total})" if bias else total

    def _term(self, tree: Tree) -> str:
        cases = Cases(tree, self.ensemble.schema, self.predicates, self.dialect.literal)
        output = f"COALESCE({cases.descent()},\n{cases.mean()})" if spreads(tree) else cases.descent()
        return self.dialect.double.format(output)

    def _alias(self, word: str) -> str:
        """A name that hides none of the user's."""
        taken = "".join([*self.ensemble.schema.names, *self.predicates.columns.values()]).lower()
        while word in taken:
            word += "_"
        return word


def _class_index(ensemble: Ensemble, name: Any) -> int:
    classes = [] if ensemble.classes is None else [native(each) for each in ensemble.classes]
    if name not in classes:
        raise ValueError(f"probability_of must be one of the classes_ of a classifier, not {name!r}.")
    return classes.index(name)


def _check_names(ensemble: Ensemble, predicates: Predicates) -> None:
    names, folded = ensemble.schema.names, predicates.dialect.folded
    if unknown := sorted(set(predicates.columns) - set(names)):
        raise ValueError(f"columns names {unknown}, but the model has no such features.")
    spellings: dict[bytes, list[str]] = {}
    for name in names:
        spellings.setdefault(folded(name), []).append(name)
    for feature in np.unique(np.concatenate([tree.feature[~tree.is_leaf] for tree in ensemble.trees])):
        if len(alike := spellings[folded(names[feature])]) > 1 and names[feature] not in predicates.columns:
            raise ValueError(
                f"{predicates.dialect.title} cannot tell {alike} apart, as it ignores letter case or the end of a long "
                "name. Map them with columns=."
            )
