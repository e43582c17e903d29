"""A TOML file as the defaults of a command's flags."""

import tomllib
from pathlib import Path
from typing import Any

import click

PATHS = ("data", "output")
TABLES = ("class_weight", "monotonic_cst")  # whose flags take NAME=VALUE


def load_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    """Each key is a flag without its dashes. A path is relative to the file, so that it works from any folder."""
    if path is None:
        return
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise click.BadParameter(f"{path} is not TOML in UTF-8: {error}") from error
    flags = {flag.name: flag for flag in context.command.params if flag.expose_value}
    defaults = {}
    for key, value in content.items():
        name = key.replace("-", "_")
        if name not in flags:
            raise click.BadParameter(f"{path} has the key {key!r}, which is not a flag of this command.")
        if name in TABLES and isinstance(value, dict):
            value = [f"{label}={number}" for label, number in value.items()]
        if isinstance(value, dict) or (isinstance(value, list) and not flags[name].multiple):
            raise click.BadParameter(f"In {path}, {key} must be a single value.")
        is_path = name in PATHS and not str(value).startswith("sklearn:")
        defaults[name] = str(path.parent / str(value)) if is_path else _as_typed(value, flags[name].multiple)
    context.default_map = defaults


def _as_typed(value: Any, multiple: bool) -> str | list[str]:
    """Text, so that a value is checked exactly as the flag's would be."""
    return [str(item) for item in (value if isinstance(value, list) else [value])] if multiple else str(value)
