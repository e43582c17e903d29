"""The rows to train on: which columns of the file are used, and for what."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from jaxtree.files.names import find_columns, fold
from jaxtree.files.options import ReadOptions
from jaxtree.files.spelling import Holds
from jaxtree.files.table import TableFile

TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal", "合计", "总计", "合計"}


class Roles(NamedTuple):
    target: str
    weight: str | None = None
    ignore: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    number: tuple[str, ...] = ()


class Examples(NamedTuple):
    table: pa.Table  # the features, the target and the weights, of the rows that have a target
    n_unlabelled: int
    left_out: dict[str, str]  # the reason for each column


class TrainingFile:
    """Opening it reads only the first rows, so a mistake in the flags is found at once."""

    def __init__(self, data: str, roles: Roles, options: ReadOptions) -> None:
        self.file = TableFile(data, replace(options, expected=(roles.target,)))
        (self.target,) = self._named([roles.target])
        self.weight = self._named([roles.weight])[0] if roles.weight else None
        self._left_out = dict.fromkeys(self._ignored(roles.ignore), "--ignore")
        if self.file.source.has_index and self.file.names[0] not in self._named([*roles.text, *roles.number]):
            self._left_out.setdefault(self.file.names[0], "it has no name, like a column of row numbers")
        self._left_out.pop(self.target, None)
        if self.weight == self.target:
            raise ValueError(f"{self.target!r} cannot be both --target and --weight.")
        self._left_out.pop(self.weight or "", None)
        used = [name for name in self.file.names if name not in self._left_out]
        holds = dict.fromkeys(self._named([*roles.number, *filter(None, [roles.weight])]), Holds.NUMBER)
        holds |= dict.fromkeys(self._named(list(roles.text)), Holds.TEXT)
        self.reader = self.file.select(dict(zip(used, self.file.find(used), strict=True)), holds)

    def read(self, on_rows: Callable[[int], object] = lambda _: None) -> Examples:
        table = self.reader.read(on_rows)
        unlabelled = pc.is_null(table[self.target], nan_is_null=True)
        n_unlabelled = pc.sum(unlabelled, min_count=0).as_py()
        if n_unlabelled == len(table):
            raise ValueError(f"{self.file.data}: No row has a value of {self.target!r} to learn from.")
        table = table.filter(pc.invert(unlabelled)) if n_unlabelled else table
        if self.file.source.untyped:
            self._refuse_totals(table)
        empty = [name for name in self.features(table) if table[name].null_count == len(table)]
        table = table.drop_columns(empty)
        if not self.features(table):
            raise ValueError(f"{self.file.data}: There is no column to predict {self.target!r} from.")
        if nested := [name for name in table.column_names if pa.types.is_nested(table[name].type)]:
            raise ValueError(f"Column {nested[0]!r} holds lists or records. Leave it out with --ignore {nested[0]!r}.")
        return Examples(table, n_unlabelled, self._left_out | dict.fromkeys(empty, "it is empty"))

    def features(self, table: pa.Table) -> list[str]:
        return [name for name in table.column_names if name not in (self.target, self.weight)]

    def _named(self, wanted: list[str]) -> list[str]:
        return [self.file.names[position] for position in self.file.find(wanted)]

    def _ignored(self, wanted: tuple[str, ...]) -> list[str]:
        """A name that several columns share can be ignored, though it could not be used."""
        names = list(dict.fromkeys(self.file.names))
        return [names[position] for position in find_columns(wanted, names)]

    def _refuse_totals(self, table: pa.Table) -> None:
        """A spreadsheet's last row of sums would be learned as an enormous example."""
        last = table[-1:].to_pylist()[0]
        if len(table) < 3 or not any(
            isinstance(cell, str) and fold(cell).rstrip(":") in TOTALS for cell in last.values()
        ):
            return
        for name, cell in last.items():
            if cell and isinstance(cell, float) and abs(pc.sum(table[name]).as_py() - 2 * cell) <= 1e-4 * abs(cell):
                raise ValueError(f"{self.file.data}: The last row holds the total of {name!r}. Delete that row.")
