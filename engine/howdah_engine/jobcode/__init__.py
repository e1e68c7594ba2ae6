"""Loads the user's code in a task, as it was in the program that submitted it."""
