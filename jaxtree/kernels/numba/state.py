"""All that a thread works on while a tree grows. workspace.py and scratch.py allocate it.

A node's entries lie together, by ascending row. There are two buffers of them, and a split moves them to the same
place in the other. So a subtree owns its stretch of both, and any thread can grow it alone.
"""

import numpy as np

from jaxtree.kernels.numba.structs import FLOAT, INT, Struct, embedded, scalar, to

INT32 = scalar(np.int32)
ADDRESS = INT  # of sums, whose type depends on the variant, or of a step. 0 if there is none.

# A Workspace's variant is the sum of what its entries carry beside their rows.
LABEL, COUNT, WEIGHT, TARGET = 1, 2, 4, 8
AMOUNTS = 16  # Newton's mass and moment, which stay by row
TWO_CHANNELS = 32  # added where a constant stride pays for one more variant
COLUMNS = 1 << 10  # several targets, which stay by row

CHUNK = 1024  # entries whose bins are fetched at once
PIECE = 1 << 13  # entries that a thread takes of a shared node
GROUP = 8  # narrow columns tallied in one pass: a row is fetched once, and no addition waits for the one before
LANE = 256  # bins of each
HELD_ADDENDS = 4  # of neighbouring entries, the most that a loop holds at once


class Bundles(Struct):
    """The columns of bytes that histograms are made from; see bundles.py. Without any, these are the narrow columns."""

    count = INT
    by_row = to(np.uint8)
    n_codes = to(np.int64)
    first_bin = to(np.uint32)  # of each in a histogram. A bundle of several features has bins after all of theirs.

    n_links = INT  # between such a bin and one of a feature's that it stands for
    link_source = to(np.uint32)
    link_target = to(np.uint32)

    by_column = to(np.uint8)  # these three only if the sparse features are in bundles
    bundle_of = to(np.int64)  # by feature
    bin_of_code = to(np.uint8)  # [features, LANE]


class PackedTable(Struct):
    """A dataset's `PackedBins`."""

    n_rows = INT
    n_features = INT
    values_a_row = INT  # about, and at least 1
    first_bin = to(np.int64)  # [features + 1]: `Bins.start`, and so each feature's place in a histogram
    has_steps = to(np.uint8)
    storage = to(np.int8)
    place = to(np.int64)
    step_place = to(np.int64)
    common = to(np.int64)

    n_narrow = INT
    by_row = to(np.uint8)
    by_column = to(np.uint8)
    steps = to(np.uint8)

    n_wide = INT
    wide_feature = to(np.int64)
    wide_shorts = to(np.uint16)  # one of these two is the matrix
    wide_words = to(np.uint32)
    wide_bytes = INT

    row_start = to(np.int64)
    sparse_bin = to(np.uint32)
    sparse_step = to(np.uint8)
    feature_of_bin = to(np.uint32)

    bundles = embedded(Bundles)


class Limits(Struct):
    """As in split/policy.py."""

    max_depth = INT
    max_leaves = INT
    max_features = INT
    min_rows_split = INT
    min_rows_leaf = INT
    min_weight_split = FLOAT
    min_weight_leaf = FLOAT
    min_share_leaf = FLOAT
    min_decrease = FLOAT
    min_gain = FLOAT
    min_errors = FLOAT
    declared_classes = INT


class Rules(Struct):
    """The task."""

    limits = embedded(Limits)
    choice = INT
    random_cuts = INT
    method = to(np.int8)
    charge_rate = to(np.float64)
    monotonic = to(np.int8)
    groups = to(np.int64)  # [features, group_words]: a bit for each group
    group_words = INT

    n_classes = INT  # 0 unless the objective is Classes
    n_columns = INT  # 0 unless it is Means
    values = to(np.float64)  # the task's
    rank_shift = INT
    n_channels = INT
    counts_rows = INT
    count_bits = INT  # 0 unless the objective is Newton
    moment_shift = INT  # 0 unless its amounts are words
    square_scale = FLOAT
    l2 = FLOAT
    in_spans = INT  # gains are in the square of the node's span
    is_charged = INT  # some feature is
    renumbers = INT  # a node is scored on the classes that it has
    is_bounded = INT  # no split gains more than the node's cost, so a search may end at one that gains as much
    splits_tell_totals = INT  # a binary split's sums are its children's
    subtracts_squares = INT  # which no split tells: the larger child's are its parent's less the smaller's


class Entries(Struct):
    row = to(np.uint32)
    label = to(np.uint16)
    count = to(np.int32)
    weight = to(np.float64)
    target = to(np.float64)
    amounts = to(np.int64)  # a pair or a word for each row
    columns = to(np.float64)  # [rows, columns]


class Totals(Struct):
    """A node's `Totals`, but for its rows and sums."""

    squares = INT
    fine_mass = INT
    fine_moment = INT
    lowest = FLOAT
    highest = FLOAT
    weight_scale = FLOAT
    centre = FLOAT
    target_scale = FLOAT
    floor = FLOAT
    ceiling = FLOAT


class Node(Struct):
    """What is kept of every node. Nodes are numbered as threads make them, and a node's children are neighbours."""

    start = INT  # of its entries
    rows = INT
    first_category = INT
    parent = INT32
    first_child = INT32
    n_branches = INT32
    feature = INT32
    side = INT32
    n_categories = INT32
    position = scalar(np.uint32)
    above = scalar(np.uint32)


class Open(Struct):
    """A node that may yet be split."""

    number = INT
    depth = INT
    start = INT
    rows = INT
    twin = INT  # `start` in the other buffer
    key = scalar(np.uint64)
    constant = INT  # a bit for each of the first 64 features: all the rows are known to have one value
    histogram = ADDRESS

    totals = embedded(Totals)
    is_measured = INT
    inherits = INT  # its parent's scale
    heaviest = FLOAT
    weight_squares = INT
    unit = FLOAT  # the weight of 1 in a weight channel
    weight = FLOAT

    gain = FLOAT  # these are of its split, once one is accepted
    n_branches = INT
    is_code = INT  # the position is a code, and not a bin

    spread_start = INT  # the entries of its parent that C4.5 sends down every branch, until it has a copy of them
    spread_rows = INT
    share = FLOAT
    is_heir = INT  # the copy goes where its parent was, and not to the spill
    parent_start = INT
    parent_twin = INT
    spill_top = INT  # where the copies that its ancestors made in this thread's spill end; 0 without any


class Offer(Struct):
    """A feature's best split of a node."""

    gain = FLOAT
    tolerance = FLOAT
    cut = INT
    information = FLOAT
    n_allowed = INT
    is_constant = INT


class TileListing(Struct):
    """Some of a feature's candidates in the tile."""

    offer = INT
    begin = INT
    end = INT
    charge = FLOAT


class Tile(Struct):
    """One node's candidates as a flat list. Its channels are the node's *live* ones, and then any count of rows."""

    size = INT
    capacity = INT
    full_size = INT  # at which it is judged
    left = to(np.int64)  # [channels, capacity]: the sums of each candidate's left side
    cuts = to(np.int64)  # its name; see cuts.py
    gains = to(np.float64)
    spare = to(np.float64)  # [some, capacity], for the scorer
    listings = to(TileListing)
    n_listings = INT

    n_live = INT
    n_channels = INT
    channels = to(np.int64)  # the objective's channel that each one stands for
    live_of = to(np.int64)  # and the other way round
    totals = to(np.int64)
    least_mass = FLOAT  # of a side
    is_one_sided = INT  # the candidates are the branches of a multiway split

    cost = FLOAT  # this and the chance are the scorer's to set
    chance = FLOAT
    record = FLOAT  # the highest gain that this thread has seen in the node


class Scratch(Struct):
    """Sums and marks are all zero between uses."""

    sums = ADDRESS  # a lane for each column of a group, and then the sums of any one column
    marks = to(np.uint8)  # not 0 where a bin has rows
    coarse_marks = to(np.uint8)  # not 0 where some of a word of that column's marks are not
    occupied = to(np.uint32)
    group = to(np.int64)
    histogram = ADDRESS  # this thread's part of another's node
    words = to(np.int64)  # by bin; see words.py

    sparse_sums = ADDRESS  # a histogram of the sparse columns, for a node that keeps none
    sparse_marks = to(np.uint8)
    touched = to(np.uint8)  # by feature

    moments = to(np.int64)  # [HELD_ADDENDS, columns]
    bins = to(np.uint32)  # [CHUNK]
    chosen = to(np.uint32)  # some of a node's entries, counted from its first
    codes = to(np.uint16)  # and a code of each, counted from some bin's first

    cell_sums = to(np.int64)  # [groups, channels] of a nominal feature
    cell_bins = to(np.int64)
    order = to(np.int64)
    keys = to(np.float64)
    sorting = to(np.int64)
    branch_of = to(np.uint32)  # by bin
    cursors = to(np.int64)  # by branch
    masses = to(np.int64)


class NodeSearch(Struct):
    """A node's features in the order that breaks ties, and what each offers."""

    features = to(np.int64)
    n_features = INT
    run = INT  # features in a piece
    offers = to(Offer)
    sides = to(np.int64)  # [offers, 2, channels]: the sums of the left and right of each
    shuffled = to(np.int64)
    swaps = to(np.int64)
    on_left = to(np.int64)  # by piece, in a partition
    above = INT


class Board(Struct):
    """A step that this thread has opened to the others."""

    step = ADDRESS
    node = to(Open)
    argument = INT
    n_pieces = INT
    is_shared = INT
    stamp = INT  # another for each pass
    stamps = to(np.int64)  # by piece: that of the last pass in which it was taken. This and the rest are atomic.
    next_piece = to(np.int64)
    is_open = to(np.int64)
    guests = to(np.int64)
    lock = to(np.int64)


class Team(Struct):
    """What the threads share. Each counter is atomic."""

    n_threads = INT
    workspaces = to(np.int64)  # the address of each thread's
    boards_open = to(np.int64)
    give_way = ADDRESS  # the system call that lets another thread have the core
    failure = to(np.int64)
    holders = to(np.int64)  # of work: threads with open nodes, and nodes in the queue
    idle = to(np.int64)
    lock = to(np.int64)  # of the queue and the free histograms
    queue = to(Open)
    n_queued = to(np.int64)
    free = to(np.int64)  # addresses of histograms
    n_free = to(np.int64)
    histogram_size = INT  # sums
    histogram_rows = INT  # the fewest that make one worth having
    stripes = to(np.int64)  # ranges of the narrow columns whose sums stay in cache together
    n_stripes = INT


class Growing(Struct):
    """The tree so far."""

    nodes = to(Node)
    sums = to(np.int64)  # [nodes, channels]
    totals = to(Totals)
    keeps_totals = INT
    groups = to(np.int64)  # [nodes, group_words]: those that the path allows
    n_nodes = to(np.int64)
    node_capacity = INT
    category = to(np.int32)
    branch = to(np.int32)
    n_categories = to(np.int64)
    category_capacity = INT
    root_weight = to(np.float64)


class StepAddresses(Struct):
    """Each is in the file of its job, under this name."""

    load = ADDRESS
    measure = ADDRESS
    find_extremes = ADDRESS
    add_up = ADDRESS
    fill_histogram = ADDRESS
    accumulate = ADDRESS
    subtract = ADDRESS
    add_narrow = ADDRESS
    add_words = ADDRESS
    empty_words = ADDRESS
    add_wide = ADDRESS
    add_sparse = ADDRESS
    tally_sparse = ADDRESS
    tally_group = ADDRESS
    tally_codes = ADDRESS
    read_narrow = ADDRESS
    read_wide = ADDRESS
    read_sparse = ADDRESS
    read_marked = ADDRESS
    fetch_bins = ADDRESS
    search = ADDRESS
    search_features = ADDRESS
    list_categories = ADDRESS
    name_categories = ADDRESS
    score = ADDRESS
    evaluate = ADDRESS
    evaluate_pair = ADDRESS
    judge = ADDRESS
    forbid_disorder = ADDRESS
    bound_children = ADDRESS
    choose = ADDRESS
    zoom = ADDRESS
    refine = ADDRESS
    divide = ADDRESS
    classify = ADDRESS
    move = ADDRESS
    fan_out = ADDRESS
    gather = ADDRESS
    advance = ADDRESS


class Workspace(Struct):
    """One thread's. Up to `team`, every thread has the same."""

    table = embedded(PackedTable)
    rules = embedded(Rules)
    steps = embedded(StepAddresses)
    sample = embedded(Entries)  # `row`, `count` and `weight` by entry, where the sample has them; the rest by row
    entries = embedded(Entries)
    branch = to(np.uint8)  # by entry of the first buffer
    tree = embedded(Growing)
    team = embedded(Team)

    thread = INT
    next_piece = INT  # where it looks first on a board
    board = embedded(Board)
    tile = embedded(Tile)
    scratch = embedded(Scratch)
    search = embedded(NodeSearch)
    current = embedded(Open)
    stack = to(Open)
    n_open = INT
    stack_capacity = INT
    heap = to(np.int64)
    n_waiting = INT
    n_leaves = INT
    next_node = INT  # up to `last_node`, numbers that this thread has taken and not yet used
    last_node = INT
    n_made = INT
    spill_start = INT
    spill_stop = INT
