"""Gradient boosting: the Newton objective on an engine, with a loop around it."""
