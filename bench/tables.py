"""The tables that contestants train on: drawn from a seed, bundled with scikit-learn, or read from a folder."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import datasets

HELD_OUT_SHARE = 0.2  # of a real table
HELD_OUT_ROWS = 100_000  # drawn beside a synthetic table, at most
LEAST_ROWS = 150
INFORMATIVE = 10  # columns that the target depends on
HIDDEN = 12
NOISE = 0.7  # as a share of the signal's standard deviation
CATEGORIES = 30
WORDS_A_ROW = 60  # drawn, of which about 50 differ
ZIPF_POWER = 1.1
LEAST_PROBABILITY = 1e-7  # some peers give float32, which has nothing nearer to 1


class Unavailable(Exception):
    """Something that a workload needs is not here, so it is skipped."""


@dataclass(frozen=True)
class Spec:
    """A real table if it has a `source`, and otherwise a synthetic one."""

    rows: int = 1_000_000
    features: int = 28
    classes: int = 2  # 0 for regression; of a real table, only whether it is 0 matters
    counts: bool = False  # a regression target of Poisson counts
    outputs: int = 1  # columns of a regression target
    weighted: bool = False
    missing: float = 0.0  # the share of cells
    nominal: int = 0  # columns
    form: str = "array"  # or "frame", "dummies" (a frame through get_dummies), "sparse" or "words"
    source: str | None = None  # "sklearn:NAME", or a Parquet file in the data folder
    target: str | None = None
    ignore: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Table:
    X: Any
    y: np.ndarray  # class numbers from 0, or a numeric target
    weights: np.ndarray | None
    X_test: Any
    y_test: np.ndarray
    classes: int  # 0 for regression

    @property
    def has_many_zeros(self) -> bool:
        return sparse.issparse(self.X) or bool(np.asarray(self.X[:1000] == 0).mean() > 0.1)

    def score(self, predicted: np.ndarray) -> dict[str, float]:
        """Held-out accuracy or R², and its standard error."""
        y = self.y_test
        loss = predicted != y if self.classes else (predicted - y) ** 2 / y.var(0)
        loss = loss.reshape(len(y), -1).mean(1)
        return {"score": float(1 - loss.mean()), "score_error": float(loss.std() / np.sqrt(len(y)))}

    def loss(self, outputs: np.ndarray) -> float:
        """Held-out squared error; or log loss, from each class's probability or from the second's of two."""
        y = self.y_test
        if not self.classes:
            return float(np.mean((outputs - y) ** 2))
        shares = outputs if outputs.ndim == 2 else np.column_stack([1 - outputs, outputs])
        return float(-np.log(shares[np.arange(len(y)), y].clip(LEAST_PROBABILITY)).mean(dtype=float))

    def for_every_class(self, shares: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """A rare class may have no training row."""
        padded = np.zeros((len(shares), self.classes))
        padded[:, classes] = shares
        return padded


def make_table(spec: Spec, seed: int, scale: float = 1.0, folder: Path | None = None) -> Table:
    rng = np.random.default_rng(seed)
    if spec.source:
        X, y = _read(spec, folder)
        order = rng.permutation(len(y))[: max(LEAST_ROWS, round(len(y) * scale))]
        X, y, rows = X.iloc[order].reset_index(drop=True), y[order], round(len(order) * (1 - HELD_OUT_SHARE))
    else:
        rows = max(LEAST_ROWS, round(spec.rows * scale))
        X, y = _draw(spec, rows + min(rows, HELD_OUT_ROWS), rng)
    if spec.form == "array" and isinstance(X, pd.DataFrame):
        X = np.ascontiguousarray(as_codes(as_categories(X)))
    if spec.form == "dummies":
        X = pd.get_dummies(X).rename(columns=lambda name: re.sub(r"\W", "_", name))  # XGBoost refuses "<"
    weights = rng.uniform(0.5, 2, rows) if spec.weighted else None
    return Table(X[:rows], y[:rows], weights, X[rows:], y[rows:], spec.classes and int(y.max()) + 1)


def as_categories(frame: pd.DataFrame, like: pd.DataFrame | None = None) -> pd.DataFrame:
    """Text columns as categories: their own, or those of the frame that a model was trained on."""
    text = frame.select_dtypes(exclude=["number", "bool", "category"])
    if like is None:
        return frame.astype(dict.fromkeys(text, "category"))
    return frame.assign(**{n: text[n].astype("category").cat.set_categories(like[n].cat.categories) for n in text})


def as_codes(frame: pd.DataFrame) -> np.ndarray:
    codes = {name: frame[name].cat.codes for name in frame.select_dtypes("category")}
    return frame.assign(**codes).to_numpy(np.float32)


def _read(spec: Spec, folder: Path | None) -> tuple[pd.DataFrame, np.ndarray]:
    if spec.source.startswith("sklearn:"):
        X, y = getattr(datasets, spec.source.replace("sklearn:", "load_"))(return_X_y=True, as_frame=True)
    elif folder is None or not (folder / spec.source).exists():
        raise Unavailable(f"needs --data DIR with {spec.source} in it")
    else:
        X = pd.read_parquet(folder / spec.source).dropna(subset=spec.target).drop(columns=list(spec.ignore))
        y = X.pop(spec.target)
    return X, pd.factorize(y, sort=True)[0] if spec.classes else y.to_numpy(float)


def _draw(spec: Spec, rows: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    if spec.form == "sparse":
        # As with word counts, a few columns are common and most are rare.
        shares = 5 / (10 + np.arange(spec.features))
        columns = [sparse.random_array((1, rows), density=share, dtype=np.float32, rng=rng) for share in shares]
        X = sparse.csr_matrix(sparse.vstack(columns).T)
        return X, _draw_target(spec, 3 * X[:, :INFORMATIVE].toarray(), rng)
    if spec.form == "words":
        words = (rng.zipf(ZIPF_POWER, rows * WORDS_A_ROW) - 1) % spec.features
        starts = np.arange(rows + 1) * WORDS_A_ROW
        X = sparse.csr_matrix((rng.random(len(words), np.float32), words, starts), (rows, spec.features))
        X.sum_duplicates()
        return X, _draw_target(spec, X[:, :INFORMATIVE].toarray(), rng)
    X = rng.standard_normal((rows, spec.features), np.float32)
    y = _draw_target(spec, X[:, :INFORMATIVE], rng)
    if spec.missing:
        X[rng.random(X.shape, np.float32) < spec.missing] = np.nan
    if spec.form == "array":
        return X, y
    frame = pd.DataFrame(X).add_prefix("x")
    for name in frame.columns[: spec.nominal]:
        # The order of the codes says nothing about the target.
        categories = pd.qcut(frame[name], CATEGORIES, labels=[f"level {code}" for code in rng.permutation(CATEGORIES)])
        frame[name] = categories.cat.reorder_categories(sorted(categories.cat.categories), ordered=False)
    return frame, y


def _draw_target(spec: Spec, X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A small network of the columns, each weaker than the last, plus noise that no tree can learn."""
    network = np.random.default_rng(0)  # the same for every seed, so that all pose an equally hard problem
    strength = 0.75 ** np.arange(X.shape[1], dtype=np.float32)[:, None]
    inner = X @ (strength * network.standard_normal((X.shape[1], HIDDEN), np.float32))
    hidden = np.tanh(inner + network.random(HIDDEN, np.float32))
    signal = hidden @ network.standard_normal((HIDDEN, spec.classes if spec.classes > 2 else spec.outputs), np.float32)
    signal = (signal - signal.mean(0)) / signal.std(0)
    if spec.counts:
        return rng.poisson(np.exp(signal[:, 0])).astype(float)
    signal += NOISE * rng.standard_normal(signal.shape, np.float32)
    if spec.classes > 2:
        return signal.argmax(1)
    if spec.outputs > 1:
        return signal.astype(float)
    return (signal[:, 0] > 0).astype(int) if spec.classes else signal[:, 0].astype(float)
