"""Moves maps' output to the reducers, on this node or another."""
