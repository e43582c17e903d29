"""Names of columns, matched whatever their letter case or the spaces around them."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Sequence

from jaxtree.files.cells import as_keyed
from jaxtree.files.options import ReadError

SHOWN = 20


def fold(name: str) -> str:
    return as_keyed(name).casefold()


def find_columns(wanted: Iterable[str], names: Sequence[str]) -> list[int]:
    """The position of each wanted column. Of names that differ only in case, the exact one is meant."""
    alike = defaultdict(list)
    for position, name in enumerate(names):
        alike[fold(name)].append(position)
    found = {name: [at for at in alike[fold(name)] if names[at] == name] or alike[fold(name)] for name in wanted}
    if absent := [name for name, positions in found.items() if not positions]:
        close = difflib.get_close_matches(absent[0], names, 1)
        advice = f"Did you mean {close[0]!r}?" if close else f"The columns are {listed(names)}."
        flags = "--no-header, if that row is data" if any(name.isdigit() for name in names) else ""
        raise ReadError(f"There is no column named {listed(absent)}. {advice}", flags)
    if repeated := [name for name, positions in found.items() if len(positions) > 1]:
        raise ValueError(f"More than one column is named {listed(repeated)}. Rename them.")
    return [found[name][0] for name in wanted]


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - SHOWN:,} more" if len(names) > SHOWN else ""
    return ", ".join(repr(name[:80]) for name in names[:SHOWN]) + more
