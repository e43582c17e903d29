"""The level loop that every algorithm is a setting of."""
