"""Charts of a model's importances, of its pruning path and of its learning curve."""

from typing import Any

import numpy as np

from jaxtree.ensemble import require_model
from jaxtree.export.colors import PALETTE
from jaxtree.export.view import View
from jaxtree.export.words import one_line, percent
from jaxtree.plot import canvas
from jaxtree.prune.path import LEAST_ALPHA


def plot_importances(model: Any, max_features: int | None = 20, *, ax: Any = None) -> Any:
    """A bar for each of the most important features, of any model."""
    require_model(model)
    importances, names = model.feature_importances_, model.schema_.names
    shown = np.argsort(-importances, kind="stable")[:max_features]
    ax = canvas.axes(ax, height=1.1 + 0.26 * len(shown))
    bars = ax.barh(range(len(shown)), importances[shown], color=PALETTE[0])
    ax.bar_label(bars, [percent(share) for share in importances[shown]], padding=3, color=canvas.FAINT)
    ax.set_yticks(range(len(shown)), [canvas.as_typed(one_line(names[feature])) for feature in shown])
    part = f" ({len(shown)} of {len(names):,} features)" if len(shown) < len(names) else ""
    ax.set(xlabel=f"share of the decrease in impurity{part}", xticks=[], ylim=(len(shown) - 0.4, -0.6))
    ax.set_xlim(0, 1.12 * importances.max() or 1)
    ax.spines[["top", "right", "bottom"]].set_visible(False)
    return canvas.finish(ax)


def plot_pruning_path(model: Any, *, ax: Any = None) -> Any:
    """Leaves and loss against alpha: the held-out loss if the fit chose alpha, and otherwise the training cost."""
    View.of(model)  # refuses all but one fitted tree
    ax = canvas.axes(ax)
    if results := getattr(model, "cv_results_", None):
        alphas = results["ccp_alpha"]
        n_leaves = results["n_leaves"]
        loss = results["mean_loss"]
        name = f"held-out {getattr(model, 'cv_loss_', 'loss')}"
    else:
        path = model.cost_complexity_pruning_path()
        alphas = path.ccp_alphas
        n_leaves = path.n_leaves
        loss = path.impurities
        name = "impurity of the leaves"
    edges = _steps(alphas)
    ax.stairs(loss, edges, baseline=None, color=PALETTE[0], linewidth=1.8)
    if results:
        _draw_choice(ax, results, model.ccp_alpha_, edges)
    ax.set(xscale="log", xlabel="ccp_alpha", xlim=(edges[0], edges[-1]))
    ax.set_ylabel(name, color=PALETTE[0])
    _draw_sizes(ax.twinx(), n_leaves, edges)
    return ax


def plot_learning_curve(model: Any, *, ax: Any = None) -> Any:
    """A booster's loss, or its `scoring`, after each round: on the training rows, and on the validation rows."""
    require_model(model)
    if not len(getattr(model, "train_score_", ())):
        raise ValueError(
            "Only a booster that was fitted with early stopping has a learning curve. Pass early_stopping=True, and to "
            "run every round, an n_iter_no_change as large as max_iter."
        )
    ax = canvas.axes(ax)
    is_by_loss = model.scoring == "loss"
    curves = {"training": model.train_score_, "validation": model.validation_score_}
    for (name, scores), color in zip(curves.items(), PALETTE, strict=False):
        if len(scores):
            ax.plot(-scores if is_by_loss else scores, color=color, linewidth=1.8, label=name)
    if len(model.validation_score_):
        best = np.nanargmax(model.validation_score_)
        ax.axvline(best, color=canvas.FAINT, linestyle="--", linewidth=1, label=f"best: round {best:,}")
    ax.set(xlabel="round", ylabel=canvas.as_typed(model.scoring) if isinstance(model.scoring, str) else "score")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return canvas.finish(ax)


def _steps(alphas: np.ndarray) -> np.ndarray:
    """Each subtree holds from its alpha to the next. A log scale has no 0, so the first step starts at the edge.
    So does that of the splits which gain nothing, whose alpha is above 0 only in name."""
    positive = alphas[alphas > LEAST_ALPHA] if alphas[-1] > LEAST_ALPHA else np.ones(1)
    return np.append(alphas.clip(positive[0] / 2), positive[-1] * 2)


def _draw_choice(ax: Any, results: dict[str, np.ndarray], alpha: float, edges: np.ndarray) -> None:
    loss = results["mean_loss"]
    error = results["standard_error"]
    band = {"fill": True, "color": PALETTE[0], "alpha": 0.2, "label": "one standard error"}
    ax.stairs(loss + error, edges, baseline=loss - error, **band)
    chosen = int(results["ccp_alpha"].searchsorted(alpha))
    label = f"chosen: alpha {alpha:.3g}, {results['n_leaves'][chosen]:,} leaves"
    ax.axvline(edges[chosen], color=canvas.FAINT, linestyle="--", linewidth=1, label=label)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    ax.use_sticky_edges = False


def _draw_sizes(ax: Any, n_leaves: np.ndarray, edges: np.ndarray) -> None:
    ax.stairs(n_leaves, edges, baseline=None, color=PALETTE[5], linewidth=1.2)
    ax.set_ylabel("leaves", color=PALETTE[5])
    ax.set(yscale="log", ylim=(0.9, max(n_leaves[0] * 1.2, 11)))
    ax.yaxis.set_major_formatter("{x:,.0f}")
