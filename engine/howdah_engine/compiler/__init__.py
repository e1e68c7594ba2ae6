"""Runs a job's Python function on whole columns, where that provably gives the same result."""
