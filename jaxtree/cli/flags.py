"""The flags that commands share, and those that stand for the estimators' parameters."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)

# Each is passed to the estimator under its own name, which checks it. Its metavar and its help.
PARAMETERS = {
    "max_depth": ("N", "The most questions on the way to a leaf."),
    "ccp_alpha": ("A|cv|holdout", "The price of a leaf in pruning; 0 for none. For cart, found by validation."),
    "criterion": ("NAME", "entropy, gini, squared_error, absolute_error or poisson; for id3, gain or gain_ratio."),
    "splitter": ("best|random", "Whether a column offers its best cut, or one drawn at random."),
    "min_samples_split": ("N", "The fewest rows in a node that is split, or their share."),
    "min_samples_leaf": ("N", "The fewest rows in a leaf, or their share."),
    "min_weight_fraction_leaf": ("X", "The least share of the weight in a leaf."),
    "min_impurity_decrease": ("X", "The least weighted gain of a split."),
    "max_leaf_nodes": ("N", "The most leaves, grown best first."),
    "max_features": ("N|sqrt|log2", "The columns drawn for each node, or their share."),
    "categorical_split": ("HOW", "subset, onehot or multiway."),
    "min_gain": ("BITS", "id3: the least gain of a split."),
    "confidence": ("X", "c45: lower prunes more."),
    "min_samples_branch": ("N", "c45: the least weight in two branches of a split."),
    "pruned": ("true|false", "c45: whether to prune."),
    "subtree_raising": ("true|false", "c45: whether pruning may raise subtrees."),
    "n_estimators": ("N", "Forests: the number of trees."),
    "bootstrap": ("true|false", "Forests: whether each tree draws its own rows."),
    "max_samples": ("N", "Forests: the rows drawn for each tree, or their share."),
    "oob_score": ("true|false", "Forests: also score each row by the trees that did not draw it."),
    "loss": ("NAME", "boost: log_loss, squared_error, absolute_error, quantile, poisson or gamma."),
    "quantile": ("Q", "boost: which, for --loss quantile."),
    "learning_rate": ("X", "boost: the share of each tree's step that is taken."),
    "max_iter": ("N", "boost: the most rounds."),
    "l2_regularization": ("X", "boost: the penalty on the values of leaves."),
    "subsample": ("X", "boost: the share of the rows in each round."),
    "interaction_cst": ("HOW", "boost: pairwise or no_interactions."),
    "early_stopping": ("auto|true|false", "boost: whether to stop once the validation score stalls."),
    "scoring": ("NAME", "boost: loss, or the name of one of scikit-learn's scorers."),
    "validation_fraction": ("X", "boost: the share of the training rows that early stopping holds out."),
    "n_iter_no_change": ("N", "boost: the rounds without improvement after which it stops."),
    "tol": ("X", "boost: the least improvement that counts."),
    "random_state": ("N", "The seed of the draws.  [default: 0]"),
    "max_bins": ("N|auto|none", "The bins of a column; none for exact splits."),
    "device": ("NAME", "auto, cpu or gpu."),
    "kernel": ("NAME", "auto, xla or numba."),
    "n_jobs": ("N", "Threads.  [default: all cores]"),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def literal(text: str) -> Any:
    """A parameter's value, as Python would have it."""
    for number in int, float:
        with suppress(ValueError):
            return number(text)
    return {"none": None, "true": True, "false": False}.get(text.lower(), text)


def class_weights(given: Sequence[str]) -> dict[str, float] | str | None:
    """The classes are still text. One may hold commas and equals signs, as <=50K does."""
    text = ",".join(given)
    if text.lower() in ("balanced", "none"):
        return literal(text.lower())
    pair = r"(.+?)= *(\d*\.?\d+(?:e[-+]?\d+)?) *(?:,|$)"
    if re.sub(pair, "", text):
        raise ValueError(f"--class-weight takes balanced, or classes with weights as in no=1,yes=5, not {text!r}.")
    return {name.strip(): float(weight) for name, weight in re.findall(pair, text)}


def directions(given: Sequence[str]) -> dict[str, int]:
    text = ",".join(given)
    pair = r"(.+?)= *([-+]?1|0) *(?:,|$)"
    if re.sub(pair, "", text):
        raise ValueError(f"--monotonic-cst takes columns with directions, as in income=1,debt=-1, not {text!r}.")
    return {name.strip(): int(direction) for name, direction in re.findall(pair, text)}


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _check_encoding(_: click.Context, __: click.Parameter, name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError) as error:
        raise click.BadParameter(f"{name!r} is not the name of an encoding.") from error
    return name


def _check_separator(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    separator = "\t" if given in ("tab", r"\t") else given
    if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
        raise click.BadParameter("It must be one ASCII character, or the word tab.")
    return separator


tree_flag = click.option(
    "--tree", type=click.IntRange(0), metavar="N", help="Which tree of a forest or a booster, from 0."
)

threshold_flag = click.option(
    "--threshold",
    metavar="[CLASS=]P",
    help="Predict CLASS just where its probability is at least P. Of two classes, it is the later if not named.",
)

parameter_flags = _together(
    *(click.option(flag(name), metavar=metavar, help=text) for name, (metavar, text) in PARAMETERS.items())
)

reading_flags = _together(
    click.option("--encoding", default="utf-8", metavar="NAME", callback=_check_encoding, help="If it is not UTF-8."),
    click.option("--no-header", is_flag=True, help="The first row is data. The columns are column1, column2, ..."),
    click.option("--separator", metavar="CHAR", callback=_check_separator, help="If not , ; | a tab or spaces."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if the file does not show it."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="For dates like 01/02/03."),
    click.option("--missing", multiple=True, metavar="WORD", help="A word that stands for no value. Repeatable."),
)
