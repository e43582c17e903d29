"""A candidate's name in the tile is its *cut*. Within a feature, the lower cut wins a tie."""

from jaxtree.kernels.numba.jit import helper

SIDE_BITS, POSITION_BITS = 2, 32
POSITION_SHIFT = SIDE_BITS
FAMILY_SHIFT = POSITION_SHIFT + POSITION_BITS
LAST_POSITION = (1 << POSITION_BITS) - 1

# A family of candidates says what their position is.
BY_BIN = 0  # the last bin on the left
BY_CODE = 1  # the last code on the left
SINGLE = 2  # the one category on the left, among those that the node has
SORTED = 4  # plus the ordering: the last place on the left, or a bit mask of places
POOLED = 8  # likewise, with the rare categories as one
WHOLE = 12  # there is none: the split is multiway, or of all the categories from the missing values


@helper
def pack(family: int, position: int, side: int) -> int:
    return (family << FAMILY_SHIFT) | (position << POSITION_SHIFT) | side


@helper
def family_of(cut: int) -> int:
    return cut >> FAMILY_SHIFT


@helper
def position_of(cut: int) -> int:
    return (cut >> POSITION_SHIFT) & LAST_POSITION


@helper
def side_of(cut: int) -> int:
    return cut & ((1 << SIDE_BITS) - 1)
