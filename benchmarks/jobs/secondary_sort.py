"""Finds each station's largest jump between readings in a year, which needs them in time order."""

from itertools import pairwise
from operator import itemgetter

from howdah import Job


def mapper(line):
    station, year, time, reading = line.split(",")
    yield (station, int(year)), (int(time), float(reading))


def reducer(key, readings):
    jump = max((abs(b[1] - a[1]) for a, b in pairwise(readings)), default=0.0)
    yield key[0], f"{key[1]} {jump:.2f}"


job = Job(mapper=mapper, reducer=reducer, order_values_by=itemgetter(0))
