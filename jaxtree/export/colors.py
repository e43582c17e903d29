"""The colours of classes and means, the same in every picture."""

import colorsys

from jaxtree.export.view import View

# Okabe and Ito's palette, whose colours stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
GOLDEN_TURN = 0.381966  # each further hue falls in the widest gap so far
TINT = 0.28  # light enough to write on


def class_color(index: int) -> str:
    if index < len(PALETTE):
        return PALETTE[index]
    return _hex(*colorsys.hls_to_rgb(index * GOLDEN_TURN % 1, 0.3 + 0.15 * (index % 3), 0.5))


def bar(view: View, node: int) -> list[tuple[str, float]]:
    """Colours and their shares of a bar: the classes, or where the mean lies between the least and the greatest.

    No colour can stand for several outputs, so their bar shows how pure the node is.
    """
    if view.has_several_outputs:
        return [(PALETTE[0], float(view.purity[node]))]
    if view.classes is not None:
        shares = view.shares[node]
        return [(class_color(index), float(shares[index])) for index in shares.nonzero()[0].tolist()]
    low, high = view.output_range
    return [(PALETTE[0], float((view.tree.output[node, 0] - low) / (high - low or 1)))]


def fill(view: View, node: int) -> str:
    """A tint of the node's predicted class's colour, the stronger the purer the node or the higher its mean."""
    if view.classes is None or view.has_several_outputs:
        ((color, share),) = bar(view, node)
    else:
        vote = int(view.tree.vote[node])
        color = class_color(vote)
        share = float(view.shares[node, vote])
    return _hex(*(1 - TINT * share * (1 - channel / 255) for channel in bytes.fromhex(color[1:])))


def _hex(*channels: float) -> str:
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
