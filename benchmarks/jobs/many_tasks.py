"""Counts numbers by their remainders, which spreads each map's few pairs over all reducers."""

from howdah import Job


def mapper(line):
    number = int(line)
    yield f"word{number % 50_000}", number


def count(key, values):
    yield key, sum(1 for _ in values)


job = Job(mapper=mapper, reducer=count)
