"""Threads that help one another without the GIL.

Each thread grows subtrees of its own. A pass over a large node is cut into pieces and posted on its thread's board, and
idle threads take pieces from there. Nobody waits for a thread that has not begun, so a busy machine slows no one twice.
"""

from jaxtree.kernels.numba.intrinsics import Pointer, atomic_add, atomic_or, atomic_read, atomic_swap, pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.state import PIECE, Board, Open, Team, Workspace
from jaxtree.kernels.numba.structs import call, like

SPINS = 1 << 12  # looks, between two offers of the core to another thread
LINE = 8  # int64 in a cache line, which no two counters share

# Why a tree was not finished. If a capacity ran out, it is grown again with more of that.
OUT_OF_NODES, OUT_OF_CATEGORIES, OUT_OF_STACK, OUT_OF_SPILL = 1, 2, 4, 8
STOPPED = 16


@helper
def fail(team: Team, reason: int) -> None:
    atomic_or(team.failure, reason)


@helper
def pause(team: Team, looks: int) -> int:
    if looks % SPINS == SPINS - 1:
        call(team.give_way, 0)
    return looks + 1


@helper
def acquire(team: Team, lock: Pointer) -> None:
    looks = 0
    while atomic_read(lock) or atomic_swap(lock, 1):
        looks = pause(team, looks)


@helper
def release(lock: Pointer) -> None:
    atomic_swap(lock, 0)


@helper
def share(work: Workspace, step: int, node: Open, argument: int, n_pieces: int, is_worth_it: bool) -> None:
    """Run `step(own workspace, this one, node, argument)` on every thread that comes. Each `claim`s pieces."""
    board = work.board
    board.n_pieces = n_pieces
    board.next_piece[0] = 0
    board.is_shared = is_worth_it and n_pieces > 1 and work.team.n_threads > 1
    if not board.is_shared:
        call(step, work, work, node, argument)
        return
    board.step = step
    board.node = node
    board.argument = argument
    board.stamp += 1
    _go_home(work, board)
    atomic_swap(board.is_open, 1)
    call(step, work, work, node, argument)
    atomic_swap(board.is_open, 0)
    looks = 0
    while atomic_read(board.guests):
        looks = pause(work.team, looks)


@helper
def share_entries(work: Workspace, step: int, node: Open, argument: int) -> None:
    share(work, step, node, argument, (node.rows + PIECE - 1) // PIECE, True)


@helper
def claim(board: Board) -> int:
    """The next piece, or -1."""
    if board.is_shared:
        piece = atomic_add(board.next_piece, 1)
    else:
        piece = board.next_piece[0]
        board.next_piece[0] = piece + 1
    return piece if piece < board.n_pieces else -1


@helper
def claim_near(work: Workspace, owner: Workspace) -> int:
    """Likewise, but the first that is free from this thread's part of the pass on.

    So a thread meets much the same rows in each pass, and finds them in its own cache.
    """
    board = owner.board
    piece = claim(board)
    if piece < 0 or not board.is_shared:
        return piece
    piece = work.next_piece
    while atomic_swap(pointer(board.stamps, piece), board.stamp) == board.stamp:
        piece = (piece + 1) % board.n_pieces
    work.next_piece = (piece + 1) % board.n_pieces
    return piece


@helper
def _go_home(work: Workspace, board: Board) -> None:
    work.next_piece = work.thread * board.n_pieces // work.team.n_threads


@helper
def entries_of(node: Open, piece: int) -> tuple[int, int]:
    return node.start + piece * PIECE, node.start + min((piece + 1) * PIECE, node.rows)


@helper
def enter(owner: Workspace) -> None:
    """Until `leave`, no other thread adds its results to the owner's node."""
    if owner.board.is_shared:
        acquire(owner.team, owner.board.lock)


@helper
def leave(owner: Workspace) -> None:
    if owner.board.is_shared:
        release(owner.board.lock)


@helper
def visit(work: Workspace, thread: int) -> bool:
    """Help with what is on a thread's board, if anything."""
    is_open = pointer(work.team.boards_open, thread * LINE)
    if not atomic_read(is_open):
        return False
    owner = like(work, work.team.workspaces[thread])
    board = owner.board
    atomic_add(board.guests, 1)
    # The owner waits for its guests only after closing, so the step is ours to join if the board is open still.
    has_work = atomic_read(is_open) != 0 and atomic_read(board.next_piece) < board.n_pieces
    if has_work:
        _go_home(work, board)
        call(board.step, work, owner, board.node, board.argument)
    atomic_add(board.guests, -1)
    return has_work
