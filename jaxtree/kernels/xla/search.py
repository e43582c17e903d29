"""A level's search, from histograms to each node's choice, all on the device."""

from itertools import chain
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxtree.kernels.interface import Query
from jaxtree.kernels.xla.arrays import padded, put
from jaxtree.kernels.xla.cells import Histograms
from jaxtree.kernels.xla.entries import Workspace
from jaxtree.kernels.xla.histograms import Accumulator, Nodes, finished
from jaxtree.kernels.xla.shards import SHARED, program
from jaxtree.kernels.xla.store import Store
from jaxtree.kernels.xla.strategy import size_class
from jaxtree.kernels.xla.tiles import METHOD_NAMES, Tiler
from jaxtree.split import candidates
from jaxtree.split.choice import Choice, Offers, Roles, choose
from jaxtree.split.level import best_splits, level_scores
from jaxtree.split.scores import Context, Rule

QUERY_PAIRS = 1 << 20


class Judging(NamedTuple):
    rule: Rule
    method: int
    guarded: bool
    may_miss: bool
    per_feature: bool


class Searcher:
    def __init__(self, space: Workspace, n_entries: int) -> None:
        self._space, self.tiler = space, Tiler(space)
        self.store = Store(space, self.tiler, n_entries)
        # Runs of one kind come in the order that breaks ties, so each can be reduced to one offer as it is scored.
        self._per_feature = space.plan.rule.ratio or len(self.tiler.kinds) > 1 or space.is_small

    def offers(self, query: Query, nodes: Nodes) -> Offers:
        """Padded on both axes."""
        space, (n_nodes, n_features) = self._space, (len(query.nodes), query.features.shape[1])
        runs = list(self.tiler.runs(query.features))
        height = min(size_class(n_nodes, 256, 32), max(n_nodes, QUERY_PAIRS // n_features))
        table = space.shards.run(no_offers, (height, space.width(n_features) if self._per_feature else len(runs)))
        tiles = (Accumulator(space, self.tiler, run, nodes, self.store).tiles(query.nodes) for run in runs)
        for tile, histograms in finished(space, nodes, chain.from_iterable(tiles)):
            run, lists = tile.run, tile.run.lists(tile.asked)
            how = Judging(space.rule, run.kind.method, run.kind.guarded, run.kind.may_miss, self._per_feature)
            # Runs of the only kind are equally long, so a run's first place gives its number.
            places = run.places[lists] if self._per_feature else run.places[:1, :1] // run.places.shape[1]
            features = run.features[lists]
            missing = self.tiler.features.missing[features]
            found = space.shards.run(judge, how, histograms, features, missing, query.context[tile.asked])
            table = space.shards.run(record_offers, None, table, tile.asked, places, found)
        return table

    def choose(self, query: Query, nodes: Nodes, choice: Choice) -> Choice:
        """The level's `choice`, with the splits of the query's nodes filled in."""
        offers = self.offers(query, nodes)
        height, width = offers.gain.shape
        facts = padded(query.nodes, height, -1), padded(query.weight, height, 1)
        roles = jax.tree.map(lambda field: padded(field, width), query.roles)
        return self._space.shards.run(record_choice, self._space.rule, choice, offers, *facts, roles)


@program(SHARED, SHARED, SHARED, SHARED)
def judge(how: Judging, histograms: Histograms, features: Array, missing: Array, context: Array) -> Offers:
    scores = level_scores(
        histograms.sums,
        how.rule,
        Context(*context.T),
        method=METHOD_NAMES[how.method],
        # The rare levels' merged bin is named after the missing one, and `list_levels` must find it again.
        missing=missing if how.may_miss or how.guarded else None,
        bins=histograms.bins,
        guarded=how.guarded,
    )
    sequential = how.rule.c45 and how.method != candidates.MULTIWAY
    best = best_splits(scores, per_feature=how.per_feature, sequential=sequential)
    best = jax.tree.map(lambda field: field.reshape(len(features), -1), best)
    feature = jnp.take_along_axis(features, best.feature, 1)
    cuts = candidates.pack(feature, best.position.astype(jnp.int64), best.ordering, best.side)
    return Offers(best.gain, cuts, best.slack, best.information, best.n_allowed)


@program(light=True)
def no_offers(shape: tuple[int, ...]) -> Offers:
    return Offers.none(shape, jnp)


@program(SHARED, SHARED, SHARED, SHARED, donates=(0,), light=True)
def record_offers(_: None, table: Offers, asked: Array, places: Array, found: Offers) -> Offers:
    is_repeat = (places == places[:, :1]) & (jnp.arange(places.shape[1]) > 0)
    places = jnp.where(is_repeat, -1, asked[:, None] * table.gain.shape[1] + places)

    def record(field: Array, values: Array | None) -> Array:
        return field if values is None else put(field.ravel(), places, values).reshape(field.shape)

    return Offers(*map(record, table, found))


@program(SHARED, SHARED, SHARED, SHARED, SHARED, light=True)
def record_choice(rule: Rule, choice: Choice, offers: Offers, nodes: Array, weight: Array, roles: Roles) -> Choice:
    return jax.tree.map(lambda field, found: put(field, nodes, found), choice, choose(rule, offers, weight, roles))
