"""Runs a job's Python functions, and takes the pairs that they give."""
