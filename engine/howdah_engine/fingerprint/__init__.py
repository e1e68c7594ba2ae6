"""Tells whether a task would give what it gave before. In doubt, the answer is no."""
