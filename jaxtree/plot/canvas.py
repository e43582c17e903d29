"""Matplotlib, which is optional, and text that it shows as it was typed."""

from typing import Any

# Matplotlib's own font has no Chinese, Japanese or Korean. These come with Linux, macOS and Windows.
CJK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC", "WenQuanYi Micro Hei"),
    *("WenQuanYi Zen Hei", "PingFang SC", "Hiragino Sans GB", "Arial Unicode MS", "Microsoft YaHei", "SimHei"),
)
MAX_LEGEND = 12  # of more classes, only those that the picture predicts are listed
INK, FAINT, LINE = "#222222", "#666666", "#aaaaaa"


def matplotlib() -> Any:
    """Imported by the first drawing, so that all of jaxtree imports without it."""
    try:
        import matplotlib.pyplot
        import matplotlib.textpath
    except ModuleNotFoundError as error:
        message = "Plots need Matplotlib, which is jaxtree's `plot` extra. Run: pip install matplotlib"
        raise ModuleNotFoundError(message, name="matplotlib") from error
    return matplotlib


def axes(ax: Any, width: float = 6.4, height: float = 4.2) -> Any:
    """`ax`, or new axes in a figure of that many inches."""
    return matplotlib().pyplot.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def waiting_axes() -> Any:
    """The current axes if they are blank, as after `pyplot.figure(figsize=...)`. Otherwise None."""
    pyplot = matplotlib().pyplot
    if not pyplot.get_fignums():
        return None
    ax = pyplot.gca()
    return None if ax.has_data() or ax.texts else ax


def font_families() -> list[str]:
    """The user's font, and then one for the characters that it lacks."""
    installed = {font.name for font in matplotlib().font_manager.fontManager.ttflist}
    return [*matplotlib().rcParams["font.family"], *[name for name in CJK_FONTS if name in installed][:1]]


def finish(ax: Any) -> Any:
    families = font_families()
    for text in [*ax.findobj(matplotlib().text.Text), *ax.get_xticklabels(), *ax.get_yticklabels()]:
        text.set_fontfamily(families)
    return ax


def as_typed(text: str) -> str:
    """Matplotlib would read what lies between two dollar signs as a formula."""
    return text.replace("$", r"\$")
