"""Algorithms on Arrow and NumPy arrays, which know nothing of jobs."""
