"""Where finished work is kept for a later run: signed entries in a bounded, private cache."""
