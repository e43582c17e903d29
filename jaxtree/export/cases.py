"""A tree of one output as an SQL expression."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jaxtree.data.schema import Schema
from jaxtree.export.conditions import Condition, Path, branches, extend, paths
from jaxtree.export.predicates import Predicates
from jaxtree.tree import SPREAD, STAY, Tree

NESTED_DEPTH = 6  # SQLite's parser overflows near 20 nested CASEs, and the query around this one needs room too
CHAIN = 50  # databases limit the depth of an expression, so long chains of operators go in brackets


@dataclass(frozen=True)
class Cases:
    tree: Tree
    schema: Schema
    predicates: Predicates
    spell: Callable[[float], str]  # a node's output as SQL

    def descent(self) -> str:
        """The value at the node where a row stops; NULL if C4.5 has no one branch for it."""
        tree = self.tree
        cases: dict[int, str] = {}
        for node in reversed(np.flatnonzero(tree.depth <= NESTED_DEPTH).tolist()):
            depth = int(tree.depth[node])
            if tree.is_leaf[node] or depth == NESTED_DEPTH:
                cases[node] = _case(*self._flat(node), depth)
                continue
            tested, other = self._choices(node)
            otherwise = self._stranded(node) if other is None else cases[other]
            differing = [(child, condition) for child, condition in tested if cases[child] != otherwise]
            whens = [(self.predicates.passes(condition), cases[child]) for child, condition in differing]
            cases[node] = _case(whens, otherwise, depth)
        return cases[0]

    def mean(self) -> str:
        """C4.5's vote: each node that a part of the row stops in adds its output, times that part."""
        terms = []
        for node, path in paths(self.tree, self.schema):
            if self.tree.output[node, 0] and (stop := self._stop(node, path)) is not None:
                terms.append(chain(" * ", [self._value(node), *map(self.predicates.share, stop.values())]))
        return chain("\n  + ", terms) or self.spell(0.0)

    def _stop(self, node: int, path: Path) -> Path | None:
        """What it takes for a row to stop in the node, if any can: at a split, a category that no branch names."""
        if self.tree.is_leaf[node]:
            return path
        conditions = branches(self.tree, self.schema, node)
        if not conditions[0].has_categories or self.tree.unseen_branch[node] != STAY:
            return None
        seen = frozenset().union(*(condition.codes for condition in conditions))
        return extend(path, Condition(conditions[0].column, 0.0, False, barred=seen))

    def _flat(self, root: int) -> tuple[list[tuple[str, str]], str]:
        """A WHEN for each stop in a subtree. Earlier WHENs have taken their rows, so a last branch needs no test."""
        whens = []
        stack: list[tuple[int | str, Path]] = [(root, {})]
        while stack:
            node, path = stack.pop()
            if isinstance(node, str) or self.tree.is_leaf[node]:
                test = chain(" AND ", [self.predicates.passes(condition) for condition in path.values()])
                whens.append((test, node if isinstance(node, str) else self._value(node)))
            else:
                tested, other = self._choices(node)
                stack.append((self._stranded(node) if other is None else other, path))
                stack += [(child, extend(path, condition)) for child, condition in reversed(tested)]
        return whens[:-1], whens[-1][1]

    def _choices(self, node: int) -> tuple[list[tuple[int, Condition]], int | None]:
        """The children to test for, and the one, if any, that takes every other row."""
        tree = self.tree
        choices = list(zip(tree.children(node), branches(tree, self.schema, node), strict=True))
        if tree.missing_branch[node] < 0 or (choices[0][1].has_categories and tree.unseen_branch[node] == STAY):
            return choices, None
        other, _ = choices.pop(tree.missing_branch[node])
        return choices, other

    def _stranded(self, node: int) -> str:
        return "NULL" if self.tree.missing_branch[node] == SPREAD else self._value(node)

    def _value(self, node: int) -> str:
        return self.spell(float(self.tree.output[node, 0]))


def chain(operator: str, terms: list[str]) -> str:
    while len(terms) > CHAIN:
        terms = [f"({operator.join(terms[at : at + CHAIN])})" for at in range(0, len(terms), CHAIN)]
    return operator.join(terms)


def _case(whens: list[tuple[str, str]], otherwise: str, depth: int) -> str:
    if not whens:
        return otherwise
    line = "\n" + "  " * depth
    tests = "".join(f"{line}  WHEN {test} THEN {value}" for test, value in whens)
    return f"CASE{tests}{line}  ELSE {otherwise}{line}END"
