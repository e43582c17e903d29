"""The command line. `commands`, `flags` and `config` import only click, so that `--help` answers at once."""

from jaxtree.cli.commands import main

__all__ = ["main"]
