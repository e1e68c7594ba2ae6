"""Cuts a job's input into splits, and settles its reducers."""
