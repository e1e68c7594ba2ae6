"""Reducers that howdah computes itself: alone, or in a tuple with `sum`, `min` and `max`."""

from howdah_engine.folds import count, distinct, mean, top

__all__ = ["count", "distinct", "mean", "top"]
