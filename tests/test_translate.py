"""A JAX function that is translated for Numba gives JAX's values."""

import jax
import jax.numpy as jnp
import numba
import numpy as np
import pytest
from jax.scipy.special import entr, xlogy
from numpy.testing import assert_allclose

from jaxtree import entropy, gini
from jaxtree.kernels.numba.translate import translate

COSTS = np.array([[0, 1, 4], [2, 0, 1], [5, 3, 0]])


def shares(counts):
    return counts / counts.sum(-1, keepdims=True)


def square_root(counts):
    return jnp.sqrt(shares(counts) * (1 - shares(counts))).sum(-1)


def hellinger(left, right):
    to_left = left / (left + right)
    return jnp.hypot(jnp.sqrt(to_left[..., 0]) - jnp.sqrt(to_left[..., -1]), jnp.diff(jnp.sqrt(1 - to_left))[..., 0])


def plain_entropy(counts):
    return entr(shares(counts)).sum(-1) - jnp.where(counts > 0, shares(counts) * jnp.log2(shares(counts)), 0).sum(-1)


def least_cost(counts):
    return (shares(counts) @ COSTS).min(-1) + (COSTS @ counts[::-1]) @ jnp.arange(3) + (counts > 0).sum(-1) ** 2


def powers(counts):
    both = jnp.stack([counts.cumsum(-1) ** 1.5, (1 + counts) ** -2])
    return both.T.prod(-1).max() + jnp.sign(counts - 1).clip(-0.5, 0.5).mean() + jnp.isfinite(1 / counts).all()


def poisson(shift, mean):
    return xlogy(mean + shift, 1 + shift / mean) - shift


def on_each_row(translated, rows):
    @numba.njit(error_model="numpy")
    def run(rows, found):
        for at in range(len(rows)):
            found[at] = translated(rows[at])
        return found

    return run(rows, np.empty(len(rows)))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        *((function, [(3,)]) for function in (gini, square_root, plain_entropy, least_cost, powers)),
        (entropy, [(9,)]),
        (hellinger, [(2,), (2,)]),
        (poisson, [(), ()]),
    ],
)
def test_it_gives_jaxs_values_with_empty_classes_and_nodes(function, shapes):
    rng = np.random.default_rng(0)
    arguments = [rng.lognormal(0, 2, (200, *shape)) * (rng.random((200, *shape)) < 0.7) for shape in shapes]
    with jax.enable_x64(True):
        wanted = jax.jit(jax.vmap(function))(*arguments)
    found = on_each_row(translate(function, *shapes), np.column_stack(arguments))
    assert_allclose(found, wanted, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("name", ["log", "log1p"])
def test_logarithms_are_right_to_the_last_digits_everywhere(name):
    limits = np.finfo(float)
    ends = [0, -1, -2, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal]
    small = 10.0 ** np.linspace(-20, 0, 500)
    values = np.hstack([ends, 10.0 ** np.linspace(-320, 308, 2000), small, -small, 1 + small, 1 - small])
    with np.errstate(all="ignore"):
        wanted = getattr(np, name)(values)
    assert_allclose(on_each_row(translate(getattr(jnp, name), ()), values[:, None]), wanted, rtol=1e-15)


@pytest.mark.parametrize(
    ("function", "n_classes"),
    [
        (lambda counts: jnp.sort(counts)[..., 1], 3),
        (lambda counts: counts[counts.argmax()], 3),
        (lambda counts: counts.astype(jnp.float32).sum(), 3),
        (lambda counts: counts.astype(int).sum() // 2, 3),
        (gini, 1000),
    ],
)
def test_what_cannot_be_unrolled_is_left_to_jax(function, n_classes):
    assert translate(function, (n_classes,)) is None
