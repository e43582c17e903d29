"""What some of a table's rows tell of its columns, and the schema that all the parts and shards agree on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd
from pandas.api.types import union_categoricals

from jaxtree.data import columns, contents, frames, origins
from jaxtree.data.schema import Schema
from jaxtree.runtime.processes import Processes


@dataclass
class Evidence:
    """All that some rows tell of a column: their counts, and values that `columns.describe` treats as it would them."""

    n_rows: int = 0
    n_known: int = 0
    pieces: list[pd.Series] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, values: pd.Series, nominal: bool, every_value: bool = False) -> "Evidence":
        """An origin is seldom needed, so unless `every_value` is asked for, one value that needs it is enough."""
        values = contents.plain(values)
        if columns.has_categories(values, nominal) or every_value:
            telling = columns.distinct(name, values)
        else:
            telling = values[origins.need_origin(values)][:1].copy()
        return cls(len(values), int(values.count()), [telling])

    def add(self, later: "Evidence") -> None:
        """The next part of the same file."""
        self.n_rows += later.n_rows
        self.n_known += later.n_known
        pieces = self.pieces + later.pieces
        self.pieces = list(filter(_size, pieces)) or pieces[:1]  # an empty one gives the type, if no other does
        if sum(map(_size, self.pieces)) >= 2 * _size(self.pieces[0]):  # so each value is merged only a few times
            self.pieces = [self.values()]

    def values(self) -> pd.Series:
        return unite(self.pieces)


def unite(pieces: list[pd.Series]) -> pd.Series:
    """As Arrow joins the parts of a file: dictionaries that differ become one, which keeps its unused categories."""
    if len(pieces) == 1:
        return pieces[0]
    if not all(isinstance(piece.dtype, pd.CategoricalDtype) for piece in pieces):
        return concatenate(pieces)
    ordered = pieces[0].dtype.ordered
    joined = union_categoricals(pieces, sort_categories=not ordered, ignore_order=True).unique()
    return pd.Series(joined.as_ordered() if ordered else joined)


def concatenate(pieces: list[pd.Series]) -> pd.Series:
    """As pandas joins frames, but that categories which differ stay categories, even if they are numbers."""
    joined = pd.concat(pieces, ignore_index=True).drop_duplicates()
    are_categories = all(isinstance(piece.dtype, pd.CategoricalDtype) for piece in pieces)
    return joined.astype("category") if are_categories else joined


class Inquiry(NamedTuple):
    """How the evidence of every process becomes one schema."""

    forced: set[str]  # the columns that are nominal whatever their type
    guarded: bool
    processes: Processes
    join: Callable[[list[pd.Series]], pd.Series]

    def schema(
        self, own: dict[str, Evidence], in_full: Callable[[list[str]], dict[str, Evidence]], named: bool
    ) -> Schema:
        """`in_full` gives this process's evidence with `every_value`, for the columns that need an origin."""
        found = self._of_all(own)
        unforced = [name for name in found if name not in self.forced]
        if lacking := [name for name in unforced if origins.need_origin(found[name].values()).any()]:
            found |= self._of_all(in_full(lacking))
        described = (
            columns.describe(name, one.values(), name in self.forced, self.guarded, (one.n_rows, one.n_known))
            for name, one in found.items()
        )
        schema = Schema(tuple(described), named)
        frames.report_identifiers(schema)
        return schema

    def _of_all(self, own: dict[str, Evidence]) -> dict[str, Evidence]:
        shards = self.processes.gather(own)
        return {name: self._joined(name, [shard[name] for shard in shards]) for name in own}

    def _joined(self, name: str, shards: list[Evidence]) -> Evidence:
        """A shard in which the column is always missing has no say in its type."""
        pieces = [one.values() for one in shards if one.n_known] or [shards[0].values()]
        if name not in self.forced and self._differ(name, pieces):
            # One blank cell is enough to leave a shard's numbers as objects or text.
            pieces = [contents.typed(name, piece) for piece in pieces]
        if self._differ(name, pieces):
            types = " and ".join(dict.fromkeys(repr(piece.dtype) for piece in pieces))
            raise ValueError(f"The processes hold column {name!r} as {types}. Give it one type on all of them.")
        values = pieces[0] if len(pieces) == 1 else self.join(pieces)
        return Evidence(sum(one.n_rows for one in shards), sum(one.n_known for one in shards), [values])

    def _differ(self, name: str, pieces: list[pd.Series]) -> bool:
        return len({_meaning(piece, name in self.forced) for piece in pieces}) > 1


def _meaning(values: pd.Series, nominal: bool) -> Any:
    """The same for types that keep their meaning when they are joined."""
    if getattr(values.dtype, "ordered", False):
        return tuple(values.dtype.categories)
    if values.dtype.kind in "mMc":
        return values.dtype.kind, str(getattr(values.dtype, "tz", None))
    return columns.has_categories(values, nominal), values.dtype.kind == "b", values.dtype.kind in "iuf"


def _size(values: pd.Series) -> int:
    return len(getattr(values.dtype, "categories", values))
