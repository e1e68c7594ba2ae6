"""`Pairs`, and the layout of its files."""
