"""A tree as one SQL expression."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxtree.export.conditions import Condition, Path, extend, paths
from jaxtree.export.literals import literal
from jaxtree.export.predicates import Predicates
from jaxtree.export.view import View
from jaxtree.export.words import native
from jaxtree.predict import spreads
from jaxtree.tree import SPREAD, STAY

NESTED_LEVELS = 6  # SQLite's parser overflows near 20 nested CASEs, and the query around this one needs room too
CHAIN = 50  # both engines refuse an expression over 1,000 operators deep, so long chains go in brackets
VOTE_DIGITS = 12  # votes that differ only by rounding are tied


def export_sql(model: Any, *, probability_of: Any = None, columns: Mapping[str, str] | None = None) -> str:
    """An expression over the feature columns that gives the prediction, or the probability of one class.

    `columns` maps a feature's name to the SQL to read it with, where that is not the quoted name itself.
    """
    view = View.of(model)
    _check_names(view, columns or {})
    writer = Writer(view, Predicates(columns or {}), _class_index(view, probability_of))
    if not spreads(view.tree):
        return writer.descent()
    return f"COALESCE({writer.descent()},\n{writer.vote()})"


@dataclass(frozen=True)
class Writer:
    view: View
    predicates: Predicates
    class_index: int | None  # the class whose probability is asked for

    def descent(self) -> str:
        """The value at the node where a row stops; NULL if C4.5 has no one branch for it."""
        tree, cases = self.view.tree, dict[int, str]()
        for node in reversed(np.flatnonzero(tree.depth <= NESTED_LEVELS).tolist()):
            depth = int(tree.depth[node])
            if tree.is_leaf[node] or depth == NESTED_LEVELS:
                cases[node] = _case(*self._flat(node), depth)
            else:
                tested, other = self._choices(node)
                whens = [(self.predicates.passes(condition), cases[child]) for child, condition in tested]
                cases[node] = _case(whens, self._stranded(node) if other is None else cases[other], depth)
        return cases[0]

    def vote(self) -> str:
        """C4.5's vote: each node that a part of the row stops in adds its class shares, times that part."""
        shares = self.view.tree.output.T
        if self.class_index is not None:
            return self._mean(shares[self.class_index])
        assert self.view.classes is not None
        if len(shares) == 2:  # one sum decides, with no subquery
            first, second = map(literal, self.view.classes)
            lead = self._mean(shares[1] - shares[0])
            return f"CASE WHEN ROUND({lead}, {VOTE_DIGITS}) > 0 THEN {second} ELSE {first} END"
        taken = "".join([*self.view.schema.names, *self.predicates.columns.values()]).lower()
        label, rank, score = (_unlike(taken, word) for word in ("jaxtree_label", "jaxtree_rank", "jaxtree_score"))
        rows = [
            f"SELECT {literal(name)} AS {label}, {index} AS {rank}, {self._mean(shares[index])} AS {score}"
            for index, name in enumerate(self.view.classes)
        ]
        union = "\nUNION ALL ".join(rows)
        return f"(SELECT {label} FROM ({union}) AS votes ORDER BY ROUND({score}, {VOTE_DIGITS}) DESC, {rank} LIMIT 1)"

    def _flat(self, root: int) -> tuple[list[tuple[str, str]], str]:
        """A WHEN for each stop in a subtree. Earlier WHENs have taken their rows, so a last branch needs no test."""
        whens = []
        stack: list[tuple[int | str, Path]] = [(root, {})]
        while stack:
            node, path = stack.pop()
            if isinstance(node, str) or self.view.tree.is_leaf[node]:
                test = _chain(" AND ", [self.predicates.passes(condition) for condition in path.values()])
                whens.append((test, node if isinstance(node, str) else self._value(node)))
            else:
                tested, other = self._choices(node)
                stack.append((self._stranded(node) if other is None else other, path))
                stack += [(child, extend(path, condition)) for child, condition in reversed(tested)]
        return whens[:-1], whens[-1][1]

    def _choices(self, node: int) -> tuple[list[tuple[int, Condition]], int | None]:
        """The children to test for, and the one, if any, that takes every other row."""
        tree = self.view.tree
        choices = list(zip(tree.children(node), self.view.branches(node), strict=True))
        if tree.missing_branch[node] < 0 or (choices[0][1].has_levels and tree.unseen_branch[node] == STAY):
            return choices, None
        other, _ = choices.pop(tree.missing_branch[node])
        return choices, other

    def _stranded(self, node: int) -> str:
        return "NULL" if self.view.tree.missing_branch[node] == SPREAD else self._value(node)

    def _value(self, node: int) -> str:
        index = self.class_index
        return literal(self.view.prediction(node) if index is None else self.view.tree.output[node, index])

    def _mean(self, values: np.ndarray) -> str:
        """Of a value for each node, over the nodes that the row stops in."""
        terms = [f"{literal(values[node])} * {part}" for node, part in self._stops if values[node]]
        return _chain("\n  + ", terms) or "0e0"

    @cached_property
    def _stops(self) -> list[tuple[int, str]]:
        """Each node that a row can stop in, and the part of it that does."""
        view, stops = self.view, []
        for node, path in paths(view.tree, view.schema):
            if conditions := view.branches(node):
                if not conditions[0].has_levels or view.tree.unseen_branch[node] != STAY:
                    continue
                seen = frozenset().union(*(condition.levels for condition in conditions))
                path = extend(path, Condition(conditions[0].column, 0.0, False, barred=seen))
            stops.append((node, _chain(" * ", [self.predicates.share(condition) for condition in path.values()])))
        return stops


def _case(whens: list[tuple[str, str]], otherwise: str, depth: int) -> str:
    if not whens:
        return otherwise
    line = "\n" + "  " * depth
    tests = "".join(f"{line}  WHEN {test} THEN {value}" for test, value in whens)
    return f"CASE{tests}{line}  ELSE {otherwise}{line}END"


def _chain(operator: str, terms: list[str]) -> str:
    while len(terms) > CHAIN:
        terms = [f"({operator.join(terms[at : at + CHAIN])})" for at in range(0, len(terms), CHAIN)]
    return operator.join(terms)


def _unlike(taken: str, alias: str) -> str:
    while alias in taken:
        alias += "_"
    return alias


def _class_index(view: View, name: Any) -> int | None:
    if name is None:
        return None
    classes = [] if view.classes is None else [native(each) for each in view.classes]
    if name not in classes:
        raise ValueError(f"probability_of must be one of the classes_ of a classifier, not {name!r}.")
    return classes.index(name)


def _check_names(view: View, columns: Mapping[str, str]) -> None:
    if unknown := sorted(set(columns) - set(view.schema.names)):
        raise ValueError(f"columns names {unknown}, but the model has no such features.")
    spellings: dict[bytes, list[str]] = {}
    for name in view.schema.names:
        spellings.setdefault(name.encode(errors="replace").lower(), []).append(name)  # SQL folds ASCII only
    for feature in np.unique(view.tree.feature[~view.tree.is_leaf]):
        name = view.schema.columns[feature].name
        if len(alike := spellings[name.encode(errors="replace").lower()]) > 1 and name not in columns:
            raise ValueError(f"SQL ignores letter case, so it cannot tell {alike} apart. Map them with columns=.")
