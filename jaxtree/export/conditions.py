"""What a row must be to take a branch. Every export and plot starts from here."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from jaxtree.data.schema import Column, Schema
from jaxtree.tree import ORDINAL, SPREAD, STAY, THRESHOLD, Tree


@dataclass(frozen=True)
class Condition:
    """The values of one column that pass: an interval, or for a column of categories a set of their codes."""

    column: Column
    missing: float  # the share of a row without a value that passes: 0 or 1, or in C4.5 anything between
    saw_missing: bool  # whether training had such rows here
    low: float | None = None  # low < x. Not -inf for "no bound", as -inf is itself a value.
    high: float = math.inf  # x <= high
    margins: tuple[float, float] = (0.0, 0.0)  # how far training values stay from `low` and from `high`
    codes: frozenset[int] = frozenset()  # categories that were seen here and pass
    barred: frozenset[int] | None = None  # if given, every other category passes too, new ones included
    by_order: bool = False  # whether a split cut the categories in their order, which leaves long runs of them

    @property
    def has_categories(self) -> bool:
        return self.column.has_categories

    @property
    def is_empty(self) -> bool:
        """Whether no value that training knew passes, but perhaps a missing one."""
        return not self.codes if self.has_categories else self.low is not None and self.low >= self.high

    def __and__(self, other: "Condition") -> "Condition":
        """Both at once, for `other` lower in the tree."""
        if self.barred is not None:
            codes = other.codes - self.barred
            barred = None if other.barred is None else self.barred | other.barred
        else:
            codes = self.codes & other.codes if other.barred is None else self.codes - other.barred
            barred = None
        lower = self if other.low is None or (self.low is not None and self.low > other.low) else other
        upper = self if self.high < other.high else other
        return Condition(
            self.column,
            self.missing * other.missing,
            self.saw_missing or other.saw_missing,
            lower.low,
            upper.high,
            (lower.margins[0], upper.margins[1]),
            codes,
            barred,
            self.by_order or other.by_order,
        )


Path = dict[str, Condition]  # by column name, from the root down


def extend(path: Path, condition: Condition) -> Path:
    name = condition.column.name
    return path | {name: path[name] & condition if name in path else condition}


def branches(tree: Tree, schema: Schema, node: int) -> list[Condition]:
    """The condition of each of the node's branches, in order."""
    if tree.is_leaf[node]:
        return []
    column = schema.columns[tree.feature[node]]
    saw_missing = bool(tree.saw_missing[node])
    found = [Condition(column, share, saw_missing) for share in _missing_shares(tree, node)]
    if tree.kind[node] == THRESHOLD:
        threshold = float(tree.threshold[node])
        margins = (float(tree.margin[node]),) * 2
        return [replace(found[0], high=threshold, margins=margins), replace(found[1], low=threshold, margins=margins)]
    groups = _category_groups(tree, column, node)
    by_order = bool(tree.kind[node] == ORDINAL)
    found = [replace(one, codes=frozenset(own), by_order=by_order) for one, own in zip(found, groups, strict=True)]
    if (unseen := tree.unseen_branch[node]) != STAY:
        found[unseen] = replace(found[unseen], barred=frozenset().union(*groups) - found[unseen].codes)
    return found


def paths(tree: Tree, schema: Schema) -> Iterator[tuple[int, Path]]:
    """Each node, depth first, with what it takes to reach it."""
    stack: list[tuple[int, Path]] = [(0, {})]
    while stack:
        node, path = stack.pop()
        yield node, path
        below = zip(tree.children(node), branches(tree, schema, node), strict=True)
        stack += [(child, extend(path, condition)) for child, condition in below][::-1]


def _missing_shares(tree: Tree, node: int) -> list[float]:
    if tree.missing_branch[node] == SPREAD:
        weight = tree.weighted_n_node_samples
        return (weight[tree.children(node)] / weight[node]).tolist()
    taken = int(tree.missing_branch[node])
    return [float(branch == taken) for branch in range(tree.n_children[node])]


def _category_groups(tree: Tree, column: Column, node: int) -> list[list[int]]:
    groups: list[list[int]] = [[] for _ in range(tree.n_children[node])]
    if tree.kind[node] == ORDINAL:
        threshold = float(tree.threshold[node])
        for code in range(len(column.levels)):
            groups[code > threshold].append(code)
    items = slice(tree.level_start[node], tree.level_start[node + 1])
    for code, branch in zip(tree.level[items].tolist(), tree.level_branch[items].tolist(), strict=True):
        groups[branch].append(code)
    return groups
