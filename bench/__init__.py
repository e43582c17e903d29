"""Races jaxtree against its peers. See docs/benchmarks.md."""
